// Calls that wait: for a queue's operations to complete, or for a signal or counter to reach a value.
// device/gdaki.hpp explains the template parameters.
#pragma once

#include <cstdint>

#include "device/one_sided.hpp"

namespace gdaki {

// Waits for every operation on `qp` whose call returned, in any thread, before this call began. Afterwards
// puts have landed, their sources may change, and the results of gets and atomics may be read.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status flush(QueuePair& qp, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  return detail::run_in_first_thread<CallScope>([&] {
    const auto queue = detail::send_queue_of<Mode>(qp);
    if (mapped::is_mapped(queue)) {
      mapped::SharedPlatform::system_fence();  // Orders the earlier copies before all that follows the flush.
      return mapped::error_of(qp);
    }
    const Ticket end = queue.ready();
    const Status status = detail::retry_while_pending(timeout, [&] { return queue.acquire_completed(end); });
    return status == Status::kOk ? queue.error() : queue.resolve_error(status);
  });
}

// Waits until a local signal or counter is at least `value`. Data that was put before the signal may then be
// read.
template <class Timeout = Forever>
GDAKI_INLINE Status wait(const std::uint64_t* word, std::uint64_t value, Timeout timeout = {}) {
  return detail::retry_while_pending(timeout, [&] {
    // Orders the caller's loads of the data after the load of the word.
    return detail::Platform<Sharing::kGpu>::acquire(word) >= value ? Status::kOk : Status::kPending;
  });
}

// As above, but returns the error of `qp` if that queue fails first. A queue learns that its peer has gone
// only by sending, so use a deadline too if nothing is in flight.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status wait(QueuePair& qp, const std::uint64_t* word, std::uint64_t value,
                         Timeout timeout = {}) {
  const auto poll_for_error = [](QueuePair& polled_qp) {
    const auto queue = detail::send_queue_of<Mode>(polled_qp);
    const Status status = queue.poll_completed(queue.ready());
    return status == Status::kOk ? queue.error_or_pending() : queue.resolve_error(status);
  };
  return detail::retry_while_pending(timeout, [&] {
    // Orders the caller's loads of the data after the load of the word.
    if (detail::Platform<Mode>::acquire(word) >= value) return Status::kOk;
    const Status status = poll_for_error(qp);
    return status == Status::kPending && qp.companion != nullptr ? poll_for_error(*qp.companion) : status;
  });
}

}  // namespace gdaki
