#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "core/detail/devices/context.hpp"

namespace gdaki::detail {

// A NIC's thread for what kernels cannot do themselves.
class Proxy {
 public:
  // The thread does `chore` again and again, and a last time when the result is let go. It lives as long as
  // it has any.
  static std::shared_ptr<void> add(Context& context, std::function<void()> chore);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::list<std::function<void()>> chores_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace gdaki::detail
