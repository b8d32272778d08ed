// The host functions (cuLaunchHostFunc, stream callbacks and user objects' destructors) that are ready to run
// in a process. One thread of the libcuda replacement fetches them from this queue and calls them in order.
#pragma once

#include <deque>

#include "emu/cuda/objects.hpp"

namespace verbatim::cuda {

class HostFunctionQueue {
 public:
  explicit HostFunctionQueue(const sim::Scheduler& scheduler) : scheduler_(scheduler) {}

  // The marker `returned` will be reached when the function has returned.
  void push(const HostFunction& function, gpu::Marker returned = {}) {
    ready_.push_back({function, std::move(returned)});
    if (next_ready_) next_ready_->mark_reached(scheduler_.now());
  }

  // Records that the running function, if there is one, has returned. Returns a marker that is reached when
  // another function is ready. If one is ready now, the marker is null, which counts as reached.
  gpu::Marker mark_running_function_returned() {
    if (running_returned_) std::exchange(running_returned_, {})->mark_reached(scheduler_.now());
    next_ready_ = ready_.empty() ? std::make_shared<gpu::MarkerState>() : nullptr;
    return next_ready_;
  }

  // Removes the oldest function from the queue, and counts it as running.
  HostFunction start_next() {
    require(!ready_.empty(), Status::kNotReady);
    const Entry next = std::move(ready_.front());
    ready_.pop_front();
    running_returned_ = next.returned;
    return next.function;
  }

 private:
  struct Entry {
    HostFunction function;
    gpu::Marker returned;
  };

  const sim::Scheduler& scheduler_;
  std::deque<Entry> ready_;
  gpu::Marker next_ready_;        // The fetching thread waits for this while the queue is empty.
  gpu::Marker running_returned_;  // The `returned` marker of the function that is running.
};

}  // namespace verbatim::cuda
