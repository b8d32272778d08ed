// Which multiprocessors, work queues and priority a process's kernels get on one GPU: its contexts, and what
// each stream was created with.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "emu/gpu/launch.hpp"
#include "emu/protocol/protocol.hpp"

namespace verbatim::process::cuda {

class Placements {
 public:
  // Green contexts get the handles from `first_handle` on.
  Placements(std::uint64_t primary, std::uint64_t first_handle, std::uint32_t multiprocessors,
             std::uint32_t work_queues);

  std::uint64_t primary() const { return primary_; }
  bool exists(std::uint64_t context) const { return contexts_.contains(context); }
  // 0 if it would have no multiprocessor of this GPU.
  std::uint64_t create(const protocol::ContextResources& wanted);
  bool destroy(std::uint64_t context) { return context != primary_ && contexts_.erase(context) > 0; }
  protocol::ContextResources describe(std::uint64_t context) const;
  gpu::WorkQueues work_queues(std::uint64_t context) const { return contexts_.at(context).work_queues; }
  // What the context's streams, even those of the future, must wait for.
  std::vector<gpu::Marker>& awaited(std::uint64_t context) { return contexts_.at(context).awaited; }

  void add_stream(gpu::Streams::Id stream, std::int32_t priority, std::uint64_t context);
  void remove_stream(gpu::Streams::Id stream) { streams_.erase(stream); }
  // A default stream belongs to the thread's `current` context.
  std::uint64_t context_of(gpu::Streams::Id stream, std::uint64_t current) const;
  gpu::Placement of(gpu::Streams::Id stream, std::uint64_t current) const;

 private:
  struct Context {
    gpu::Multiprocessors multiprocessors;
    gpu::WorkQueues work_queues;
    bool balanced = false;
    std::vector<gpu::Marker> awaited{};
  };
  struct Stream {
    std::uint64_t context;
    gpu::Placement placement;
  };
  gpu::WorkQueues least_shared(std::uint32_t count) const;

  std::uint64_t primary_;
  std::uint64_t next_;
  std::map<std::uint64_t, Context> contexts_;
  std::map<gpu::Streams::Id, Stream> streams_;
};

}  // namespace verbatim::process::cuda
