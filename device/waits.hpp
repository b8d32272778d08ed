#pragma once

#include <cstdint>

#include "device/one_sided.hpp"

namespace gdaki {

// Waits until all operations that had returned, in any thread, have completed: puts have landed, sources may
// change, and what was fetched may be read.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status flush(QueuePair& qp, Limit limit = {}) {
  return detail::as_one<Callers>([&] {
    const auto queue = detail::open<Users>(qp);
    if (detail::mapped::serves(queue)) {
      detail::mapped::Any::fence(true);
      return detail::mapped::status_of(qp);
    }
    const Ticket end = queue.ready();
    const Status status = detail::complete(limit, [&] { return queue.test(end); });
    return status == Status::kOk ? queue.error() : queue.diagnose(status);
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
  const auto pending_unless_failed = [](QueuePair& pair) {
    const auto queue = detail::open<Users>(pair);
    const Status status = queue.reached(queue.ready());
    return status == Status::kOk ? queue.pending_unless_dead() : queue.diagnose(status);
  };
  return detail::complete(limit, [&] {
    if (detail::Platform<Users>::acquire(word) >= value) return Status::kOk;
    const Status status = pending_unless_failed(qp);
    return status == Status::kPending && qp.companion != nullptr ? pending_unless_failed(*qp.companion)
                                                                 : status;
  });
}

}  // namespace gdaki
