#pragma once

#include <deque>

#include "emu/cuda/objects.hpp"

namespace verbatim::cuda {

// The calls that are due in a process. One thread of the driver's makes them, in order.
class HostFunctions {
 public:
  explicit HostFunctions(const sim::Scheduler& scheduler) : scheduler_(scheduler) {}

  // `returned` is reached when the function has.
  void add(const request::HostFunction& call, gpu::Marker returned = {}) {
    due_.push_back({call, std::move(returned)});
    if (arrival_) arrival_->reach(scheduler_.now());
  }
  // Ends the call under way. The result is reached when another is due.
  gpu::Marker finish() {
    if (running_) std::exchange(running_, {})->reach(scheduler_.now());
    return arrival_ = due_.empty() ? std::make_shared<gpu::WorkPoint>() : nullptr;
  }
  request::HostFunction take() {
    require(!due_.empty(), request::kNotReady);
    const Due next = std::move(due_.front());
    due_.pop_front();
    running_ = next.returned;
    return next.call;
  }

 private:
  struct Due {
    request::HostFunction call;
    gpu::Marker returned;
  };

  const sim::Scheduler& scheduler_;
  std::deque<Due> due_;
  gpu::Marker arrival_;
  gpu::Marker running_;
};

}  // namespace verbatim::cuda
