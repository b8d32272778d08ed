// The methods of Warp that say where its threads are, for the report of a fault or a hang.
#include <fmt/core.h>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {

ThreadLocation Warp::location_of(unsigned lane, const Instruction& instruction) const {
  return {.gpu = context_.gpu().id(),
          .space_owner = context_.space().owner(),
          .kernel = block_.launch().kernel().name,
          .block = block_.index(),
          .thread = thread_index(lane),
          .source_lines = source_lines_of(instruction)};
}

void Warp::report_fault(const Fault& fault) {
  // A fault can come from loading the kernel, before any instruction has run.
  const bool has_started = !stack_.empty() && frame_ != nullptr;
  const ThreadLocation location = has_started
                                      ? location_of(fault.lane, instruction_at(pc_))
                                      : context_.location_without_thread(block_.launch().kernel().name);
  context_.fail(location, fault);
}

void Warp::throw_if_undefined_symbol(Address address, unsigned lane) const {
  const std::string_view name = block_.launch().kernel().loader().undefined_name_at(address);
  if (name.empty()) return;
  throw Fault{.kind = Fault::Kind::kUnsupported,
              .message = fmt::format("{} is in none of the PTX files. Build the library that has it with "
                                     "`verbatim build`, or keep it off the path under test",
                                     ptx::demangle(name)),
              .lane = lane};
}

// Returns the frame whose registers hold the operands of the word's load. The load may have run in the lane's
// current function, in a function that the loop calls, or in a caller. Returns null if it ran in none of
// those.
const Frame* Warp::find_frame_of_load(const LoadedWord& word) const {
  const DecodedFunction& function = *word.instruction->function;
  const Frame* candidate = &stack_.frame_at(lane_pcs_[first_lane_of(word.lanes)]);
  if (const Frame* callee = candidate->find_callee(function)) return callee;
  while (candidate != nullptr && candidate->function != &function) candidate = candidate->caller;
  return candidate;
}

// The reported location is that of the first polled word's load, or `current` if the lanes poll nothing.
StuckThreads Warp::describe_stuck_lanes(LaneMask lanes, const Instruction& current,
                                        const std::vector<LoadedWord>& polled_words) const {
  const Instruction& reported = polled_words.empty() ? current : *polled_words.front().instruction;
  StuckThreads threads{.first_thread = location_of(first_lane_of(lanes), reported),
                       .thread_count = count_lanes(lanes),
                       .is_at_barrier = (lanes & (lanes_at_barrier_ | lanes_at_collective_)) != 0,
                       .polled_words = {},
                       .space = &context_.space()};
  for (const LoadedWord& word : polled_words)
    threads.polled_words.push_back(describe_poll(find_frame_of_load(word), word));
  return threads;
}

std::vector<StuckThreads> Warp::stuck_threads() const {
  std::vector<StuckThreads> groups;
  if (stack_.empty()) return groups;
  const auto next_instruction_of = [&](LaneMask lanes) -> const Instruction& {
    return instruction_at(lane_pcs_[first_lane_of(lanes)]);
  };
  for (const auto& parked : parked_groups_) {
    if (parked->is_in_use())
      groups.push_back(
          describe_stuck_lanes(parked->lanes, next_instruction_of(parked->lanes), parked->words));
  }
  // The lanes above are parked: they do not run until a word that they poll changes. Other lanes are still
  // running only if the run was stopped before it hung. They may be polling too, in a loop that cannot be
  // parked because it reads a clock.
  if (const LaneMask running = runnable_lanes() | sleeping_lanes_; running != 0)
    groups.push_back(
        describe_stuck_lanes(running, next_instruction_of(running), recent_polls_.repeated_words(time_)));
  if (const LaneMask blocked = lanes_at_barrier_ | lanes_at_collective_; blocked != 0)
    groups.push_back(
        describe_stuck_lanes(blocked, blocking_instruction(first_lane_of(blocked)), /*polled_words=*/{}));
  return groups;
}

}  // namespace verbatim::gpu
