// Lanes that spin on unchanged memory, and the report of what each of a warp's lanes waits for.
#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/block.hpp"
#include "emu/gpu/context.hpp"

namespace verbatim::gpu {

bool Warp::holds(const Reading& reading) const {
  std::uint64_t value = 0;
  if (window_of(reading.address) == Window::kShared) {
    std::memcpy(&value, &block_.shared()[reading.address & UINT32_MAX], reading.size);
  } else if (!context_.space().read(reading.address,
                                    std::as_writable_bytes(std::span(&value, 1)).first(reading.size))) {
    return false;
  }
  return value == reading.value;
}

void Warp::park(Lanes lanes) {
  const auto unused = std::ranges::find(parkings_, Lanes{0}, &Parking::lanes);
  Parking& parking =
      unused != parkings_.end() ? **unused : *parkings_.emplace_back(std::make_unique<Parking>(*this));
  parking.readings.clear();
  for (const Reading& reading : spin_.readings()) {
    if ((reading.lanes & lanes) == 0) continue;
    if (!holds(reading)) return;
    parking.readings.push_back(reading);
  }
  parking.lanes = lanes;
  parking.reads_shared = false;
  parked_ |= lanes;
  for (const Reading& reading : parking.readings) {
    if (window_of(reading.address) == Window::kShared) {
      parking.reads_shared = true;
    } else {
      parking.watch(context_.space(), reading.address, reading.size, reading.value);
    }
  }
  if (parking.reads_shared) block_.count_shared_watchers(1);
}

void Warp::unpark(Parking& parking) {
  parking.cancel();
  if (parking.reads_shared) block_.count_shared_watchers(-1);
  parked_ &= ~std::exchange(parking.lanes, 0);
  resume();
}

void Warp::recheck_shared() {
  for (const auto& parking : parkings_) {
    if (parking->lanes == 0 || !parking->reads_shared) continue;
    if (!std::ranges::all_of(parking->readings, [&](const Reading& reading) { return holds(reading); }))
      unpark(*parking);
  }
}

ThreadPlace Warp::place(unsigned lane, const Instruction& instruction) const {
  return {context_.gpu().id(), context_.space().owner(), block_.launch().program().name, block_.index(),
          thread(lane),        source_of(instruction)};
}

std::vector<StuckThreads> Warp::stuck() const {
  std::vector<StuckThreads> groups;
  if (stack_.empty()) return groups;
  const auto count = [](Lanes lanes) { return static_cast<std::uint32_t>(std::popcount(lanes)); };
  const auto add = [&](Lanes lanes, const Instruction& otherwise, const std::vector<Reading>& readings) {
    const Instruction& where = readings.empty() ? otherwise : *readings.front().instruction;
    groups.push_back({place(first_of(lanes), where),
                      count(lanes),
                      (lanes & (held_ | converging_)) != 0,
                      {},
                      &context_.space()});
    for (const Reading& reading : readings) {
      const Frame* frame = &stack_.frame_at(counters_[first_of(reading.lanes)]);
      const Routine& routine = *reading.instruction->routine;
      if (const Frame* callee = CallStack::find(*frame, routine)) frame = callee;
      while (frame != nullptr && frame->routine != &routine) frame = frame->caller;
      groups.back().words.push_back(describe_poll(frame, reading));
    }
  };
  for (const auto& parking : parkings_) {
    if (parking->lanes != 0)
      add(parking->lanes, instruction_at(counters_[first_of(parking->lanes)]), parking->readings);
  }
  // A loop with a counter or a clock is never parked, and is met only when a run is stopped.
  if (const Lanes busy = runnable() | sleeping_; busy != 0)
    add(busy, instruction_at(counters_[first_of(busy)]), recent_polls_.repeated(time_));
  if (const Lanes waiting = held_ | converging_; waiting != 0)
    add(waiting, last_instruction(first_of(waiting)), {});
  return groups;
}

}  // namespace verbatim::gpu
