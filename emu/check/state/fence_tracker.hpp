// Tracks whether a kernel's stores to WQEs and doorbell records have been "published", which means that a
// fence has made them visible to the NIC. PTX's formal memory model would reject NVIDIA's own libraries, so
// the checker uses this operational model:
//
// - A store starts out private to its thread.
// - A release at block scope, or a block or warp barrier, moves the thread's stores into its block's pool.
// - A release at GPU or system scope, to any address, publishes the thread's stores and its block's pool.
// - The end of the kernel publishes all of its stores.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "emu/gpu/observer.hpp"

namespace verbatim::check {

// The stores that one thread makes between two of its releases. They are published together.
struct StoreBatch {
  bool is_in_block_pool = false;
  std::uint64_t publishing_fence = 0;  // the fence's sequence number, or 0 while the batch is unpublished

  bool is_published() const { return publishing_fence != 0; }
};

// The fences and unpublished stores of one process.
class FenceTracker {
 public:
  // Returns the batch to which the lane's next store belongs.
  std::shared_ptr<const StoreBatch> current_batch(const gpu::Warp& warp, unsigned lane);
  void on_release(const gpu::Warp& warp, gpu::LaneMask lanes, gpu::Scope scope);
  void on_kernel_end(const gpu::Launch& launch);
  // Whether any thread has fenced at system scope since the batch was published.
  bool has_system_fence_after(const StoreBatch& batch) const {
    return batch.publishing_fence <= last_system_fence_;
  }

 private:
  struct BlockId {
    const gpu::Launch* launch;
    std::uint64_t index;

    auto operator<=>(const BlockId&) const = default;
  };
  struct BlockStores {
    std::unordered_map<std::uint32_t, std::shared_ptr<StoreBatch>> private_by_thread;
    std::vector<std::shared_ptr<StoreBatch>> pool;
  };

  static BlockId block_of(const gpu::Warp& warp);

  std::map<BlockId, BlockStores> blocks_;
  std::uint64_t fence_count_ = 0;
  std::uint64_t last_system_fence_ = 0;  // a sequence number; the end of a kernel counts as such a fence
};

}  // namespace verbatim::check
