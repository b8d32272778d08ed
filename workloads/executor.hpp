// Runs a plan on gdaki's non-blocking steps. A kernel, a host thread and a `model` rank all run this code;
// they differ in their platform, and in how they wait.
#pragma once

#include <cstdint>

#include "device/steps.hpp"
#include "workloads/plan.hpp"

namespace verbatim::workloads {

struct Progress {
  enum class Kind : std::uint8_t {
    kBlocked,  // until the NIC writes something
    kSleep,    // for `sleep_ns`
    kArrived,  // the signal of `channel` has come
    kDone,
  };
  Kind kind;
  std::uint64_t sleep_ns;
  const Channel* channel;
};

class Executor {
 public:
  // It reorders `steps`. Start times count from `epoch_ns`.
  GDAKI_INLINE Executor(Step* steps, std::uint32_t count, std::uint64_t epoch_ns)
      : next_(steps), end_(steps + count), epoch_ns_(epoch_ns) {}

  // A flow that fails does not stop the others: its error is in its CQ.
  template <class Platform>
  GDAKI_INLINE Progress advance(Platform& platform) {
    for (; next_ != end_; ++next_) {
      if (next_->kind == Step::Kind::kDelay) {
        const std::uint64_t elapsed = platform.now_ns() - epoch_ns_;
        if (elapsed < next_->channel.start_ns)
          return {Progress::Kind::kSleep, next_->channel.start_ns - elapsed, nullptr};
      } else if (next_->kind == Step::Kind::kPutSignal ? !put(platform) : !find_finished(platform)) {
        return {Progress::Kind::kBlocked, 0, nullptr};
      } else if (next_->kind == Step::Kind::kWait) {
        return {Progress::Kind::kArrived, 0, &next_++->channel};
      }
    }
    return {Progress::Kind::kDone, 0, nullptr};
  }

 private:
  // So many waits are watched at a time.
  static constexpr std::uint32_t kWindow = 64;

  template <class Platform>
  GDAKI_INLINE bool put(Platform& platform) {
    const Channel& channel = next_->channel;
    if (!putting_) put_ = {channel.remote_data, channel.data, channel.bytes, channel.remote_signal};
    putting_ = gdaki::step::put_signal(platform, *channel.qp, put_) == gdaki::Status::kPending;
    return !putting_;
  }

  // Neighbouring waits may end in any order. One that has ended is moved to the front.
  template <class Platform>
  GDAKI_INLINE bool find_finished(Platform& platform) {
    for (Step* step = next_; step != end_ && step != next_ + kWindow; ++step) {
      const Channel& channel = step->channel;
      if (step->kind != Step::Kind::kWait && step->kind != Step::Kind::kFlush) break;
      if (step->kind == Step::Kind::kWait
              ? platform.acquire(channel.signal) == 0
              : gdaki::step::Queue(platform, *channel.qp).reached(platform.load(&channel.qp->ready)) ==
                    gdaki::Status::kPending) {
        continue;
      }
      const Step finished = *step;
      *step = *next_;
      *next_ = finished;
      return true;
    }
    return false;
  }

  Step* next_;
  Step* end_;
  std::uint64_t epoch_ns_;
  gdaki::step::Put put_{};
  bool putting_ = false;
};

}  // namespace verbatim::workloads
