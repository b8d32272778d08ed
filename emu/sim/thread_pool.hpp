// Worker threads that run one job at a time, together with the calling thread.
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

class ThreadPool {
 public:
  using Job = std::function<void(unsigned thread)>;

  // `size` includes the calling thread, which is thread 0.
  explicit ThreadPool(unsigned size) : size_(size) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  unsigned size() const { return size_; }
  // Calls `job` on the calling thread, and on each worker that gets a core before that call returns. A busy
  // machine therefore never makes the caller wait for a worker to start. Returns when all the calls have
  // ended, and rethrows an exception from any of them.
  void run(const Job& job);

 private:
  void worker_loop(unsigned thread);
  void call_and_catch(const Job& job, unsigned thread);

  unsigned size_;
  std::mutex mutex_;  // guards all the members below; the atomics may be read without it
  std::condition_variable job_posted_;
  std::condition_variable workers_idle_;
  const Job* job_ = nullptr;  // set while workers may still join
  std::atomic<std::uint64_t> jobs_posted_ = 0;
  std::atomic<unsigned> busy_workers_ = 0;
  bool is_stopping_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace verbatim::sim
