// Transfers over all rails to a peer.
#pragma once

#include <cstdint>

#include "device/group_handle.hpp"
#include "device/waits.hpp"

namespace gdaki {

namespace detail {

// Calls `move(lane, offset, bytes)` for one stripe on each rail. A short stripe would not repay its WQE.
template <class Move>
GDAKI_INLINE Status for_each_stripe(const GroupHandle& group, std::uint64_t bytes, Move move) {
  constexpr std::uint64_t kUnit = 64 << 10;
  const std::uint64_t stripe = ((bytes + group.rails - 1) / group.rails + kUnit - 1) / kUnit * kUnit;
  Status status = Status::kOk;
  std::uint32_t lane = 0;
  for (std::uint64_t done = 0; done < bytes && status == Status::kOk; done += stripe)
    status = move(lane++, done, bytes - done < stripe ? bytes - done : stripe);
  return status;
}

}  // namespace detail

// put_jointly and get_jointly, spread over all rails. Rails keep no order among themselves: flush, then
// signal.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status put_striped(const GroupHandle& group, std::uint32_t peer, const WindowOffset& to,
                                const WindowOffset& from, std::uint64_t bytes, Limit limit = {}) {
  return detail::for_each_stripe(
      group, bytes, [&](std::uint32_t lane, std::uint64_t done, std::uint64_t size) {
        return put_jointly<Callers, Users>(group.queue(peer, lane),
                                           to.window.remote(peer, lane) + to.offset + done,
                                           from.window.local(lane) + from.offset + done, size, limit);
      });
}

template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status get_striped(const GroupHandle& group, std::uint32_t peer, const WindowOffset& to,
                                const WindowOffset& from, std::uint64_t bytes, Limit limit = {}) {
  return detail::for_each_stripe(
      group, bytes, [&](std::uint32_t lane, std::uint64_t done, std::uint64_t size) {
        return get_jointly<Callers, Users>(group.queue(peer, lane), to.window.local(lane) + to.offset + done,
                                           from.window.remote(peer, lane) + from.offset + done, size, limit);
      });
}

// Flushes every lane to one peer.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status flush(const GroupHandle& group, std::uint32_t peer, Limit limit = {}) {
  Status status = Status::kOk;
  for (std::uint32_t lane = 0; lane < group.lanes && status == Status::kOk; ++lane)
    status = flush<Callers, Users>(group.queue(peer, lane), limit);
  return status;
}

}  // namespace gdaki
