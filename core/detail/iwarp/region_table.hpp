// The registered memory of one iWARP device. On iWARP the CPU does part of a NIC's work, and uses this table
// to check keys and bounds as a NIC would.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace gdaki::detail {

class RegionTable {
 public:
  void add(const ibv_mr& region) {
    const std::scoped_lock lock(mutex_);
    regions_by_key_[region.rkey] = &region;
  }
  void remove(const ibv_mr& region) {
    const std::scoped_lock lock(mutex_);
    regions_by_key_.erase(region.rkey);
  }

  // Calls `action` with a pointer to the segment, which stays registered during the call. Returns false,
  // without calling `action`, if the segment's key does not cover the segment.
  template <class Action>
  bool access(const ibv_sge& segment, Action action) const {
    const std::scoped_lock lock(mutex_);
    // `lkey` may hold either key of a region, because gdaki requires the two to be equal.
    const auto found = regions_by_key_.find(segment.lkey);
    if (found == regions_by_key_.end()) return false;
    const ibv_mr& region = *found->second;
    // For an address below the region, this subtraction wraps to a number larger than any length.
    const std::uint64_t offset = segment.addr - reinterpret_cast<std::uintptr_t>(region.addr);
    if (offset > region.length || segment.length > region.length - offset) return false;
    action(static_cast<std::byte*>(region.addr) + offset);
    return true;
  }

  // An empty segment needs no key.
  bool is_accessible(const ibv_sge& segment) const {
    return segment.length == 0 || access(segment, [](std::byte* /*unused*/) {});
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint32_t, const ibv_mr*> regions_by_key_;
};

}  // namespace gdaki::detail
