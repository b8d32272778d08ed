// The protocol by which threads share a work queue, as non-blocking steps. A step returns Status::kPending
// where it would have to wait. The blocking operations, and the executor of the built-in workloads, are built
// on these steps. queue_pair.hpp explains tickets and turns.
//
// To post, a thread reserves tickets, waits until their slots are free, fills the slots, and waits for its
// turn. In its turn the thread marks the WQEs ready, rings the doorbell and passes the turn on.
#pragma once

#include <cstdint>

#include "device/detail/queue_pair.hpp"
#include "device/wqe.hpp"

namespace gdaki::step {

// A TurnWord holds the low 30 bits of a ticket, and one of these states in its low 2 bits.
enum TurnState : std::uint32_t {
  kTurnOffered,  // The holder of the ticket may take its turn.
  kTurnAwaited,  // The holder of the ticket is waiting, and has promised to ring the doorbell.
  kTurnTaken,
};
GDAKI_INLINE TurnWord make_turn_word(Ticket ticket, TurnState state) {
  return static_cast<std::uint32_t>(ticket) << 2 | state;
}

// Threads that leave the doorbell to their successors still ring it once in this many WQEs, so that a steady
// series of threads cannot keep the NIC waiting. A larger value saves doorbells, but lets WQEs wait longer.
inline constexpr std::uint32_t kMaxWqesPerDoorbell = 32;

// A view of the send queue or the receive queue of a QP, which lives for one operation. `Platform` provides
// the memory operations: see host_platform.hpp. A parameter named `end` is the ticket after the last WQE
// meant.
template <class Platform>
class Queue : public QueueConstants {
 public:
  // Views the send queue.
  GDAKI_INLINE Queue(const Platform& platform, QueuePair& qp) : Queue(platform, qp, qp) {}
  GDAKI_INLINE Queue(const Platform& platform, QueuePair& qp, WorkQueue& work_queue)
      : QueueConstants(work_queue), platform_(platform), qp_(qp), work_queue_(work_queue) {}

  static constexpr bool kShared = Platform::kShared;

  GDAKI_INLINE QueuePair& qp() const { return qp_; }
  GDAKI_INLINE Ticket depth() const { return slot_mask + 1; }
  GDAKI_INLINE Ticket reserved() const { return platform_.load(&work_queue_.reserved); }
  GDAKI_INLINE Ticket ready() const { return platform_.load(&work_queue_.ready); }
  GDAKI_INLINE Ticket completed() const { return platform_.load(&work_queue_.completed); }
  GDAKI_INLINE TurnWord* turn_word(Ticket ticket) const {
    return reinterpret_cast<TurnWord*>(reinterpret_cast<char*>(&work_queue_) + kTurnWordsOffset) +
           detail::slot_of(*this, ticket);
  }
  GDAKI_INLINE Cqe& cqe(Ticket ticket) const { return work_queue_.cqes[detail::slot_of(*this, ticket)]; }

  // Errors.

  GDAKI_INLINE Status error() const { return static_cast<Status>(platform_.load(&qp_.error)); }
  GDAKI_INLINE void set_error(Status cause) const {
    platform_.store(&qp_.error, static_cast<std::uint64_t>(cause));
  }
  // Returns the status for a step that cannot finish yet: the QP's error if it has failed, or else kPending.
  GDAKI_INLINE Status error_or_pending() const {
    const Status cause = error();
    return cause != Status::kOk ? cause : Status::kPending;
  }

  // The steps below report every error CQE as kFlushed. Given kFlushed, this function finds the original
  // error and records it for the other threads. Any other status is returned unchanged. The search is kept
  // out of the polling loops, where it would cost registers.
  GDAKI_INLINE Status resolve_error(Status status) const {
    if (status != Status::kFlushed) return status;
    status = error();
    if (status != Status::kOk && status != Status::kFlushed) return status;
    status = (qp_.flags & kIsMapped) == 0 ? find_original_error(qp_) : Status::kFlushed;
    if (status == Status::kFlushed && qp_.receive_queue != nullptr)
      status = find_original_error(*qp_.receive_queue);
    set_error(status);
    return status;
  }

  // Completions.

  // Returns kOk if the WQE `ticket` has completed. The owner bit only distinguishes consecutive passes over
  // the ring, so the caller must know that the previous pass's CQE has arrived, and that the next pass's has
  // not.
  GDAKI_INLINE Status poll_cqe(Ticket ticket) const {
    const std::uint32_t word = platform_.load_system(&cqe(ticket).counter_and_owner);
    if (!has_owner_bit_of(word, ticket)) return error_or_pending();
    return is_success(word) ? Status::kOk : Status::kFlushed;
  }

