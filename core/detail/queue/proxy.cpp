#include "core/detail/queue/proxy.hpp"

#include "device/detail/host_platform.hpp"

namespace gdaki::detail {

void Proxy::work(const std::stop_token& stop) {
  for (; !stop.stop_requested(); idle()) {
    const std::scoped_lock lock(mutex_);
    for (const auto& chore : chores_) chore();
  }
}

std::shared_ptr<void> Proxy::add(Context& context, std::function<void()> chore) {
  const std::scoped_lock making(context.mutex);
  std::shared_ptr<Proxy> proxy = context.proxy.lock();
  if (!proxy) context.proxy = proxy = std::make_shared<Proxy>();
  const std::scoped_lock adding(proxy->mutex_);
  const auto place = proxy->chores_.insert(proxy->chores_.end(), std::move(chore));
  return {proxy.get(), [proxy, place](void* /*unused*/) {
            // What it holds is freed outside the lock: CUDA may wait for kernels that wait for this thread.
            std::list<std::function<void()>> old;
            const std::scoped_lock removing(proxy->mutex_);
            (*place)();
            old.splice(old.end(), proxy->chores_, place);
          }};
}

}  // namespace gdaki::detail
