// Lanes that spin on unchanged memory, and the report of what each of a warp's lanes waits for.
#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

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
  parking.counters = spin_.counters();
  parking.since = time_;
  parking.period = time_ - spin_.started();
  parking.until = kNever;
  if (parking.counters && parking.counters->turns_alike() != LoopCounters::kEndless) {
    // In steps, so that a loop which never ends cannot run the clock to its end.
    constexpr Time kLongestSkip = 10ms;
    const auto turns =
        std::min<std::uint64_t>(parking.counters->turns_alike(), 1 + kLongestSkip / parking.period);
    parking.until = time_ + parking.period * static_cast<Time::rep>(turns);
  }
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
  if (parking.counters) {
    const Time now = std::clamp(running_ ? time_ : clock_time(), parking.since, parking.until);
    parking.counters->skip(static_cast<std::uint64_t>((now - parking.since) / parking.period));
  }
  if (parking.reads_shared) block_.count_shared_watchers(-1);
  parked_ &= ~std::exchange(parking.lanes, 0);
  resume();
}

void Warp::unpark_due() {
  for (const auto& parking : parkings_) {
    if (parking->lanes != 0 && parking->until <= time_) unpark(*parking);
  }
}

Time Warp::next_wake() const {
  Time earliest = kNever;
  for_each_lane(sleeping_, [&](unsigned lane) { earliest = std::min(earliest, wake_at_[lane]); });
  for (const auto& parking : parkings_) {
    if (parking->lanes == 0 || parking->until == kNever) continue;
    // An event cannot be cancelled, so none lies much further ahead than the lanes have waited.
    constexpr Time kFirstLook = 10us;
    earliest = std::min({earliest, parking->until, time_ + (time_ - parking->since) + kFirstLook});
  }
  return earliest;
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
  // A loop that reads a clock is never parked, and is met only when a run is stopped.
  if (const Lanes busy = runnable() | sleeping_; busy != 0)
    add(busy, instruction_at(counters_[first_of(busy)]), recent_polls_.repeated(time_));
  if (const Lanes waiting = held_ | converging_; waiting != 0)
    add(waiting, last_instruction(first_of(waiting)), {});
  return groups;
}

}  // namespace verbatim::gpu
