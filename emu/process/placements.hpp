// Which multiprocessors and priority a process's kernels get: its green contexts, the context that is current
// in each thread, and what each stream was created with.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "emu/gpu/launch.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::process {

class Placements {
 public:
  explicit Placements(std::uint32_t multiprocessors) {
    for (std::uint32_t index = 0; index < multiprocessors; ++index)
      contexts_[protocol::kPrimaryContext].set(index);
  }

  bool exists(std::uint64_t context) const { return contexts_.contains(context); }
  // 0 if the set holds no multiprocessor of this GPU.
  std::uint64_t create(const protocol::MultiprocessorSet& words) {
    gpu::Multiprocessors set;
    for (std::size_t index = 0; index < 64 * words.size(); ++index)
      set[index] = (words.at(index / 64) >> index % 64 & 1) != 0;
    set &= contexts_.at(protocol::kPrimaryContext);
    if (set.none()) return 0;
    contexts_[next_] = set;
    return next_++;
  }
  bool destroy(std::uint64_t context) {
    return context != protocol::kPrimaryContext && contexts_.erase(context) > 0;
  }
  protocol::MultiprocessorSet describe(std::uint64_t context) const {
    protocol::MultiprocessorSet words{};
    for (std::size_t index = 0; index < 64 * words.size(); ++index) {
      if (contexts_.at(context)[index]) words.at(index / 64) |= std::uint64_t{1} << index % 64;
    }
    return words;
  }

  void set_current(pid_t thread, std::uint64_t context) { current_[thread] = context; }
  std::uint64_t current(pid_t thread) const {
    const auto found = current_.find(thread);
    return found != current_.end() && exists(found->second) ? found->second : protocol::kPrimaryContext;
  }

  void add_stream(gpu::Streams::Id stream, std::int32_t priority, std::uint64_t context) {
    streams_[stream] = {std::clamp(priority, protocol::kGreatestPriority, 0), contexts_.at(context)};
  }
  void remove_stream(gpu::Streams::Id stream) { streams_.erase(stream); }
  // A default stream belongs to the thread's current context.
  gpu::Placement of(gpu::Streams::Id stream, pid_t thread) const {
    const auto found = streams_.find(stream);
    return found != streams_.end() ? found->second : gpu::Placement{0, contexts_.at(current(thread))};
  }

 private:
  std::map<std::uint64_t, gpu::Multiprocessors> contexts_;
  std::map<pid_t, std::uint64_t> current_;
  std::map<gpu::Streams::Id, gpu::Placement> streams_;
  std::uint64_t next_ = 0x100;
};

}  // namespace verbatim::process
