#include "emu/sim/crew.hpp"

#include <utility>

namespace verbatim::sim {
namespace {

// A window often takes less time than waking a thread does. It must not yield: on a busy machine that gives a
// whole time slice away.
template <class Holds>
void spin_until(Holds holds) {
  constexpr int kLongestSpin = 1 << 17;
  for (int turns = 0; turns < kLongestSpin && !holds(); ++turns) {
  }
}

}  // namespace

Crew::~Crew() {
  const std::scoped_lock lock(mutex_);
  dismissed_ = true;
  ++round_;
  opened_.notify_all();
}

void Crew::work(const std::function<void(unsigned)>& job, unsigned thread) {
  try {
    job(thread);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
  }
}

void Crew::help(unsigned thread) {
  for (std::uint64_t seen = 0;;) {
    const auto is_new = [&] { return round_ != seen; };
    spin_until(is_new);
    std::unique_lock lock(mutex_);
    opened_.wait(lock, is_new);
    seen = round_;
    if (dismissed_) return;
    const auto* job = job_;
    if (job == nullptr) continue;
    ++helping_;
    lock.unlock();
    work(*job, thread);
    lock.lock();
    if (--helping_ == 0) ended_.notify_one();
  }
}

void Crew::run(const std::function<void(unsigned)>& job) {
  if (size_ == 1) return job(0);
  while (threads_.size() + 1 < size_) threads_.emplace_back(&Crew::help, this, threads_.size() + 1);
  std::unique_lock lock(mutex_);
  job_ = &job;
  ++round_;
  lock.unlock();
  opened_.notify_all();
  work(job, 0);
  const auto all_ended = [&] { return helping_ == 0; };
  spin_until(all_ended);
  lock.lock();
  job_ = nullptr;
  ended_.wait(lock, all_ended);
  if (failure_) std::rethrow_exception(std::exchange(failure_, {}));
}

}  // namespace verbatim::sim
