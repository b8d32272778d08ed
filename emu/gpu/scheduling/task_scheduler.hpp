// A task is one execution of an Operation. Each context has a TaskScheduler, which owns the context's tasks
// and starts each when the work that it depends on has finished.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "emu/gpu/scheduling/marker.hpp"
#include "emu/gpu/scheduling/timer.hpp"

namespace verbatim::gpu {

// Streams reach the GPU through a few hardware work queues, which have nothing to do with a NIC's.
// CUDA_DEVICE_MAX_CONNECTIONS sets their number, up to this limit. Tasks leave a work queue in order. A task
// that waits for its stream or for a multiprocessor therefore blocks the other streams that share its queue.
inline constexpr std::size_t kMaxWorkQueues = 32;
using WorkQueueSet = std::bitset<kMaxWorkQueues>;

class TaskScheduler;

class Task {
 public:
  virtual ~Task() = default;
  // Called when the task's dependencies are complete and the task is first in its work queue.
  virtual void start() = 0;

 protected:
  // Lets the next task in the work queue start. A task that never calls this leaves the queue when it ends.
  void leave_work_queue();
  // Ends the task. The scheduler destroys the task in a later event at the same simulated time.
  void finish();

 private:
  friend class TaskScheduler;

  TaskScheduler* task_scheduler_ = nullptr;
  std::uint64_t task_id_ = 0;
  std::optional<std::size_t> work_queue_;
  Marker left_work_queue_ = std::make_shared<MarkerState>();
  Marker ended_ = std::make_shared<MarkerState>();
};

class TaskScheduler final : Timer {
 public:
  using Timer::Timer;
  ~TaskScheduler() override;

  // The task starts when `after` is reached and the task is first in `work_queue`, if it has one. Returns a
  // marker of the task's end.
  Marker submit(std::unique_ptr<Task> task, const Marker& after, std::optional<std::size_t> work_queue);
  // Returns the allowed work queue that has the fewest unfinished tasks.
  std::size_t least_busy_work_queue(WorkQueueSet allowed) const;
  // Ends all current and future tasks without running them further. A context does this after a fault.
  void cancel_all();

 private:
  friend class Task;

  void destroy_task(std::uint64_t id);
  void destroy_all_tasks();
  void on_timer() override;

  std::map<std::uint64_t, std::unique_ptr<Task>> tasks_;
  std::uint64_t last_task_id_ = 0;
  std::vector<std::uint64_t> ready_task_ids_;
  std::vector<std::uint64_t> finished_task_ids_;
  // For each work queue, the marker that is reached when its newest task leaves the queue.
  std::array<Marker, kMaxWorkQueues> queue_tails_;
  std::array<std::size_t, kMaxWorkQueues> unfinished_task_counts_{};
  bool is_cancelled_ = false;  // After cancel_all(), every task is destroyed, even one added later.
  // A marker's callback can outlive the scheduler. It uses this pointer, which the destructor sets to null.
  std::shared_ptr<TaskScheduler*> self_ = std::make_shared<TaskScheduler*>(this);
};

}  // namespace verbatim::gpu
