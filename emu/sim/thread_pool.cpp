#include "emu/sim/thread_pool.hpp"

#include <utility>

namespace verbatim::sim {
namespace {

// A job often takes less time than waking a thread does, so threads spin briefly before they sleep. They must
// not yield, because on a busy machine that gives a whole time slice away.
template <class Condition>
void spin_briefly_until(Condition condition) {
  constexpr int kMaxSpins = 1 << 17;  // trades wasted CPU time against the delay of waking a thread
  for (int spins = 0; spins < kMaxSpins && !condition(); ++spins) {
  }
}

}  // namespace

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  ++jobs_posted_;
  job_posted_.notify_all();
}

void ThreadPool::call_and_catch(const Job& job, unsigned thread) {
  try {
    job(thread);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
  }
}

void ThreadPool::worker_loop(unsigned thread) {
  std::uint64_t jobs_seen = 0;
  const auto has_new_job = [&] { return jobs_posted_ != jobs_seen; };
  while (true) {
    spin_briefly_until(has_new_job);
    std::unique_lock lock(mutex_);
    job_posted_.wait(lock, has_new_job);
    jobs_seen = jobs_posted_;
    if (is_stopping_) return;
    const Job* job = job_;
    if (job == nullptr) continue;  // the caller has finished the job already
    ++busy_workers_;
    lock.unlock();
    call_and_catch(*job, thread);
    lock.lock();
    if (--busy_workers_ == 0) workers_idle_.notify_one();
  }
}

void ThreadPool::run(const Job& job) {
  if (size_ == 1) return job(0);
  while (workers_.size() + 1 < size_)
    workers_.emplace_back(&ThreadPool::worker_loop, this, workers_.size() + 1);
  std::unique_lock lock(mutex_);
  job_ = &job;
  ++jobs_posted_;
  lock.unlock();
  job_posted_.notify_all();

  call_and_catch(job, 0);

  const auto are_workers_idle = [&] { return busy_workers_ == 0; };
  spin_briefly_until(are_workers_idle);
  lock.lock();
  job_ = nullptr;
  workers_idle_.wait(lock, are_workers_idle);
  if (failure_) std::rethrow_exception(std::exchange(failure_, {}));
}

}  // namespace verbatim::sim
