#pragma once

#include <cstdint>

#include "device/one_sided.hpp"

namespace gdaki {

// Waits until all operations that had returned, in any thread, have completed: puts have landed, sources may
// change, and what was fetched may be read.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status flush(QueuePair& qp, Limit limit = {}) {
  return detail::as_one<Callers>([&] {
    detail::Platform<Users> platform;
    if (detail::mapped::serves(qp)) {
      platform.fence(true);
      return detail::mapped::status_of(qp);
    }
    const Ticket end = platform.load(&qp.send.ready);
    const Status status = detail::complete(limit, [&] { return step::test(platform, qp, end); });
    return status == Status::kOk ? static_cast<Status>(platform.load(&qp.error)) : status;
  });
}

// Waits until a local signal or counter has reached `value`. The data that came before it may then be read.
template <class Limit = Forever>
GDAKI_INLINE Status wait(const std::uint64_t* word, std::uint64_t value, Limit limit = {}) {
  return detail::complete(limit, [&] {
    return detail::Platform<Sharing::kGpu>::acquire(word) >= value ? Status::kOk : Status::kPending;
  });
}

// The same, but it ends with the error of `qp` if that dies first. A queue learns of a dead peer only by
// sending.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status wait(QueuePair& qp, const std::uint64_t* word, std::uint64_t value, Limit limit = {}) {
  detail::Platform<Users> platform;
  const auto pending_unless_failed = [&](QueuePair& queue) {
    const Status status = step::reached(platform, queue, platform.load(&queue.send.ready));
    return status == Status::kOk ? step::pending_unless_dead(platform, queue) : status;
  };
  return detail::complete(limit, [&] {
    if (platform.acquire(word) >= value) return Status::kOk;
    const Status status = pending_unless_failed(qp);
    return status == Status::kPending && qp.companion != nullptr ? pending_unless_failed(*qp.companion)
                                                                 : status;
  });
}

}  // namespace gdaki
