// Not public.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace gdaki::detail {

// The registered memory of one device, for a CPU that does part of the NIC's work and must check keys as it
// would.
class Regions {
 public:
  void add(const ibv_mr& region) {
    const std::scoped_lock lock(mutex_);
    regions_[region.rkey] = &region;
  }
  void remove(const ibv_mr& region) {
    const std::scoped_lock lock(mutex_);
    regions_.erase(region.rkey);
  }

  // False if the key does not cover the segment. Else `action` gets its first byte, which stays registered
  // meanwhile.
  template <class Action>
  bool use(const ibv_sge& segment, Action action) const {
    const std::scoped_lock lock(mutex_);
    const auto found = regions_.find(segment.lkey);
    if (found == regions_.end()) return false;
    const ibv_mr& region = *found->second;
    const std::uint64_t offset = segment.addr - reinterpret_cast<std::uintptr_t>(region.addr);
    if (offset > region.length || segment.length > region.length - offset) return false;
    action(static_cast<std::byte*>(region.addr) + offset);
    return true;
  }
  bool covers(const ibv_sge& segment) const {
    return segment.length == 0 || use(segment, [](std::byte* /*unused*/) {});
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint32_t, const ibv_mr*> regions_;
};

}  // namespace gdaki::detail
