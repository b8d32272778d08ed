// Transfers that are split over all rails (NICs) to a peer, for more bandwidth than one NIC has.
// device/gdaki.hpp explains the template parameters.
#pragma once

#include <cstdint>

#include "device/group_handle.hpp"
#include "device/waits.hpp"

namespace gdaki {

namespace detail {

// Splits a transfer into at most one stripe for each rail, and calls `transfer(lane, offset, stripe_bytes)`
// for each stripe until one fails.
template <class Transfer>
GDAKI_INLINE Status for_each_stripe(const GroupHandle& group, std::uint64_t bytes, Transfer transfer) {
  // Stripes are multiples of this size, because a shorter stripe would not be worth a WQE of its own.
  constexpr std::uint64_t kUnitBytes = 64 << 10;
  const std::uint64_t bytes_per_rail = (bytes + group.rails - 1) / group.rails;
  const std::uint64_t stripe_bytes = (bytes_per_rail + kUnitBytes - 1) / kUnitBytes * kUnitBytes;
  Status status = Status::kOk;
  std::uint32_t lane = 0;
  for (std::uint64_t offset = 0; offset < bytes && status == Status::kOk; offset += stripe_bytes) {
    const std::uint64_t bytes_left = bytes - offset;
    status = transfer(lane++, offset, bytes_left < stripe_bytes ? bytes_left : stripe_bytes);
  }
  return status;
}

}  // namespace detail

// Does a put_jointly() that is split over all rails. Different rails are not ordered, so call
// flush(group, peer) before signalling that the data has arrived.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status put_striped(const GroupHandle& group, std::uint32_t peer, const WindowOffset& to,
                                const WindowOffset& from, std::uint64_t bytes, Timeout timeout = {}) {
  const auto put_stripe = [&](std::uint32_t lane, std::uint64_t offset, std::uint64_t stripe_bytes) {
    return put_jointly<CallScope, Mode>(
        group.queue(peer, lane), to.window.remote(peer, lane) + to.offset + offset,
        from.window.local(lane) + from.offset + offset, stripe_bytes, timeout);
  };
  return detail::for_each_stripe(group, bytes, put_stripe);
}

// Does a get_jointly() that is split over all rails. The destination may be read after flush(group, peer).
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status get_striped(const GroupHandle& group, std::uint32_t peer, const WindowOffset& to,
                                const WindowOffset& from, std::uint64_t bytes, Timeout timeout = {}) {
  const auto get_stripe = [&](std::uint32_t lane, std::uint64_t offset, std::uint64_t stripe_bytes) {
    return get_jointly<CallScope, Mode>(group.queue(peer, lane), to.window.local(lane) + to.offset + offset,
                                        from.window.remote(peer, lane) + from.offset + offset, stripe_bytes,
                                        timeout);
  };
  return detail::for_each_stripe(group, bytes, get_stripe);
}

// Flushes every queue to one peer, and returns the first error.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status flush(const GroupHandle& group, std::uint32_t peer, Timeout timeout = {}) {
  Status status = Status::kOk;
  for (std::uint32_t lane = 0; lane < group.lanes && status == Status::kOk; ++lane)
    status = flush<CallScope, Mode>(group.queue(peer, lane), timeout);
  return status;
}

}  // namespace gdaki
