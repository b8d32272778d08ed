#include "emu/sim/partitions.hpp"

#include <algorithm>
#include <atomic>

namespace verbatim::sim {
namespace {

// `advance` returns at least this often in simulated time, so that its caller can check the run's limits. The
// value is arbitrary.
constexpr Time kMaxWindow = 10us;
// With this many partitions, the state of one has left the cache by the time that its turn comes again.
// Prefetching then saves more time than its instructions take.
constexpr std::uint32_t kMinPartitionsToPrefetch = 16;

}  // namespace

Partitions::Partitions(Scheduler& root, std::uint32_t count, Time lookahead, unsigned threads)
    : root_(root),
      lookahead_(std::min(lookahead, kMaxWindow)),
      threads_(std::clamp(count, 1U, threads)),
      outboxes_(std::size_t{2} * threads_.size(), std::vector<Outbox>(count)),
      upcoming_(threads_.size()),
      events_in_last_window_(count) {
  ensure(count == 0 || lookahead > Time{}, "the lookahead between partitions is positive");
  for (std::uint32_t index = 0; index < count; ++index) {
    schedulers_.push_back(std::make_unique<Scheduler>(root.seed_, root.is_hostile_));
    schedulers_.back()->root_ = &root;
    schedulers_.back()->partition_ = index;
  }
}

void Partitions::deliver_posted_events(unsigned bank, std::uint32_t partition) {
  Scheduler& scheduler = *schedulers_[partition];
  for (unsigned thread = 0; thread < threads_.size(); ++thread) {
    Outbox& outbox = outboxes(bank, thread)[partition];
    for (const Event& event : outbox) scheduler.queue_.push(event, scheduler.now_);
    outbox.clear();
  }
}

// Finds the earliest event of any partition, and how long the run must last at least. Also moves the root's
// clock up to the latest partition's, and resets each scheduler's summary of the events that it has posted.
void Partitions::update_next_times() {
  next_event_time_ = kNever;
  root_.partitions_have_events_ = false;
  for (const auto& scheduler : schedulers_) {
    root_.now_ = std::max(root_.now_, scheduler->now_);
    if (std::exchange(scheduler->has_posted_foreground_, false)) root_.partitions_have_events_ = true;
    next_event_time_ = std::min(next_event_time_, std::exchange(scheduler->earliest_posted_, kNever));
    const Event* first = scheduler->queue_.top();
    if (first == nullptr) continue;
    next_event_time_ = std::min(next_event_time_, first->time);
    if (scheduler->queue_.empty()) continue;
    root_.partitions_have_events_ = true;
    known_run_end_ = std::max(known_run_end_, first->time);
  }
  known_run_end_ = std::max(known_run_end_, root_.now_);
}

// A software pipeline: the nearer an event is to running, the deeper its prefetch goes, which means the more
// pointers are followed (see Prefetcher). It stops a few events before the end of `upcoming`. The events in
// the pipeline have not run yet, so their arguments are valid.
void Partitions::run_with_prefetching(Scheduler& scheduler, std::span<const Event> upcoming) const {
  constexpr std::size_t kEventsPerStage = 2;
  constexpr unsigned kDepths = Prefetcher::kDepths;
  for (; upcoming.size() >= kEventsPerStage * (kDepths + 2); upcoming = upcoming.subspan(kEventsPerStage)) {
    for (std::size_t index = 0; index < kEventsPerStage; ++index) {
      prefetch_line(upcoming[kEventsPerStage * (kDepths + 1) + index].handler);
      for (unsigned depth = 0; depth < kDepths; ++depth)
        prefetcher_->prefetch(upcoming[kEventsPerStage * (kDepths - depth) + index], depth);
    }
    scheduler.run_until(upcoming[kEventsPerStage].time, Time{});
  }
}

void Partitions::run_partition(std::uint32_t partition, unsigned thread, Time end) {
  Scheduler& scheduler = *schedulers_[partition];
  scheduler.outboxes_ = outboxes(filling_bank_, thread);
  const bool prefetches = prefetcher_ && size() >= kMinPartitionsToPrefetch;
  if (prefetches) scheduler.queue_.warm_cache(events_in_last_window_[partition], end);
  deliver_posted_events(filling_bank_ ^ 1, partition);
  if (prefetches) {
    std::vector<Event>& upcoming = upcoming_[thread].events;
    scheduler.queue_.peek(end, upcoming);
    events_in_last_window_[partition] = upcoming.size();
    run_with_prefetching(scheduler, upcoming);
  }
  scheduler.run_until(end, known_run_end_);
}

void Partitions::run_window(Time end) {
  filling_bank_ ^= 1;
  std::atomic<std::uint32_t> next_partition = 0;
  threads_.run([&](unsigned thread) {
    for (std::uint32_t partition = next_partition++; partition < size(); partition = next_partition++)
      run_partition(partition, thread, end);
  });
}

void Partitions::run_earliest_event() {
  Scheduler* earliest = &root_;
  for (std::uint32_t partition = 0; partition < size(); ++partition) {
    deliver_posted_events(filling_bank_, partition);
    Scheduler& scheduler = *schedulers_[partition];
    scheduler.outboxes_ = outboxes(filling_bank_, 0);
    const Event* candidate = scheduler.queue_.top();
    const Event* best = earliest->queue_.top();
    if (candidate != nullptr && (best == nullptr || candidate->precedes(*best))) earliest = &scheduler;
  }
  const Time time = earliest->queue_.top()->time;
  for (const auto& scheduler : schedulers_) scheduler->now_ = std::max(scheduler->now_, time);
  earliest->step();
}

bool Partitions::advance(bool single_event) {
  if (schedulers_.empty()) {
    if (root_.empty()) return false;
    root_.run_until(root_.next_time() + kMaxWindow, Time{});
    return true;
  }
  if (!std::exchange(has_started_, true)) update_next_times();
  // The run ends when only background events are left, which do not keep it going. Those before
  // `known_run_end_` must still run: a partition may have held them back, not knowing that another partition
  // had later work.
  if (root_.empty() && next_event_time_ >= known_run_end_) return false;
  if (!root_.queue_.empty()) known_run_end_ = std::max(known_run_end_, root_.next_time());

  const Event* root_event = root_.queue_.top();
  if (single_event || (root_event != nullptr && root_event->time <= next_event_time_)) {
    run_earliest_event();
  } else {
    run_window(std::min(next_event_time_ + lookahead_, root_event != nullptr ? root_event->time : kNever));
  }
  update_next_times();
  return true;
}

}  // namespace verbatim::sim
