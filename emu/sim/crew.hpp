// Threads that do one job at a time, all together.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace verbatim::sim {

class Crew {
 public:
  // The caller's thread is one of them.
  explicit Crew(unsigned size);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  unsigned size() const { return static_cast<unsigned>(failures_.size()); }
  // Calls `job(thread)` on each, and waits for all. It throws what one of them threw.
  void run(const std::function<void(unsigned)>& job);

 private:
  void work(unsigned thread);
  void start(const std::function<void(unsigned)>* job);

  const std::function<void(unsigned)>* job_ = nullptr;  // null sends them home
  std::atomic<std::uint32_t> round_ = 0;
  std::atomic<std::uint32_t> finished_ = 0;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace verbatim::sim
