#include "emu/gpu/scheduling/task_scheduler.hpp"

#include <utility>

namespace verbatim::gpu {

void Task::leave_work_queue() { left_work_queue_->mark_reached(task_scheduler_->clock_time()); }

void Task::finish() {
  task_scheduler_->finished_task_ids_.push_back(task_id_);
  task_scheduler_->fire_no_later_than(task_scheduler_->clock_time());
}

// A device reset or the exit of a process destroys unfinished tasks. Their markers must still be reached,
// because another thread or process may be waiting for them.
TaskScheduler::~TaskScheduler() {
  *self_ = nullptr;
  destroy_all_tasks();
}

std::size_t TaskScheduler::least_busy_work_queue(WorkQueueSet allowed) const {
  std::size_t best = 0;
  for (std::size_t queue = 1; queue < kMaxWorkQueues; ++queue) {
    if (!allowed[queue]) continue;
    if (!allowed[best] || unfinished_task_counts_[queue] < unfinished_task_counts_[best]) best = queue;
  }
  return best;
}

Marker TaskScheduler::submit(std::unique_ptr<Task> task, const Marker& after,
                             std::optional<std::size_t> work_queue) {
  const std::uint64_t id = ++last_task_id_;
  task->task_id_ = id;
  task->task_scheduler_ = this;
  task->work_queue_ = work_queue;
  Marker previous_task_left_queue;
  if (work_queue) {
    ++unfinished_task_counts_[*work_queue];
    previous_task_left_queue = std::exchange(queue_tails_[*work_queue], task->left_work_queue_);
  }
  when_reached(join({after, previous_task_left_queue}), [self = self_, id] {
    TaskScheduler* scheduler = *self;
    if (scheduler == nullptr) return;
    scheduler->ready_task_ids_.push_back(id);
    scheduler->fire_no_later_than(scheduler->clock_time());
  });
  if (is_cancelled_) fire_no_later_than(clock_time());
  Marker ended = task->ended_;
  tasks_.emplace(id, std::move(task));
  return ended;
}

void TaskScheduler::cancel_all() {
  is_cancelled_ = true;
  fire_no_later_than(clock_time());
}

// Destroys the task, and only then marks its markers as reached, so that a caller that waits for the task
// finds its resources released.
void TaskScheduler::destroy_task(std::uint64_t id) {
  auto entry = tasks_.extract(id);
  if (!entry) return;
  std::unique_ptr<Task>& task = entry.mapped();
  const Marker left_work_queue = task->left_work_queue_;
  const Marker ended = task->ended_;
  if (task->work_queue_) --unfinished_task_counts_[*task->work_queue_];
  task.reset();
  left_work_queue->mark_reached(clock_time());
  ended->mark_reached(clock_time());
}

void TaskScheduler::destroy_all_tasks() {
  while (!tasks_.empty()) destroy_task(tasks_.begin()->first);
}

void TaskScheduler::on_timer() {
  if (is_cancelled_) destroy_all_tasks();
  for (const std::uint64_t id : std::exchange(finished_task_ids_, {})) destroy_task(id);
  for (const std::uint64_t id : std::exchange(ready_task_ids_, {})) {
    if (const auto task = tasks_.find(id); task != tasks_.end()) task->second->start();
  }
}

}  // namespace verbatim::gpu
