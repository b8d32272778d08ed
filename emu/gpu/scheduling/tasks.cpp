#include "emu/gpu/scheduling/tasks.hpp"

#include <utility>

namespace verbatim::gpu {

void Task::finish() {
  owner_->finished_.push_back(id_);
  owner_->ring_by(owner_->clock_time());
}

void Task::leave_work_queue() { left_->reach(owner_->clock_time()); }

// Another thread or process may still wait for work that a reset or an exit ends.
Tasks::~Tasks() {
  *self_ = nullptr;
  while (!tasks_.empty()) end(tasks_.begin()->first);
}

std::size_t Tasks::least_busy(WorkQueues allowed) const {
  std::size_t best = 0;
  for (std::size_t queue = 1; queue < loads_.size(); ++queue) {
    if (allowed[queue] && (!allowed[best] || loads_[queue] < loads_[best])) best = queue;
  }
  return best;
}

Marker Tasks::submit(std::unique_ptr<Task> task, const Marker& after, std::optional<std::size_t> work_queue) {
  const std::uint64_t id = task->id_ = ++ids_;
  task->owner_ = this;
  task->work_queue_ = work_queue;
  Marker ahead;
  if (work_queue) {
    ++loads_[*work_queue];
    ahead = std::exchange(last_to_leave_[*work_queue], task->left_);
  }
  when_reached(join({after, ahead}), [self = self_, id] {
    if (*self == nullptr) return;
    (*self)->ready_.push_back(id);
    (*self)->ring_by((*self)->clock_time());
  });
  if (abandoned_) ring_by(clock_time());
  return tasks_.emplace(id, std::move(task)).first->second->done_;
}

void Tasks::abandon() {
  abandoned_ = true;
  ring_by(clock_time());
}

void Tasks::end(std::uint64_t id) {
  auto entry = tasks_.extract(id);
  if (!entry) return;
  const Marker left = entry.mapped()->left_;
  const Marker done = entry.mapped()->done_;
  if (const std::optional<std::size_t> queue = entry.mapped()->work_queue_) --loads_[*queue];
  entry.mapped().reset();
  left->reach(clock_time());
  done->reach(clock_time());
}

void Tasks::ring() {
  while (abandoned_ && !tasks_.empty()) end(tasks_.begin()->first);
  for (const std::uint64_t id : std::exchange(finished_, {})) end(id);
  for (const std::uint64_t id : std::exchange(ready_, {})) {
    if (const auto task = tasks_.find(id); task != tasks_.end()) task->second->start();
  }
}

}  // namespace verbatim::gpu