  // Returns kOk if all WQEs before `end` have completed.
  GDAKI_INLINE Status poll_completed(Ticket end) const {
    const Ticket known_completed = completed();
    if (end <= known_completed) return Status::kOk;
    if (!Platform::kOwnSendCq || end > known_completed + depth()) return error_or_pending();
    const Status status = poll_cqe(end - 1);
    if (status == Status::kOk) platform_.atomic_max(&work_queue_.completed, end);
    return status;
  }

  // As poll_completed(). After kOk the caller may also read the data that those WQEs fetched.
  GDAKI_INLINE Status acquire_completed(Ticket end) const {
    const Status status = poll_completed(end);
    // Orders the caller's loads of the fetched data after the load of the CQE.
    if (status == Status::kOk) platform_.acquire(&cqe(end - 1).counter_and_owner);
    return status;
  }

  // Records that all WQEs before `end` have completed. The NIC has usually completed another half ring by
  // then. If so, that is recorded instead, and the next half ring of posts need not poll the CQ.
  GDAKI_INLINE void advance_completed(Ticket end) const {
    const Ticket ahead = end + slot_mask / 2;
    const std::uint32_t word = platform_.load_system(&cqe(ahead).counter_and_owner);
    const bool has_completed_ahead = has_owner_bit_of(word, ahead) && is_success(word);
    platform_.atomic_max(&work_queue_.completed, has_completed_ahead ? ahead + 1 : end);
  }

  // Reservations.

  // Reserves `count` tickets, whether or not their slots are free, and returns the first. For shared queues.
  GDAKI_INLINE Ticket take_tickets(std::uint32_t count) const {
    return platform_.fetch_add(&work_queue_.reserved, count);
  }

  // Whether `completed` already shows that the slots of all tickets before `end` are free.
  GDAKI_INLINE bool is_known_free(Ticket end) const {
    // This is `end <= completed() + depth()`. Tickets in use are less than 2^31 apart, so a signed 32-bit
    // difference is exact, and it needs half the registers.
    return static_cast<std::int32_t>(end - completed() - 1) <= static_cast<std::int32_t>(slot_mask);
  }

  // Advances `reserved` from `first` to `end`. Returns kPending if another thread has advanced it first.
  GDAKI_INLINE Status try_claim(Ticket first, Ticket end) const {
    if constexpr (kShared) {
      const bool is_claimed = platform_.compare_swap(&work_queue_.reserved, first, end) == first;
      return is_claimed ? Status::kOk : Status::kPending;
    } else {
      platform_.store(&work_queue_.reserved, end);
      return Status::kOk;
    }
  }

  // Reserves `count` tickets only if their slots are free, so that a caller who gives up leaves no gap in the
  // queue. After kOk, `first` is the first of the tickets.
  GDAKI_INLINE Status try_reserve(std::uint32_t count, Ticket& first) const {
    first = reserved();
    const Status space = is_known_free(first + count) ? Status::kOk : poll_completed(first + count - depth());
    return space == Status::kOk ? try_claim(first, first + count) : space;
  }

  // Turns.

  // Takes the turn of `ticket`. That succeeds once all earlier WQEs are ready.
  GDAKI_INLINE bool try_take_turn(Ticket ticket) const {
    if constexpr (kShared) {
      const TurnWord offered = make_turn_word(ticket, kTurnOffered);
      return platform_.compare_swap(turn_word(ticket), offered, TurnWord{kTurnTaken}) == offered;
    } else {
      return true;
    }
  }

  // Tells the preceding thread that it may leave the doorbell to the holder of `ticket`. The caller must then
  // take that turn and submit().
  GDAKI_INLINE void announce_waiting(Ticket ticket) const {
    const TurnWord current = platform_.load(turn_word(ticket));
    if (current != make_turn_word(ticket, kTurnOffered))
      platform_.compare_swap(turn_word(ticket), current, make_turn_word(ticket, kTurnAwaited));
  }

  // The caller of each remaining function must hold the turn.

  GDAKI_INLINE void mark_ready(Ticket end) const {
    platform_.atomic_max(&work_queue_.ready, end);
    // Orders the WQEs, and the payload that this thread wrote or has seen, before any doorbell record that
    // covers them. The fence also orders this turn after the previous turn.
    fence();
  }

