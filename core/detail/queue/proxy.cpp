#include "core/detail/queue/proxy.hpp"

#include "device/detail/host_platform.hpp"

namespace gdaki::detail {

void Proxy::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      const std::scoped_lock lock(mutex_);
      for (const Task& task : tasks_) task();
    }
    idle();
  }
}

std::shared_ptr<void> Proxy::add_task(DeviceContext& context, Task task) {
  const std::scoped_lock context_lock(context.mutex);
  std::shared_ptr<Proxy> proxy = context.proxy.lock();
  if (!proxy) {
    proxy = std::make_shared<Proxy>();
    context.proxy = proxy;
  }
  const std::scoped_lock tasks_lock(proxy->mutex_);
  const auto position = proxy->tasks_.insert(proxy->tasks_.end(), std::move(task));
  return {proxy.get(), [proxy, position](void* /*unused*/) { proxy->remove_task(position); }};
}

void Proxy::remove_task(std::list<Task>::iterator position) {
  // The task is destroyed after the lock is released. It may own CUDA memory, and freeing that memory waits
  // for kernels, which may themselves be waiting for the proxy thread.
  std::list<Task> removed;
  const std::scoped_lock lock(mutex_);
  // The last call forwards any work that was posted since the proxy thread last ran the task.
  (*position)();
  removed.splice(removed.end(), tasks_, position);
}

}  // namespace gdaki::detail
