// The steps beneath the operations, for kernels that batch their own WQEs: reserve, fill (wqe.hpp), mark
// ready, ring, poll. They mix freely with the operations on one queue, which must be one that a NIC serves.
#pragma once

#include <cstdint>

#include "device/detail/post.hpp"

namespace gdaki::low {

// The slots with the tickets from `first` to before `end`, if `status` is kOk.
struct Slots {
  Status status;
  Ticket first;
  Ticket end;
};

// Waits for room. Until they have been marked ready, the slots hold up all later ones.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Slots reserve(QueuePair& qp, std::uint32_t count, Limit limit = {}) {
  if ((qp.traits & kMapped) != 0) return {Status::kUnavailable, 0, 0};
  if (count > qp.mask + 1) return {Status::kTooLarge, 0, 0};
  Ticket first = 0;
  const auto queue = detail::open<Users>(qp);
  const Status status = count > 0 ? queue.diagnose(detail::reserve(queue, count, first, limit)) : Status::kOk;
  return {status, first, first + count};
}

// Waits until all earlier slots are ready. If other threads filled these, meet them at a barrier first.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status mark_ready(QueuePair& qp, const Slots& slots, Limit limit = {}) {
  if (slots.status != Status::kOk || slots.first == slots.end) return slots.status;
  const auto queue = detail::open<Users>(qp);
  const Status status = detail::await_turn(queue, slots.first, limit);
  if (status != Status::kOk) return status;
  queue.make_ready(slots.end);
  queue.pass_turn(slots.first, slots.end);
  return status;
}

// Tells the NIC of all ready slots. Ring before a wait for their completion, or for room behind them.
template <Sharing Users = Sharing::kGpu>
GDAKI_INLINE Status ring(QueuePair& qp) {
  if ((qp.traits & kMapped) != 0) return Status::kUnavailable;
  const auto queue = detail::open<Users>(qp);
  Ticket end = 0;
  // The turn lies free at `ready` whenever no thread is in the middle of one.
  const Status status = detail::complete(Forever{}, [&] {
    end = queue.ready();
    return queue.take_turn(end) ? Status::kOk : queue.pending_unless_dead();
  });
  if (status != Status::kOk) return status;
  queue.make_ready(end);
  queue.ring(end, false);
  queue.pass_turn(end, end);
  return status;
}

// Whether the slots before `end` have completed, without waiting: kOk, kPending or the queue's error.
template <Sharing Users = Sharing::kGpu>
GDAKI_INLINE Status poll(QueuePair& qp, Ticket end) {
  if ((qp.traits & kMapped) != 0) return Status::kUnavailable;
  const auto queue = detail::open<Users>(qp);
  return queue.diagnose(queue.test(end));
}

template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status wait(QueuePair& qp, Ticket end, Limit limit = {}) {
  return detail::complete(limit, [&] { return poll<Users>(qp, end); });
}

}  // namespace gdaki::low
