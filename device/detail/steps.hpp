// The queue protocol as non-blocking steps over a platform. Each returns Status::kPending where it would have
// to wait. Not public.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"
#include "device/wqe.hpp"

namespace gdaki::step {

// The word of a turn holds the low bits of a ticket, and one of these.
enum TurnState : std::uint32_t { kTurnFree, kTurnAwaited, kTurnTaken };
GDAKI_INLINE Turn turn_word(Ticket ticket, TurnState state) {
  return static_cast<std::uint32_t>(ticket) << 2 | state;
}

// A doorbell is left to the next thread for at most so many WQEs.
inline constexpr std::uint32_t kLongestBatch = 32;

// One work queue of a QP, for the length of one operation.
template <class Platform>
class Queue : public QueueConstants {
 public:
  GDAKI_INLINE Queue(const Platform& platform, QueuePair& qp) : Queue(platform, qp, qp) {}
  GDAKI_INLINE Queue(const Platform& platform, QueuePair& qp, WorkQueue& work)
      : QueueConstants(work), platform_(platform), qp_(qp), work_(work) {}

  static constexpr bool kShared = Platform::kShared;

  GDAKI_INLINE QueuePair& qp() const { return qp_; }
  GDAKI_INLINE Ticket depth() const { return mask + 1; }
  GDAKI_INLINE Ticket ready() const { return platform_.load(&work_.ready); }
  GDAKI_INLINE Ticket completed() const { return platform_.load(&work_.completed); }
  GDAKI_INLINE Turn* turn(Ticket ticket) const {
    return reinterpret_cast<Turn*>(reinterpret_cast<char*>(&work_) + kTurnsOffset) +
           detail::slot_of(*this, ticket);
  }
  GDAKI_INLINE Cqe& cqe(Ticket ticket) const { return work_.cqes[detail::slot_of(*this, ticket)]; }

  GDAKI_INLINE Status error() const { return static_cast<Status>(platform_.load(&qp_.error)); }
  GDAKI_INLINE void fail(Status cause) const {
    platform_.store(&qp_.error, static_cast<std::uint64_t>(cause));
  }
  GDAKI_INLINE Status pending_unless_dead() const {
    const Status cause = error();
    return cause != Status::kOk ? cause : Status::kPending;
  }

  // The steps below say kFlushed for any error CQE. This finds the cause, and tells the other threads. It
  // stands apart from their loops, whose registers it would otherwise add to.
  GDAKI_INLINE Status diagnose(Status status) const {
    if (status != Status::kFlushed) return status;
    status = error();
    if (status != Status::kOk && status != Status::kFlushed) return status;
    status = (qp_.traits & kMapped) == 0 ? cause_in(qp_) : Status::kFlushed;
    if (status == Status::kFlushed && qp_.receives != nullptr) status = cause_in(*qp_.receives);
    fail(status);
    return status;
  }

  // Whether the WQE `ticket` has completed. One owner bit tells only neighbouring laps apart, so the caller
  // must know that the CQE of the lap before has come, and that the one of the lap after has not.
  GDAKI_INLINE Status read_cqe(Ticket ticket) const {
    const std::uint32_t word = platform_.peek(&cqe(ticket).counter_and_owner);
    if (!is_of_lap(word, ticket)) return pending_unless_dead();
    return word >> 28 >= kCqeRequesterError ? Status::kFlushed : Status::kOk;
  }

  // Whether all WQEs before `end` have completed.
  GDAKI_INLINE Status reached(Ticket end) const {
    const Ticket known = completed();
    if (end <= known) return Status::kOk;
    if (!Platform::kOwnSendCq || end > known + depth()) return pending_unless_dead();
    const Status status = read_cqe(end - 1);
    if (status == Status::kOk) platform_.raise(&work_.completed, end);
    return status;
  }

  // The same, and what those WQEs fetched may then be read.
  GDAKI_INLINE Status test(Ticket end) const {
    const Status status = reached(end);
    if (status == Status::kOk) platform_.acquire(&cqe(end - 1).counter_and_owner);
    return status;
  }

  // If the NIC is half a ring further already, as it usually is, so many posts need not look at the CQ at
  // all.
  GDAKI_INLINE void note_completed(Ticket end) const {
    const Ticket later = end + mask / 2;
    const std::uint32_t word = platform_.peek(&cqe(later).counter_and_owner);
    platform_.raise(&work_.completed,
                    is_of_lap(word, later) && word >> 28 < kCqeRequesterError ? later + 1 : end);
  }

  // Takes slots whether or not they are free. Only for a shared queue.
  GDAKI_INLINE Ticket queue_up(std::uint32_t count) const {
    return platform_.fetch_add(&work_.reserved, count);
  }
  GDAKI_INLINE Ticket reserved() const { return platform_.load(&work_.reserved); }
  GDAKI_INLINE bool is_known_free(Ticket end) const {
    // Tickets in use are never 2^31 apart, and half a word takes half the registers.
    return static_cast<std::int32_t>(end - completed() - 1) <= static_cast<std::int32_t>(mask);
  }

