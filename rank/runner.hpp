#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/gdaki.hpp"
#include "workloads/executor.hpp"

namespace verbatim::rank {

// Who executes a rank's plan: a kernel or the calling thread.
class Runner {
 public:
  virtual ~Runner() = default;
  // Fills the sources, and does all else that can be done before the start.
  virtual void prepare(const std::vector<workloads::Step>& steps, std::span<workloads::Outcome> outcomes) = 0;
  virtual void run() = 0;
};

std::unique_ptr<Runner> cpu_runner();
std::unique_ptr<Runner> gpu_runner();

GDAKI_INLINE std::uint64_t* words_of(const workloads::Channel& channel) {
  return gdaki::pointer<std::uint64_t>(channel.data);
}

// One thread runs the plan, so its queues are its own.
struct Platform : gdaki::detail::Platform<gdaki::Sharing::kExclusive> {
  GDAKI_INLINE static std::uint64_t now_ns() { return gdaki::detail::now_ns(); }
};

// Runs the plan until a flow has arrived. Null when the plan has ended.
GDAKI_INLINE const workloads::Channel* next_arrival(workloads::Executor& executor) {
  using Kind = workloads::Progress::Kind;
  Platform platform;
  while (true) {
    const workloads::Progress progress = executor.advance(platform);
    if (progress.kind == Kind::kBlocked) {
      gdaki::detail::idle();
    } else if (progress.kind == Kind::kSleep) {
      gdaki::detail::sleep_ns(progress.sleep_ns);
    } else {
      return progress.channel;
    }
  }
}

}  // namespace verbatim::rank