  GDAKI_INLINE void write_doorbell_record(Ticket end) const {
    constexpr std::uint32_t kLow16BitsBigEndian = 0x0144;  // A selector for permute_bytes().
    platform_.store_system(work_queue_.doorbell_record,
                           detail::permute_bytes<kLow16BitsBigEndian>(static_cast<std::uint32_t>(end), 0));
  }

  // Writes the doorbell record and rings. With BlueFlame, a single WQE is copied to the doorbell register, so
  // that the NIC need not fetch it.
  GDAKI_INLINE void ring_doorbell(Ticket end, bool is_single_wqe) const {
    std::uint64_t* const doorbell = work_queue_.doorbell;
    write_doorbell_record(end);
    fence();  // Orders the record before the doorbell, because the doorbell makes the NIC read the record.
    if (is_single_wqe && (flags & kUsesBlueFlame) != 0) {
      platform_.blueflame(doorbell, detail::send_wqe_of(work_queue_, end - 1));
    } else {
      platform_.ring(doorbell, detail::index_and_opcode(end, detail::kNop), shifted_qp_number);
    }
  }

  // Ends the turn of `first`, and offers the turn to `end`.
  GDAKI_INLINE void pass_turn(Ticket first, Ticket end) const {
    // An exclusive user does not take turns, but keeps the words valid because the queue may be shared later.
    if constexpr (!kShared) *turn_word(first) = kTurnTaken;
    // Orders this turn's doorbell record and doorbell before those of the next turn.
    platform_.release(turn_word(end), make_turn_word(end, kTurnOffered));
  }

  // Marks `count` WQEs ready, rings the doorbell and passes the turn. If the next thread is already waiting,
  // the doorbell is left to that thread, so that one doorbell serves a series of threads.
  GDAKI_INLINE void submit(Ticket first, std::uint32_t count) const {
    const Ticket end = first + count;
    mark_ready(end);
    if constexpr (kShared) {
      // True if these WQEs reach or cross a multiple of kMaxWqesPerDoorbell.
      const bool ends_batch = static_cast<std::uint32_t>(end) % kMaxWqesPerDoorbell < count;
      if (!ends_batch) {
        // This handover needs no release, because nothing has been written since the fence in mark_ready().
        const TurnWord awaited = make_turn_word(end, kTurnAwaited);
        if (platform_.compare_swap(turn_word(end), awaited, make_turn_word(end, kTurnOffered)) == awaited)
          return;
      }
    }
    ring_doorbell(end, /*is_single_wqe=*/count == 1);
    pass_turn(first, end);
  }

 private:
  GDAKI_INLINE void fence() const { platform_.fence((flags & kNeedsSystemFences) != 0); }

  // Whether a CQE's owner bit matches the pass over the ring to which `ticket` belongs.
  GDAKI_INLINE bool has_owner_bit_of(std::uint32_t counter_and_owner, Ticket ticket) const {
    const bool is_odd_pass = (static_cast<std::uint32_t>(ticket) & (slot_mask + 1)) != 0;
    return ((counter_and_owner & kCqeOwnerBit) != 0) == is_odd_pass;
  }

  GDAKI_INLINE static bool is_success(std::uint32_t counter_and_owner) {
    // The two error opcodes and kCqeInvalid are the three highest opcodes.
    return counter_and_owner >> kCqeOpcodeShift < kCqeRequesterError;
  }

  // Searches a CQ for the syndrome of the WQE that failed first. All later WQEs are reported as flushed. The
  // first error CQE is never overwritten, because its slot is never reused.
  GDAKI_INLINE Status find_original_error(const WorkQueue& queue) const {
    GDAKI_NO_UNROLL
    for (const Cqe* entry = queue.cqes; entry <= queue.cqes + queue.slot_mask; ++entry) {
      // Orders the load of the syndrome after the load of the opcode.
      const std::uint32_t opcode = platform_.acquire(&entry->counter_and_owner) >> kCqeOpcodeShift;
      if (opcode != kCqeRequesterError && opcode != kCqeResponderError) continue;
      const auto syndrome = static_cast<Status>(platform_.load_system(&entry->syndrome) >> kCqeSyndromeShift);
      if (syndrome != Status::kFlushed) return syndrome;
    }
    return Status::kFlushed;
  }

  Platform platform_;
  QueuePair& qp_;
  WorkQueue& work_queue_;
};

}  // namespace gdaki::step
