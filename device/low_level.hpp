// The separate steps of posting, for kernels that batch their own WQEs. In order they are: reserve(), one
// fill function of device/wqe.hpp for each slot, mark_ready(), ring(), and poll() or wait().
//
// These steps can be mixed with the other operations on the same queue. They need a transport with a NIC,
// which is `rc` or `verbs` (see Transport in core/queue.hpp). On `self` and `peer` they return kUnavailable.
#pragma once

#include <cstdint>

#include "device/detail/post.hpp"

namespace gdaki::low {

// The result of reserve(). If `status` is kOk, the caller holds the tickets from `first` up to, but not
// including, `end`.
struct Slots {
  Status status;
  Ticket first;
  Ticket end;
};

// Waits for `count` free slots and reserves them. Until mark_ready(), these slots delay all later ones.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Slots reserve(QueuePair& qp, std::uint32_t count, Timeout timeout = {}) {
  if ((qp.flags & kIsMapped) != 0) return {Status::kUnavailable, 0, 0};
  if (count > qp.slot_mask + 1) return {Status::kTooLarge, 0, 0};
  Ticket first = 0;
  const auto queue = detail::send_queue_of<Mode>(qp);
  const Status status =
      count > 0 ? queue.resolve_error(detail::reserve(queue, count, first, timeout)) : Status::kOk;
  return {status, first, first + count};
}

// Declares the slots filled, after waiting until all earlier slots are ready. If other threads filled some of
// the slots, synchronize with those threads first.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status mark_ready(QueuePair& qp, const Slots& slots, Timeout timeout = {}) {
  if (slots.status != Status::kOk || slots.first == slots.end) return slots.status;
  const auto queue = detail::send_queue_of<Mode>(qp);
  const Status status = detail::wait_for_turn(queue, slots.first, timeout);
  if (status != Status::kOk) return status;
  queue.mark_ready(slots.end);
  queue.pass_turn(slots.first, slots.end);
  return status;
}

// Rings the doorbell for all ready slots. Ring before waiting for those slots to complete, and before a
// reserve() that needs them to be free.
template <Sharing Mode = Sharing::kGpu>
GDAKI_INLINE Status ring(QueuePair& qp) {
  if ((qp.flags & kIsMapped) != 0) return Status::kUnavailable;
  const auto queue = detail::send_queue_of<Mode>(qp);
  Ticket end = 0;
  // Only the thread that holds the turn may write the doorbell record (see TurnWord in
  // detail/queue_pair.hpp). While no thread holds it, the turn is offered to the ticket `ready`. This call
  // takes that turn, and afterwards offers it to the same ticket again.
  const Status status = detail::retry_while_pending(Forever{}, [&] {
    end = queue.ready();
    return queue.try_take_turn(end) ? Status::kOk : queue.error_or_pending();
  });
  if (status != Status::kOk) return status;
  queue.mark_ready(end);
  queue.ring_doorbell(end, /*is_single_wqe=*/false);
  queue.pass_turn(end, end);
  return status;
}

// Returns kOk if all WQEs before the ticket `end` have completed, and otherwise kPending or the queue's
// error. This call never waits. After kOk the data that those WQEs fetched may be read.
template <Sharing Mode = Sharing::kGpu>
GDAKI_INLINE Status poll(QueuePair& qp, Ticket end) {
  if ((qp.flags & kIsMapped) != 0) return Status::kUnavailable;
  const auto queue = detail::send_queue_of<Mode>(qp);
  return queue.resolve_error(queue.acquire_completed(end));
}

// Waits until all WQEs before the ticket `end` have completed.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status wait(QueuePair& qp, Ticket end, Timeout timeout = {}) {
  return detail::retry_while_pending(timeout, [&] { return poll<Mode>(qp, end); });
}

}  // namespace gdaki::low
