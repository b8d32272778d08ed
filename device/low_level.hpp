// The steps beneath the operations, for kernels that batch their own WQEs: reserve, fill (wqe.hpp), mark
// ready, ring, poll. They mix freely with the operations on one queue, which must be one that a NIC serves.
#pragma once

#include <cstdint>

#include "device/post.hpp"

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
  if (count > qp.send.mask + 1) return {Status::kTooLarge, 0, 0};
  Ticket first = 0;
  const Status status = count > 0 ? detail::reserve<Users>(qp, count, first, limit) : Status::kOk;
  return {status, first, first + count};
}

// Waits until all earlier slots are ready. If other threads filled these, meet them at a barrier first.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status mark_ready(QueuePair& qp, const Slots& slots, Limit limit = {}) {
  if (slots.status != Status::kOk || slots.first == slots.end) return slots.status;
  const Status status = detail::await_turn<Users>(qp, qp.send, slots.first, false, limit);
  if (status != Status::kOk) return status;
  detail::Platform<Users> platform;
  step::make_ready(platform, qp, qp.send, slots.end);
  step::pass_turn(platform, qp.send, slots.end);
  return status;
}

// Tells the NIC of all ready slots. Ring before a wait for their completion, or for room behind them.
template <Sharing Users = Sharing::kGpu>
GDAKI_INLINE Status ring(QueuePair& qp) {
  if ((qp.traits & kMapped) != 0) return Status::kUnavailable;
  detail::Platform<Users> platform;
  Ticket end = 0;
  // The turn lies free at `ready` whenever no thread is in the middle of one.
  const Status status = detail::complete(Forever{}, [&] {
    end = platform.load(&qp.send.ready);
    return step::take_turn(platform, qp, qp.send, end, false);
  });
  if (status != Status::kOk) return status;
  step::make_ready(platform, qp, qp.send, end);
  step::ring(platform, qp, end, false);
  step::pass_turn(platform, qp.send, end);
  return status;
}

// Whether the slots before `end` have completed, without waiting: kOk, kPending or the queue's error.
template <Sharing Users = Sharing::kGpu>
GDAKI_INLINE Status poll(QueuePair& qp, Ticket end) {
  if ((qp.traits & kMapped) != 0) return Status::kUnavailable;
  detail::Platform<Users> platform;
  return step::test(platform, qp, end);
}

template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status wait(QueuePair& qp, Ticket end, Limit limit = {}) {
  return detail::complete(limit, [&] { return poll<Users>(qp, end); });
}

}  // namespace gdaki::low
