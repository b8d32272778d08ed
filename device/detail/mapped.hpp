// The transports `self` and `peer`: the calling thread does with loads and stores what a NIC would, and fails
// the queue where a NIC would. Not public.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "device/detail/post.hpp"

namespace gdaki::detail::mapped {

using Any = Platform<Sharing::kGpu>;

GDAKI_INLINE bool serves(const QueueConstants& qp) { return (qp.traits & kMapped) != 0; }
GDAKI_INLINE Status status_of(const QueuePair& qp) { return static_cast<Status>(Any::load(&qp.error)); }

GDAKI_INLINE Status fail(QueuePair& qp, Status cause) {
  Any::compare_swap(&qp.error, std::uint64_t{0}, static_cast<std::uint64_t>(cause));
  return status_of(qp);
}

// Where this side reaches a range of the peer's. Null if it lies in no window.
GDAKI_INLINE unsigned char* find(const QueuePair& qp, std::uint64_t address, std::uint64_t bytes) {
  GDAKI_ROLLED
  for (const Mapping* window = qp.mappings; window != qp.mappings + kMostMappings; ++window) {
    const std::uint64_t offset = address - window->base;
    if (offset < window->size && bytes <= window->size - offset) return window->here + offset;
  }
  return nullptr;
}

template <class Unit>
GDAKI_INLINE void copy_units(unsigned char* to, const unsigned char* from, std::uint64_t at,
                             std::uint64_t end, std::uint32_t stride) {
  GDAKI_ROLLED
  for (; at < end; at += stride * sizeof(Unit)) {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<Unit*>(to + at) = *reinterpret_cast<const Unit*>(from + at);
#else
    std::memcpy(to + at, from + at, sizeof(Unit));
#endif
  }
}

// The share of one thread among `Sharers`. Neighbours take neighbouring units, so that their accesses
// coalesce.
template <Scope Sharers>
GDAKI_INLINE void copy(unsigned char* to, const unsigned char* from, std::uint64_t bytes) {
  using Team = Threads<Sharers>;
  const bool aligned =
      (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % 16 == 0;
  const std::uint64_t body = aligned ? bytes & ~std::uint64_t{15} : 0;
  copy_units<WqeSegment>(to, from, Team::rank() * sizeof(WqeSegment), body, Team::size());
  copy_units<unsigned char>(to, from, body + Team::rank(), bytes, Team::size());
}

// Calls `action` with the place of a range, if the queue lives and the peer has that range.
template <class Action>
GDAKI_INLINE Status access(QueuePair& qp, RemoteAddress range, std::uint64_t bytes, Action action) {
  if (const Status status = status_of(qp); status != Status::kOk || bytes == 0) return status;
  unsigned char* const place = find(qp, range.address, bytes);
  if (place == nullptr) return fail(qp, Status::kRemoteAccess);
  action(place);
  return Status::kOk;
}

template <Scope Sharers = Scope::kThread>
GDAKI_INLINE Status put(QueuePair& qp, RemoteAddress to, const unsigned char* from, std::uint64_t bytes) {
  return access(qp, to, bytes, [&](unsigned char* place) { copy<Sharers>(place, from, bytes); });
}

template <Scope Sharers = Scope::kThread>
GDAKI_INLINE Status get(QueuePair& qp, unsigned char* to, RemoteAddress from, std::uint64_t bytes) {
  return access(qp, from, bytes, [&](const unsigned char* place) { copy<Sharers>(to, place, bytes); });
}

// An aligned word of 4 or 8 bytes lands whole, so that a peer may poll it.
template <class T>
GDAKI_INLINE Status put_value(QueuePair& qp, RemoteAddress to, const T& value) {
  return access(qp, to, sizeof(T), [&](unsigned char* place) {
    if constexpr (sizeof(T) == 4 || sizeof(T) == 8) {
      std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t> word = 0;
      std::memcpy(&word, &value, sizeof word);
      if (to.address % sizeof word == 0) {
        *reinterpret_cast<volatile decltype(word)*>(place) = word;
        return;
      }
    }
    std::memcpy(place, &value, sizeof(T));
  });
}

// `change(word)` returns the old value, which goes to `result` in the NIC's byte order. As on RC, it comes
// after all earlier puts.
template <class T, class Change>
GDAKI_INLINE Status atomic(QueuePair& qp, RemoteAddress word, LocalAddress result, Change change) {
  if (word.address % sizeof(T) != 0) return fail(qp, Status::kRemoteInvalidRequest);
  return access(qp, word, sizeof(T), [&](unsigned char* place) {
    Any::fence(true);
    T original = change(reinterpret_cast<T*>(place));
    if constexpr (sizeof(T) == 4) original = big_endian(original).bits;
    if (result.address != 0) *pointer<T>(result) = original;
  });
}

GDAKI_INLINE Status signal(QueuePair& qp, RemoteAddress word, std::uint64_t add) {
  return atomic<std::uint64_t>(qp, word, {},
                               [&](std::uint64_t* place) { return system_fetch_add(place, add); });
}

// Consumes the peer's next receive WQE, and writes its CQE.
template <class Limit>
GDAKI_INLINE Status send(QueuePair& qp, const unsigned char* from, std::uint32_t bytes, Limit limit) {
  const auto theirs = open<Sharing::kGpu>(qp);
  if (theirs.wqes == nullptr) return Status::kUnavailable;
  Ticket ticket = 0;
  const Status found = complete(limit, [&] {
    ticket = theirs.reserved();
    const auto posted = static_cast<std::uint16_t>(native({Any::acquire(qp.record)}) - ticket);
    const Status death = theirs.pending_unless_dead();
    return death != Status::kPending || posted == 0 || posted > theirs.depth()
               ? death
               : theirs.claim(ticket, ticket + 1);
  });
  if (found != Status::kOk) return found;

  const WqeSegment wqe = theirs.wqes[slot_of(theirs, ticket)];
  unsigned char* const place = find(qp, std::uint64_t{native(wqe.third)} << 32 | native(wqe.fourth), bytes);
  Status refusal = place == nullptr && bytes > 0 ? Status::kLocalProtection : Status::kOk;
  if (bytes > native(wqe.first)) refusal = Status::kLocalLength;
  if (refusal == Status::kOk) copy<Scope::kThread>(place, from, bytes);
  Cqe& cqe = theirs.cqe(ticket);
  cqe.bytes = big_endian(bytes);
  cqe.syndrome = static_cast<std::uint32_t>(refusal) << 24;
  Any::fence(true);
  Any::publish(&cqe.counter_and_owner, (refusal == Status::kOk ? kCqeResponderSend : kCqeResponderError)
                                               << 28 |
                                           ((ticket & theirs.depth()) != 0 ? 1U << 24 : 0));
  if (refusal == Status::kOk) return refusal;
  return fail(qp, refusal == Status::kLocalLength ? Status::kRemoteInvalidRequest : Status::kRemoteOperation);
}

// Ends a call of several threads as the NIC's path does: at a barrier, and with one status for all.
template <Scope Callers>
GDAKI_INLINE Status together(const QueuePair& qp, Status own) {
  if (Callers == Scope::kThread || !Threads<Callers>::any(own != Status::kOk)) return own;
  const Status death = status_of(qp);
  if (death != Status::kOk) return death;
  return own == Status::kUnavailable ? own : Status::kTimedOut;
}

}  // namespace gdaki::detail::mapped
