#include "emu/gpu/streams.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::gpu {
namespace {

class TimedAction final : public Operation, Alarm {
 public:
  TimedAction(AlarmClock& clock, Time duration, std::function<void()> action)
      : Alarm(clock), duration_(duration), action_(std::move(action)) {}
  void start() override {
    leave_work_queue();
    ring_by(clock_time() + duration_);
  }

 private:
  void ring() override {
    if (action_) action_();
    finish();
  }

  Time duration_;
  std::function<void()> action_;
};

}  // namespace

void Operation::finish() {
  finished_ = true;
  streams_->ring_by(streams_->clock_time());
}

void Operation::leave_work_queue() {
  *left_ = streams_->clock_time();
  streams_->look_again();
}

Streams::Streams(AlarmClock& clock, std::function<void()> progress)
    : Alarm(clock), clock_(clock), progress_(std::move(progress)) {
  streams_[kDefault];
}

// Another thread may still wait for work that a device reset ends.
Streams::~Streams() {
  for (const auto& [id, stream] : streams_) {
    for (const auto& operation : stream.queue) *operation->marker_ = clock_time();
  }
}

void Streams::configure(Id first, WorkQueues queues) {
  next_id_ = first;
  work_queues_ = queues;
}

Streams::Id Streams::create(bool blocking, WorkQueues queues) {
  streams_[next_id_].blocking = blocking;
  streams_[next_id_].allowed = queues;
  return next_id_++;
}

std::vector<Streams::Id> Streams::all() const {
  std::vector<Id> ids;
  ids.reserve(streams_.size());
  for (const auto& [id, stream] : streams_) ids.push_back(id);
  return ids;
}

std::size_t Streams::least_busy(WorkQueues allowed) const {
  std::array<std::size_t, WorkQueues().size()> users{};
  for (std::size_t queue = 0; queue < users.size(); ++queue) users[queue] = allowed[queue] ? 0 : SIZE_MAX / 2;
  for (const auto& [id, stream] : streams_) users[stream.work_queue] += stream.queue.empty() ? 0 : 1;
  return static_cast<std::size_t>(std::ranges::min_element(users) - users.begin());
}

bool Streams::exists(Id id) const { return streams_.contains(id) && !streams_.at(id).destroyed; }

void Streams::destroy(Id id) {
  streams_.at(id).destroyed = true;
  ring_by(clock_time());
}

std::vector<Marker> Streams::pending(Id id) const {
  const bool blocking = streams_.at(id).blocking;
  std::vector<Marker> markers;
  for (const auto& [other, stream] : streams_) {
    const bool ordered =
        other == id || (blocking && stream.blocking && (id == kDefault || other == kDefault));
    if (ordered && !stream.queue.empty()) markers.emplace_back(stream.queue.back()->marker_);
  }
  return markers;
}

std::vector<Marker> Streams::pending() const {
  std::vector<Marker> markers;
  for (const auto& [id, stream] : streams_) {
    if (!stream.queue.empty()) markers.emplace_back(stream.queue.back()->marker_);
  }
  return markers;
}

Marker Streams::enqueue(Id id, std::unique_ptr<Operation> operation, Marker also_after) {
  operation->streams_ = this;
  operation->after_ = pending(id);
  operation->after_.push_back(std::move(also_after));
  Stream& stream = streams_.at(id);
  if (stream.queue.empty())
    stream.work_queue = least_busy(stream.allowed.any() ? stream.allowed : work_queues_);
  operation->after_.push_back(std::exchange(last_to_leave_[stream.work_queue], operation->left_));
  ring_by(clock_time());
  return stream.queue.emplace_back(std::move(operation))->marker_;
}

Marker Streams::enqueue(Id id, Time duration, std::function<void()> action, Marker also_after) {
  return enqueue(id, std::make_unique<TimedAction>(clock_, duration, std::move(action)),
                 std::move(also_after));
}

void Streams::abandon() {
  abandoned_ = true;
  ring_by(clock_time());
}

void Streams::ring() {
  bool progressed = false;
  for (auto& [id, stream] : streams_) {
    while (!stream.queue.empty() && (abandoned_ || stream.queue.front()->finished_)) {
      *stream.queue.front()->marker_ = clock_time();
      stream.queue.pop_front();
      progressed = true;
    }
  }
  std::erase_if(streams_,
                [](const auto& entry) { return entry.second.destroyed && entry.second.queue.empty(); });
  for (auto& [id, stream] : streams_) {
    Operation* next = stream.queue.empty() ? nullptr : stream.queue.front().get();
    if (next == nullptr || next->started_ || !std::ranges::all_of(next->after_, reached)) continue;
    next->started_ = true;
    next->start();
  }
  if (progressed) progress_();
}

}  // namespace verbatim::gpu
