// The proxy: one CPU thread for each Device, which does the work that the threads of a queue cannot do. It
// forwards the doorbells of kernels that cannot reach the NIC, and posts the WQEs of the transport `verbs`.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

class Proxy {
 public:
  using Task = std::function<void()>;

  // Makes the device's proxy thread call `task` repeatedly. Destroying the returned pointer calls the task
  // one last time and removes it. The thread exists only while it has tasks.
  static std::shared_ptr<void> add_task(DeviceContext& context, Task task);

 private:
  void run(const std::stop_token& stop);
  void remove_task(std::list<Task>::iterator position);

  std::mutex mutex_;
  std::list<Task> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace gdaki::detail
