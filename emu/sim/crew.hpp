// Threads that share one job at a time.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace verbatim::sim {

class Crew {
 public:
  // The caller's thread is one of them.
  explicit Crew(unsigned size) : size_(size) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  unsigned size() const { return size_; }
  // Calls `job(thread)` on the caller's thread, and on each other that gets a core before that call returns.
  // So a busy machine costs no waiting. It waits for those calls, and throws what one of them threw.
  void run(const std::function<void(unsigned)>& job);

 private:
  void help(unsigned thread);
  void work(const std::function<void(unsigned)>& job, unsigned thread);

  unsigned size_;
  std::mutex mutex_;  // for all that follows; the atomics may be read without it
  std::condition_variable opened_;
  std::condition_variable ended_;
  const std::function<void(unsigned)>* job_ = nullptr;  // while helpers may join
  std::atomic<std::uint64_t> round_ = 0;
  std::atomic<unsigned> helping_ = 0;
  bool dismissed_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace verbatim::sim
