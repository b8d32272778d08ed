// The methods of Warp for lanes that wait for other threads, at a warp collective or at a block barrier.
#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/warp.hpp"

namespace verbatim::gpu {

void Warp::report_release(Lanes lanes, Scope scope) const {
  if (context_.space().observed()) context_.gpu().observer()->released(*this, lanes, scope);
}

void Warp::wait_at_collective(Lanes lanes) {
  lanes_at_collective_ |= lanes;
  run_ready_collectives();
}

// Returns the live lanes in the member mask of a waiting lane. The lane itself always counts as a member.
Lanes Warp::collective_members_of(unsigned lane) const {
  const Slot mask_operand = blocking_instruction(lane).inputs[kMemberMaskInput];
  return (static_cast<Lanes>(lane_register(lane, mask_operand)) | lane_bit(lane)) & live_lanes_;
}

// A collective is ready when all its members are waiting with the same member mask. They need not be at the
// same instruction.
void Warp::run_ready_collectives() {
  Lanes unchecked = lanes_at_collective_;
  while (unchecked != 0) {
    const unsigned lane = first_lane_of(unchecked);
    unchecked &= ~lane_bit(lane);
    const Lanes members = collective_members_of(lane);
    const bool are_all_waiting = (members & ~lanes_at_collective_) == 0;
    if (!are_all_waiting) continue;
    const auto has_same_mask = [&](unsigned member) { return collective_members_of(member) == members; };
    if (filter_lanes(members, has_same_mask) != members) continue;
    run_collective(members);
    unchecked &= ~members;
  }
}

void Warp::run_collective(Lanes members) {
  CollectiveInputs inputs{};
  for_each_lane(members, [&](unsigned lane) {
    const Instruction& instruction = blocking_instruction(lane);
    for (std::size_t index = 0; index < inputs.size(); ++index)
      inputs[index][lane] = lane_register(lane, instruction.inputs[index]);
  });
  for_each_lane(members, [&](unsigned lane) {
    const Instruction& instruction = blocking_instruction(lane);
    const CollectiveResult result = instruction.collective(inputs, lane, members);
    lane_register(lane, instruction.outputs[0]) = result.value;
    lane_register(lane, instruction.outputs[1]) = result.predicate ? 1 : 0;
  });
  spin_detector_.record_collective(members);
  lanes_at_collective_ &= ~members;
}

void Warp::release_from_barrier(Lanes lanes, std::uint32_t true_count, std::uint32_t arrived_count) {
  for_each_lane(lanes, [&](unsigned lane) {
    const Instruction& barrier = blocking_instruction(lane);
    if (barrier.barrier_reduction != nullptr)
      lane_register(lane, barrier.outputs[0]) = barrier.barrier_reduction(true_count, arrived_count);
  });
  lanes_at_barrier_ &= ~lanes;
  schedule_run();
}

}  // namespace verbatim::gpu
