// How far a kernel's stores to WQEs and doorbell records have been published. PTX's formal model would reject
// NVIDIA's own libraries, so the rule is this operational one:
//
// - A store starts private to its thread.
// - A release of block scope, or a block or warp barrier, moves the thread's stores into its block's pool.
// - A release of GPU or system scope, to any address, publishes the thread's stores and that pool.
// - So does the kernel's end.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "emu/gpu/observer.hpp"

namespace verbatim::check {

// The stores of one thread between two of its releases.
struct Batch {
  bool pooled = false;
  std::uint64_t published_at = 0;  // in a count of fences

  bool published() const { return published_at != 0; }
};

class Fences {
 public:
  std::shared_ptr<const Batch> batch_of(const gpu::Warp& warp, unsigned lane);
  void release(const gpu::Warp& warp, gpu::Lanes lanes, gpu::Scope scope);
  void end(const gpu::Launch& launch);
  bool reached_system(const Batch& batch) const { return batch.published_at <= last_system_fence_; }

 private:
  struct Block {
    std::unordered_map<std::uint32_t, std::shared_ptr<Batch>> open;  // by thread
    std::vector<std::shared_ptr<Batch>> pool;
  };
  using Key = std::pair<const gpu::Launch*, std::uint64_t>;

  std::map<Key, Block> blocks_;
  std::uint64_t fences_ = 0;
  std::uint64_t last_system_fence_ = 0;
};

}  // namespace verbatim::check