  // Moves `reserved` from `first` to `end`, unless another thread has moved it.
  GDAKI_INLINE Status claim(Ticket first, Ticket end) const {
    if constexpr (kShared) {
      return platform_.compare_swap(&work_.reserved, first, end) == first ? Status::kOk : Status::kPending;
    } else {
      platform_.store(&work_.reserved, end);
      return Status::kOk;
    }
  }

  // Reserves slots only once they are free, so that giving up leaves no gap in the queue.
  GDAKI_INLINE Status try_reserve(std::uint32_t count, Ticket& first) const {
    first = reserved();
    const Status room = is_known_free(first + count) ? Status::kOk : reached(first + count - depth());
    return room == Status::kOk ? claim(first, first + count) : room;
  }

  // The turn comes when all tickets before `ticket` are ready.
  GDAKI_INLINE bool take_turn(Ticket ticket) const {
    if constexpr (kShared) {
      return platform_.compare_swap(turn(ticket), turn_word(ticket, kTurnFree), Turn{kTurnTaken}) ==
             turn_word(ticket, kTurnFree);
    } else {
      return true;
    }
  }

  // Promises to ring in the turn of `ticket`, which must then be taken.
  GDAKI_INLINE void announce(Ticket ticket) const {
    const Turn seen = platform_.load(turn(ticket));
    if (seen != turn_word(ticket, kTurnFree))
      platform_.compare_swap(turn(ticket), seen, turn_word(ticket, kTurnAwaited));
  }

  // The rest of a turn. The fence publishes the WQEs, and the payload that this thread wrote or has seen,
  // before any record covers them. It also puts this turn behind the one before.
  GDAKI_INLINE void make_ready(Ticket end) const {
    platform_.raise(&work_.ready, end);
    fence();
  }
  GDAKI_INLINE void write_record(Ticket end) const {
    platform_.publish(work_.record, permute_bytes<0x0144>(static_cast<std::uint32_t>(end), 0));
  }
  // With BlueFlame, a single WQE goes along with its doorbell, which spares the NIC the fetch.
  GDAKI_INLINE void ring(Ticket end, bool single) const {
    std::uint64_t* const doorbell = work_.doorbell;
    write_record(end);
    fence();  // the NIC reads the record when the doorbell rings
    if (single && (traits & kBlueFlame) != 0) {
      platform_.blueflame(doorbell, detail::wqe_of(work_, end - 1));
    } else {
      platform_.ring(doorbell, detail::index_and_opcode(end, 0), number);
    }
  }
  GDAKI_INLINE void pass_turn(Ticket first, Ticket end) const {
    // An exclusive user took no turn, but the queue may be shared later.
    if constexpr (!kShared) *turn(first) = kTurnTaken;
    platform_.release(turn(end), turn_word(end, kTurnFree));
  }

  // A whole turn. One doorbell serves a row of waiting threads.
  GDAKI_INLINE void submit(Ticket first, std::uint32_t count) const {
    const Ticket end = first + count;
    make_ready(end);
    if constexpr (kShared) {
      if (static_cast<std::uint32_t>(end) % kLongestBatch >= count) {
        // Nothing has been written since the fence, so this needs no release.
        const Turn awaited = turn_word(end, kTurnAwaited);
        if (platform_.compare_swap(turn(end), awaited, turn_word(end, kTurnFree)) == awaited) return;
      }
    }
    ring(end, count == 1);
    pass_turn(first, end);
  }

 private:
  GDAKI_INLINE void fence() const { platform_.fence((traits & kSystemFences) != 0); }

  GDAKI_INLINE bool is_of_lap(std::uint32_t counter_and_owner, Ticket ticket) const {
    return ((counter_and_owner & 1U << 24) != 0) == ((static_cast<std::uint32_t>(ticket) & (mask + 1)) != 0);
  }

  // The WQEs behind a failed one are only flushed. Its own CQE stays, since its slot is never used again.
  GDAKI_INLINE Status cause_in(const WorkQueue& work) const {
    GDAKI_ROLLED
    for (const Cqe* entry = work.cqes; entry <= work.cqes + work.mask; ++entry) {
      const std::uint32_t opcode = platform_.acquire(&entry->counter_and_owner) >> 28;
      if (opcode != kCqeRequesterError && opcode != kCqeResponderError) continue;
      const auto syndrome = static_cast<Status>(platform_.peek(&entry->syndrome) >> 24);
      if (syndrome != Status::kFlushed) return syndrome;
    }
    return Status::kFlushed;
  }

  Platform platform_;
  QueuePair& qp_;
  WorkQueue& work_;
};

}  // namespace gdaki::step
