#include "emu/sim/crew.hpp"

#include <utility>

namespace verbatim::sim {
namespace {

// A window often takes less time than waking a thread does.
void await_change(const std::atomic<std::uint32_t>& word, std::uint32_t old) {
  for (int turns = 0; turns < 2000 && word == old; ++turns) std::this_thread::yield();
  word.wait(old);
}

}  // namespace

Crew::Crew(unsigned size) : failures_(size) {}

Crew::~Crew() { start(nullptr); }

void Crew::start(const std::function<void(unsigned)>* job) {
  job_ = job;
  finished_ = 0;
  ++round_;
  round_.notify_all();
}

void Crew::work(unsigned thread) try { (*job_)(thread); } catch (...) {
  failures_[thread] = std::current_exception();
}

void Crew::run(const std::function<void(unsigned)>& job) {
  while (threads_.size() + 1 < size()) {
    threads_.emplace_back([this, thread = threads_.size() + 1, round = round_.load()]() mutable {
      for (await_change(round_, round++); job_ != nullptr; await_change(round_, round++)) {
        work(thread);
        ++finished_;
        finished_.notify_one();
      }
    });
  }
  start(&job);
  work(0);
  for (std::uint32_t count = finished_; count < threads_.size(); count = finished_)
    await_change(finished_, count);
  for (std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(std::exchange(failure, {}));
  }
}

}  // namespace verbatim::sim
