// Posts WQEs to a send queue, waiting where necessary: reserve slots, fill them, take the turn, ring the
// doorbell. The public operations are built on these functions, and these on the steps of queue_steps.hpp.
//
// A ticket is the sequence number of a WQE, and a pass is one trip around the ring. Threads hand their WQEs
// to the NIC one at a time, in the order of their tickets, which is called taking turns. See queue_pair.hpp.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/detail/queue_steps.hpp"
#include "device/detail/retry.hpp"

namespace gdaki::detail {

template <Sharing Mode>
using QueueView = step::Queue<Platform<Mode>>;

template <Sharing Mode>
GDAKI_INLINE QueueView<Mode> send_queue_of(QueuePair& qp) {
  return {Platform<Mode>{}, qp};
}

template <Sharing Mode>
GDAKI_INLINE QueueView<Mode> receive_queue_of(QueuePair& qp) {
  return {Platform<Mode>{}, qp, *qp.receive_queue};
}

// Waits until the slots of the caller's tickets, which end before `end`, are free. The caller polls only the
// CQE that frees its last slot. That CQE cannot be overwritten meanwhile, because the next CQE in that slot
// belongs to the caller.
template <Sharing Mode>
GDAKI_INLINE Status wait_for_free_slots(const QueueView<Mode>& queue, Ticket end) {
  // All WQEs before this ticket must complete. The low 32 bits are enough to identify the ticket.
  const std::uint32_t must_complete = static_cast<std::uint32_t>(end) - queue.slot_mask - 1;
  // The owner bit of a CQE can be trusted only after the previous pass has completed. So this waits for that
  // pass first, and then polls the CQE of the last WQE that must complete.
  Status status = retry_while_pending(
      Forever{}, [&] { return queue.is_known_free(must_complete) ? Status::kOk : queue.error_or_pending(); });
  if (status == Status::kOk)
    status = retry_while_pending(Forever{}, [&] { return queue.poll_cqe(must_complete - 1); });
  if (status == Status::kOk) queue.advance_completed(end - queue.depth());
  return status;
}

// Reserves `count` free slots, and sets `first` to the first ticket. A caller with a deadline may give up, so
// it takes tickets only when their slots are free. Other callers take tickets at once and then wait.
template <Sharing Mode, class Timeout>
GDAKI_INLINE Status reserve(const QueueView<Mode>& queue, std::uint32_t count, Ticket& first,
                            Timeout timeout) {
  if constexpr (!std::is_same_v<Timeout, Forever>) {
    return retry_while_pending(timeout, [&] { return queue.try_reserve(count, first); });
  } else {
    if constexpr (QueueView<Mode>::kShared) {
      first = queue.take_tickets(count);
    } else {
      first = queue.reserved();
      queue.try_claim(first, first + count);  // This cannot fail on an exclusive queue.
    }
    return queue.is_known_free(first + count) ? Status::kOk : wait_for_free_slots(queue, first + count);
  }
}

// Waits for the turn of `ticket`, and takes it. The earlier tickets already have free slots, so the wait is
// long only if some thread never marks its slots ready. Tickets cannot be returned, so a timeout fails the
// queue.
template <Sharing Mode, class Timeout>
GDAKI_INLINE Status wait_for_turn(const QueueView<Mode>& queue, Ticket ticket, Timeout timeout) {
  const Status status = retry_while_pending(with_grace_period(timeout), [&] {
    return queue.try_take_turn(ticket) ? Status::kOk : queue.error_or_pending();
  });
  if (std::is_same_v<Timeout, Forever> || status != Status::kTimedOut) return status;
  queue.set_error(Status::kAbandoned);
  return Status::kAbandoned;
}

// Waits for the turn of `first`, and hands `count` filled slots to the NIC.
template <Sharing Mode, class Timeout>
GDAKI_INLINE Status submit(const QueueView<Mode>& queue, Ticket first, std::uint32_t count, Timeout timeout) {
  if (!queue.try_take_turn(first)) {
    queue.announce_waiting(first);
    if (const Status status = wait_for_turn(queue, first, timeout); status != Status::kOk) return status;
  }
  queue.submit(first, count);
  return Status::kOk;
}

// Runs `action` in the first thread of a scope, and returns its status in all threads.
template <Scope CallScope, class Action>
GDAKI_INLINE Status run_in_first_thread(Action action) {
  using Threads = ThreadGroup<CallScope>;
  Threads::sync();  // Orders the earlier writes of all threads before the action.
  const Status status = Threads::rank() == 0 ? action() : Status::kOk;
  // Orders the action before the later accesses of all threads.
  return static_cast<Status>(Threads::broadcast(static_cast<std::uint64_t>(status)));
}

// Posts `slots_per_thread` WQEs for each thread of a warp or block. The first thread reserves the slots and
// rings the doorbell. If the ring cannot hold the WQEs of all threads, the threads post in batches.
template <Scope CallScope, Sharing Mode, class Timeout, class Fill>
GDAKI_INLINE Status post_in_batches(const QueueView<Mode>& queue, std::uint32_t slots_per_thread,
                                    Timeout timeout, Fill fill) {
  using Threads = ThreadGroup<CallScope>;
  // One broadcast carries either the first ticket or, with this bit set, the status of a failed reservation.
  constexpr std::uint64_t kFailed = std::uint64_t{1} << 63;
  const std::uint32_t max_batch_threads = (queue.slot_mask + 1) / slots_per_thread;
  Ticket first = 0;
  Status status = Status::kOk;
  GDAKI_NO_UNROLL
  for (std::uint32_t threads_done = 0; threads_done < Threads::size() && status == Status::kOk;
       threads_done += max_batch_threads) {
    const std::uint32_t threads_left = Threads::size() - threads_done;
    const std::uint32_t batch_threads = threads_left < max_batch_threads ? threads_left : max_batch_threads;
    const std::uint32_t batch_slots = batch_threads * slots_per_thread;
    if (Threads::rank() == 0) status = queue.resolve_error(reserve(queue, batch_slots, first, timeout));
    // Orders the reservation before the other threads' stores to the slots.
    first = Threads::broadcast(status == Status::kOk ? first : kFailed | static_cast<std::uint64_t>(status));
    if (first >= kFailed) return static_cast<Status>(first - kFailed);

    // For a thread of an earlier batch, this subtraction wraps to a large number.
    const std::uint32_t rank_in_batch = Threads::rank() - threads_done;
    if (rank_in_batch < batch_threads) fill(first + rank_in_batch * slots_per_thread);
    status = run_in_first_thread<CallScope>([&] { return submit(queue, first, batch_slots, timeout); });
  }
  return status;
}

// Posts `slots_per_thread` WQEs for each thread of the scope. Each thread's `fill(ticket)` fills its slots,
// starting at `ticket`.
template <Scope CallScope, Sharing Mode, class Timeout, class Fill>
GDAKI_INLINE Status post(const QueueView<Mode>& queue, std::uint32_t slots_per_thread, Timeout timeout,
                         Fill fill) {
  if constexpr (CallScope == Scope::kThread) {
    Ticket first = 0;
    if (const Status status = reserve(queue, slots_per_thread, first, timeout); status != Status::kOk)
      return queue.resolve_error(status);
    fill(first);
    return submit(queue, first, slots_per_thread, timeout);
  } else {
    return post_in_batches<CallScope>(queue, slots_per_thread, timeout, fill);
  }
}

// Posts a transfer of any size, as one WQE for each chunk of up to 1 GiB.
// `fill(ticket, offset, chunk_bytes, is_last)` fills a chunk's slot and, for the last chunk, `trailing_slots`
// more. Each thread posts its leading chunks alone. The threads of the scope post their last chunks together.
template <Scope CallScope, Sharing Mode, class Timeout, class Fill>
GDAKI_INLINE Status post_transfer(const QueueView<Mode>& queue, std::uint64_t bytes,
                                  std::uint32_t trailing_slots, Timeout timeout, Fill fill) {
  // Threads that post alone share the queue with the rest of their scope, even if the scope has it
  // exclusively.
  constexpr Sharing kPerThreadMode =
      CallScope != Scope::kThread && Mode == Sharing::kExclusive ? Sharing::kBlock : Mode;
  std::uint64_t offset = 0;
  Status status = Status::kOk;
  GDAKI_NO_UNROLL
  while (bytes > kMaxMessageBytes && status == Status::kOk) {
    status = post<Scope::kThread>(
        send_queue_of<kPerThreadMode>(queue.qp()), /*slots_per_thread=*/1, timeout,
        [&](Ticket ticket) { fill(ticket, offset, kMaxMessageBytes, /*is_last=*/false); });
    bytes -= kMaxMessageBytes;
    offset += kMaxMessageBytes;
  }
  // Orders the leading chunks of all threads before the last chunks.
  if (ThreadGroup<CallScope>::any(status != Status::kOk)) {
    const Status error = send_queue_of<kPerThreadMode>(queue.qp()).error_or_pending();
    return error != Status::kPending ? error : Status::kTimedOut;
  }
  return post<CallScope>(queue, 1 + trailing_slots, timeout, [&](Ticket ticket) {
    fill(ticket, offset, static_cast<std::uint32_t>(bytes), /*is_last=*/true);
  });
}

// Posts the atomic that `fill(ticket)` writes, followed by a DUMP of `result` if the queue needs one.
template <Scope CallScope, Sharing Mode, class Timeout, class Fill>
GDAKI_INLINE Status post_atomic(const QueueView<Mode>& queue, LocalAddress result, Timeout timeout,
                                Fill fill) {
  const bool needs_dump = (queue.flags & kNeedsDumpAfterRead) != 0;
  return post<CallScope>(queue, needs_dump ? 2 : 1, timeout, [&](Ticket ticket) {
    fill(ticket);
    if (needs_dump) low::fill_dump(queue, ticket + 1, result);
  });
}

}  // namespace gdaki::detail
