#include "emu/sim/partitions.hpp"

#include <algorithm>
#include <atomic>

namespace verbatim::sim {
namespace {

// So that the caller of an undivided run can look up now and then.
constexpr Time kSlice = 10us;
// Of so many partitions, each finds its state in main memory when its turn comes. Anticipating events then
// saves more time than its instructions take.
constexpr std::uint32_t kBeyondCaches = 16;

}  // namespace

Partitions::Partitions(Scheduler& root, std::uint32_t count, Time lookahead, unsigned threads)
    : root_(root),
      lookahead_(std::min(lookahead, kSlice)),
      crew_(std::clamp(count, 1U, threads)),
      mail_(std::size_t{2} * crew_.size(), std::vector<Mail>(count)),
      forecasts_(crew_.size()),
      forecast_sizes_(count) {
  ensure(count == 0 || lookahead > Time{}, "partitions are some time apart");
  for (std::uint32_t index = 0; index < count; ++index) {
    Scheduler& scheduler = *schedulers_.emplace_back(std::make_unique<Scheduler>(root.seed_, root.hostile_));
    scheduler.root_ = &root;
    scheduler.partition_ = index;
  }
}

void Partitions::deliver(unsigned side, std::uint32_t index) {
  Scheduler& scheduler = *schedulers_[index];
  for (unsigned thread = 0; thread < crew_.size(); ++thread) {
    Mail& mail = outboxes(side, thread)[index];
    for (const Event& event : mail) scheduler.queue_.push(event, scheduler.now_);
    mail.clear();
  }
}

void Partitions::survey() {
  next_ = kNever;
  root_.partitions_busy_ = false;
  for (const auto& scheduler : schedulers_) {
    root_.now_ = std::max(root_.now_, scheduler->now_);
    if (std::exchange(scheduler->posted_orders_, 0) % 2 != 0) root_.partitions_busy_ = true;
    next_ = std::min(next_, std::exchange(scheduler->earliest_posted_, kNever));
    const Event* first = scheduler->queue_.top();
    if (first == nullptr) continue;
    next_ = std::min(next_, first->time);
    if (scheduler->queue_.empty()) continue;
    root_.partitions_busy_ = true;
    lasts_to_ = std::max(lasts_to_, first->time);
  }
  lasts_to_ = std::max(lasts_to_, root_.now_);
  surveyed_ = true;
}

void Partitions::run_window(Time end) {
  const unsigned full = std::exchange(side_, side_ ^ 1);
  std::atomic<std::uint32_t> taken = 0;
  crew_.run([&](unsigned thread) {
    for (std::uint32_t index = taken++; index < size(); index = taken++) {
      Scheduler& scheduler = *schedulers_[index];
      scheduler.outboxes_ = outboxes(side_, thread);
      if (size() < kBeyondCaches) {
        deliver(full, index);
        scheduler.queue_.prefetch(end);
      } else {
        std::vector<Event>& forecast = forecasts_[thread].events;
        scheduler.queue_.preload(forecast_sizes_[index], end);
        deliver(full, index);
        scheduler.queue_.forecast(end, forecast);
        forecast_sizes_[index] = forecast.size();
        scheduler.run_through(forecast);
      }
      scheduler.run_until(end, lasts_to_);
    }
  });
}

void Partitions::step() {
  Scheduler* first = &root_;
  for (std::uint32_t index = 0; index < size(); ++index) {
    deliver(side_, index);
    Scheduler& scheduler = *schedulers_[index];
    scheduler.outboxes_ = outboxes(side_, 0);
    const Event* own = scheduler.queue_.top();
    const Event* best = first->queue_.top();
    if (own != nullptr && (best == nullptr || own->precedes(*best))) first = &scheduler;
  }
  for (const auto& scheduler : schedulers_)
    scheduler->now_ = std::max(scheduler->now_, first->queue_.top()->time);
  first->step();
}

bool Partitions::advance(bool in_step) {
  if (schedulers_.empty()) {
    if (root_.empty()) return false;
    root_.run_until(root_.next_time() + kSlice, {});
    return true;
  }
  if (!surveyed_) survey();
  // Chores may have been left waiting for the news that the run goes on.
  if (root_.empty() && next_ >= lasts_to_) return false;
  if (!root_.queue_.empty()) lasts_to_ = std::max(lasts_to_, root_.next_time());
  const Event* shared = root_.queue_.top();
  if (in_step || (shared != nullptr && shared->time <= next_)) {
    step();
  } else {
    run_window(std::min(next_ + lookahead_, shared != nullptr ? shared->time : kNever));
  }
  survey();
  return true;
}

}  // namespace verbatim::sim
