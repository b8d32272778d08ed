// The methods of Warp that park and unpark lanes. A parked lane is one that SpinDetector has proved to be
// spinning. It does not run until a word that it polls changes.
#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"

namespace verbatim::gpu {

bool Warp::is_unchanged(const LoadedWord& word) const {
  std::uint64_t value = 0;
  if (window_of(word.address) == Window::kShared) {
    std::memcpy(&value, &block_.shared_memory()[offset_in_window(word.address)], word.size);
    return value == word.value;
  }
  const auto value_bytes = std::as_writable_bytes(std::span(&value, 1)).first(word.size);
  return context_.space().read(word.address, value_bytes) && value == word.value;
}

Warp::ParkedGroup& Warp::find_or_add_unused_parked_group() {
  for (const auto& parked : parked_groups_) {
    if (!parked->is_in_use()) return *parked;
  }
  return *parked_groups_.emplace_back(std::make_unique<ParkedGroup>(*this));
}

// Does not park the lanes if one of their words has changed since they loaded it.
void Warp::park(LaneMask lanes) {
  ParkedGroup& parked = find_or_add_unused_parked_group();
  parked.words.clear();
  for (const LoadedWord& word : spin_detector_.loaded_words()) {
    if ((word.lanes & lanes) == 0) continue;
    if (!is_unchanged(word)) return;
    parked.words.push_back(word);
  }
  parked.lanes = lanes;
  parked_lanes_ |= lanes;

  parked.loop_counters = spin_detector_.loop_counters();
  parked.park_time = time_;
  parked.iteration_time = time_ - spin_detector_.probe_start_time();
  parked.deadline = kNever;
  if (parked.loop_counters &&
      parked.loop_counters->skippable_iterations() != LoopCounters::kUnlimitedIterations) {
    // The loop counts its iterations, and will do something different after a known number of them, so the
    // lanes must run again by then. Each skip is limited, so that an endless loop cannot make the simulated
    // clock overflow. The limit is arbitrary.
    constexpr Time kMaxSkipTime = 10ms;
    const auto iterations = std::min<std::uint64_t>(parked.loop_counters->skippable_iterations(),
                                                    1 + kMaxSkipTime / parked.iteration_time);
    parked.deadline = time_ + parked.iteration_time * static_cast<Time::rep>(iterations);
  }

  parked.watches_shared_memory = false;
  for (const LoadedWord& word : parked.words) {
    if (window_of(word.address) == Window::kShared) {
      parked.watches_shared_memory = true;
    } else {
      parked.watch(context_.space(), word.address, word.size, word.value);
    }
  }
  if (parked.watches_shared_memory) block_.add_shared_memory_watcher();
}

void Warp::unpark(ParkedGroup& parked) {
  parked.cancel();
  if (parked.loop_counters) {
    // Advances the loop's counters by the iterations that would have run while the lanes were parked.
    const Time current_time = is_running_ ? time_ : clock_time();
    const Time parked_duration =
        std::clamp(current_time, parked.park_time, parked.deadline) - parked.park_time;
    parked.loop_counters->skip(static_cast<std::uint64_t>(parked_duration / parked.iteration_time));
  }
  if (parked.watches_shared_memory) block_.remove_shared_memory_watcher();
  parked_lanes_ &= ~parked.lanes;
  parked.lanes = 0;
  schedule_run();
}

void Warp::unpark_expired_groups() {
  for (const auto& parked : parked_groups_) {
    if (parked->is_in_use() && parked->deadline <= time_) unpark(*parked);
  }
}

void Warp::unpark_if_shared_memory_changed() {
  const auto has_changed = [&](const LoadedWord& word) { return !is_unchanged(word); };
  for (const auto& parked : parked_groups_) {
    if (!parked->is_in_use() || !parked->watches_shared_memory) continue;
    if (std::ranges::any_of(parked->words, has_changed)) unpark(*parked);
  }
}

// Returns when the warp must next look at its sleeping lanes and at the deadlines of its parked lanes.
Time Warp::next_wake_time() const {
  Time earliest = kNever;
  for_each_lane(sleeping_lanes_, [&](unsigned lane) { earliest = std::min(earliest, wake_times_[lane]); });
  for (const auto& parked : parked_groups_) {
    if (!parked->is_in_use() || parked->deadline == kNever) continue;
    // The simulator cannot cancel an event, and one that is far in the future would prolong the run. The warp
    // therefore approaches a distant deadline in steps, each about as long as the lanes have waited. The
    // length of the first is arbitrary.
    constexpr Time kFirstStep = 10us;
    const Time waited = time_ - parked->park_time;
    earliest = std::min({earliest, parked->deadline, time_ + waited + kFirstStep});
  }
  return earliest;
}

}  // namespace verbatim::gpu
