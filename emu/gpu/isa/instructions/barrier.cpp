// Barriers among the threads of a block: bar and barrier, in their .sync, .arrive and .red forms. Block
// counts the arrivals, and releases the waiting threads.
#include <fmt/core.h>

#include "emu/gpu/isa/families.hpp"
#include "emu/gpu/isa/lanewise.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu::isa {
namespace {

// The inputs are the barrier's id, the number of threads that take part, and the predicate of bar.red.
template <bool Waits>
void execute_barrier(Warp& warp, const Instruction& instruction, LaneMask active) {
  // Other threads can see an arrival, so a loop with a barrier must keep running. A barrier also orders the
  // thread's earlier stores within its block, which the checker needs to know.
  warp.spin_detector().mark_not_spinning(active);
  warp.report_release(active, Scope::kBlock);
  for_each_lane(active, [&](unsigned lane) {
    const auto input = [&](std::size_t index) {
      return static_cast<u32>(warp.values(instruction.inputs[index])[lane]);
    };
    const Block::BarrierArrival arrival{
        .barrier_id = input(0), .expected_threads = input(1), .waits = Waits, .predicate = input(2) != 0};
    if (arrival.barrier_id >= Block::kBarrierCount) {
      throw Fault{.kind = Fault::Kind::kIllegalInstruction,
                  .message = fmt::format("barrier {} does not exist: a block has only {} barriers",
                                         arrival.barrier_id, Block::kBarrierCount),
                  .lane = lane};
    }
    if (Waits) warp.wait_at_barrier(lane_bit(lane));
    warp.block().arrive_at_barrier(warp, lane, arrival);
  });
}

u64 count_true(u32 true_count, u32 /*arrived_count*/) { return true_count; }
u64 are_all_true(u32 true_count, u32 arrived_count) { return to_bits(true_count == arrived_count); }
u64 is_any_true(u32 true_count, u32 /*arrived_count*/) { return to_bits(true_count > 0); }

Instruction::BarrierReduction consume_barrier_reduction(Decoder& decoder) {
  decoder.consume_type();
  const std::string_view operation = decoder.consume_one_of({"popc", "and", "or"});
  if (operation == "and") return &are_all_true;
  if (operation == "or") return &is_any_true;
  return &count_true;
}

}  // namespace

// The forms are "bar.sync id, threads", "bar.arrive id, threads" and "bar.red d, id, threads, predicate". If
// the number of threads is left out, the entire block takes part.
bool decode_barrier(Decoder& decoder) {
  if (decoder.mnemonic() != "bar" && decoder.mnemonic() != "barrier") return false;
  decoder.consume("cta");
  decoder.consume("aligned");
  const std::string_view mode = decoder.consume_one_of({"sync", "arrive", "red"});
  const bool is_reduction = mode == "red";
  const std::size_t id_operand = is_reduction ? 1 : 0;
  const std::size_t required_operands = is_reduction ? 3 : 1;
  const bool has_thread_count = decoder.operand_count() > required_operands;

  const Slot barrier_id = decoder.source(id_operand);
  const Slot thread_count = has_thread_count ? decoder.source(id_operand + 1) : decoder.constant(0);
  const Slot predicate = is_reduction ? decoder.source(decoder.operand_count() - 1) : decoder.constant(0);
  const Slot result = is_reduction ? decoder.destination(0) : kNoRegister;
  const Instruction::Execute execute =
      mode == "arrive" ? &execute_barrier</*Waits=*/false> : &execute_barrier</*Waits=*/true>;
  Instruction& instruction = decoder.emit(execute, {result}, {barrier_id, thread_count, predicate});
  instruction.may_redirect_lanes = true;
  instruction.needs_exact_time = true;
  instruction.cost = decoder.profile().barrier_time;
  if (is_reduction) instruction.barrier_reduction = consume_barrier_reduction(decoder);
  return true;
}

}  // namespace verbatim::gpu::isa
