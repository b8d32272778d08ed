// The queue protocol as non-blocking steps over a platform. Each returns Status::kPending where it would have
// to wait. Not public.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"
#include "device/wqe.hpp"

namespace gdaki::step {

using detail::slot_of;

// In a word of WorkQueue::turns, beside a plain ticket.
inline constexpr Ticket kTurnTaken = UINT64_MAX;
inline constexpr Ticket kTurnAwaited = Ticket{1} << 63;  // with the ticket of the thread that waits
// A doorbell is left to the next thread for at most so many WQEs.
inline constexpr Ticket kLongestBatch = 32;

template <class Platform>
GDAKI_INLINE Status pending_unless_dead(const Platform& platform, const QueuePair& qp) {
  const std::uint64_t error = platform.load(&qp.error);
  return error != 0 ? static_cast<Status>(error) : Status::kPending;
}

GDAKI_INLINE bool is_error(std::uint32_t counter_and_owner) {
  const std::uint32_t opcode = counter_and_owner >> 28;
  return opcode == kCqeRequesterError || opcode == kCqeResponderError;
}

// The WQEs behind a failed one are only flushed. Its own CQE stays, since its slot is never used again.
template <class Platform>
GDAKI_INLINE Status cause_in(Platform& platform, const WorkQueue& queue) {
  GDAKI_ROLLED
  for (std::uint32_t slot = 0; slot <= queue.mask; ++slot) {
    if (!is_error(platform.acquire(&queue.cqes[slot].counter_and_owner))) continue;
    const auto syndrome = static_cast<Status>(platform.peek(&queue.cqes[slot].syndrome) >> 24);
    if (syndrome != Status::kFlushed) return syndrome;
  }
  return Status::kFlushed;
}

template <class Platform>
GDAKI_INLINE Status record_error(Platform& platform, QueuePair& qp) {
  auto cause = static_cast<Status>(platform.load(&qp.error));
  if (cause != Status::kOk && cause != Status::kFlushed) return cause;
  cause = (qp.traits & kMapped) == 0 ? cause_in(platform, qp.send) : Status::kFlushed;
  if (cause == Status::kFlushed && qp.receives != nullptr) cause = cause_in(platform, qp.receives->work);
  platform.store(&qp.error, static_cast<std::uint64_t>(cause));
  return cause;
}

// Whether the WQE `ticket` has completed. One owner bit tells only neighbouring laps apart, so the caller
// must know that the CQE of the lap before has come, and that the one of the lap after has not.
template <class Platform>
GDAKI_INLINE Status read_cqe(Platform& platform, QueuePair& qp, const WorkQueue& queue, Ticket ticket) {
  const std::uint32_t word = platform.peek(&queue.cqes[slot_of(queue, ticket)].counter_and_owner);
  if (((word & 1U << 24) != 0) != ((static_cast<std::uint32_t>(ticket) & (queue.mask + 1)) != 0))
    return pending_unless_dead(platform, qp);
  return word >> 28 >= kCqeRequesterError ? record_error(platform, qp) : Status::kOk;
}

// Whether all WQEs before `end` have completed.
template <class Platform>
GDAKI_INLINE Status reached(Platform& platform, QueuePair& qp, Ticket end) {
  const Ticket completed = platform.load(&qp.send.completed);
  if (end <= completed) return Status::kOk;
  if (end - completed - 1 > qp.send.mask) return pending_unless_dead(platform, qp);
  const Status status = read_cqe(platform, qp, qp.send, end - 1);
  if (status == Status::kOk) platform.raise(&qp.send.completed, end);
  return status;
}

// The same, and what those WQEs fetched may then be read.
template <class Platform>
GDAKI_INLINE Status test(Platform& platform, QueuePair& qp, Ticket end) {
  const Status status = reached(platform, qp, end);
  if (status == Status::kOk) platform.acquire(&qp.send.cqes[slot_of(qp.send, end - 1)].counter_and_owner);
  return status;
}

// Moves `reserved` from `first` to `end`, unless another thread has moved it.
template <class Platform>
GDAKI_INLINE Status claim(Platform& platform, WorkQueue& queue, Ticket first, Ticket end) {
  if constexpr (Platform::kShared) {
    return platform.compare_swap(&queue.reserved, first, end) == first ? Status::kOk : Status::kPending;
  } else {
    platform.store(&queue.reserved, end);
    return Status::kOk;
  }
}

// Reserves slots only once they are free, so that giving up leaves no gap in the queue.
template <class Platform>
GDAKI_INLINE Status try_reserve(Platform& platform, QueuePair& qp, std::uint32_t count, Ticket& first) {
  first = platform.load(&qp.send.reserved);
  const Ticket end = first + count;
  const Ticket depth = qp.send.mask + 1;
  const Status room = end <= depth ? Status::kOk : reached(platform, qp, end - depth);
  return room == Status::kOk ? claim(platform, qp.send, first, end) : room;
}

// The turn comes when all tickets before `ticket` are ready. A thread that `will_ring` says that it waits.
template <class Platform>
GDAKI_INLINE Status take_turn(Platform& platform, const QueuePair& qp, WorkQueue& queue, Ticket ticket,
                              bool will_ring) {
  if constexpr (Platform::kShared) {
    Ticket* const word = &queue.turns[slot_of(queue, ticket)];
    const Ticket seen = platform.compare_swap(word, ticket, kTurnTaken);
    if (seen != ticket) {
      if (will_ring && seen != (ticket | kTurnAwaited))
        platform.compare_swap(word, seen, ticket | kTurnAwaited);
      return pending_unless_dead(platform, qp);
    }
  }
  return Status::kOk;
}

// The rest of a turn. Its fence publishes the WQEs, and the payload that this thread wrote or has seen,
// before any record covers them. It also puts this turn behind the one before.
template <class Platform>
GDAKI_INLINE void make_ready(Platform& platform, const QueuePair& qp, WorkQueue& queue, Ticket end) {
  platform.raise(&queue.ready, end);
  platform.fence((qp.traits & kSystemFences) != 0);
}

template <class Platform>
GDAKI_INLINE void write_record(Platform& platform, const WorkQueue& queue, Ticket end) {
  platform.publish(queue.record, big_endian(static_cast<std::uint32_t>(end) & 0xffff).bits);
}

// With BlueFlame, a single WQE goes along with its doorbell, which spares the NIC the fetch.
template <class Platform>
GDAKI_INLINE void ring(Platform& platform, const QueuePair& qp, Ticket end, bool single) {
  const std::uint32_t traits = qp.traits;
  write_record(platform, qp.send, end);
  // The NIC reads the record when the doorbell rings.
  platform.fence((traits & kSystemFences) != 0);
  if (single && (traits & kBlueFlame) != 0) {
    platform.blueflame(qp.doorbell, detail::wqe_of(qp, end - 1));
  } else {
    platform.ring(qp.doorbell, detail::control(qp, end, 0, 0));
  }
}

template <class Platform>
GDAKI_INLINE void pass_turn(Platform& platform, WorkQueue& queue, Ticket end) {
  platform.release(&queue.turns[slot_of(queue, end)], end);
}

// A whole turn. One doorbell serves a row of waiting threads.
template <class Platform>
GDAKI_INLINE void submit(Platform& platform, QueuePair& qp, Ticket first, std::uint32_t count) {
  const Ticket end = first + count;
  make_ready(platform, qp, qp.send, end);
  if (!Platform::kShared || platform.load(&qp.send.turns[slot_of(qp.send, end)]) != (end | kTurnAwaited) ||
      (first ^ end) >= kLongestBatch) {
    ring(platform, qp, end, count == 1);
  }
  pass_turn(platform, qp.send, end);
}

// What is left of a put with a signal.
struct Put {
  RemoteAddress to;
  LocalAddress from;
  std::uint64_t bytes;
  RemoteAddress signal;
};

// For a queue's only user: one write per GiB, then an addition of 1. RC executes them in order.
template <class Platform>
GDAKI_INLINE Status put_signal(Platform& platform, QueuePair& qp, Put& put) {
  static_assert(!Platform::kShared);
  while (true) {
    const bool last = put.bytes <= kLargestMessage;
    const auto bytes = static_cast<std::uint32_t>(last ? put.bytes : kLargestMessage);
    Ticket first = 0;
    if (const Status room = try_reserve(platform, qp, last ? 2 : 1, first); room != Status::kOk) return room;
    low::fill_put(qp, first, put.to, put.from, bytes);
    if (last) low::fill_fetch_add(qp, first + 1, put.signal, std::uint64_t{1}, qp.scratch);
    submit(platform, qp, first, last ? 2 : 1);
    if (last) return Status::kOk;
    put = {put.to + bytes, put.from + bytes, put.bytes - bytes, put.signal};
  }
}

}  // namespace gdaki::step
