// The mapped transports, on which the peer's windows are mapped into this rank's address space: `self`
// connects a rank to itself, and `peer` connects two GPUs of one host. The calling thread does a NIC's work
// with loads and stores. Where a NIC would fail the queue, the thread fails it with the same status.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "device/detail/post.hpp"

namespace gdaki::detail::mapped {

// The mapped transports always assume that any thread may share the queue.
using SharedPlatform = Platform<Sharing::kGpu>;

GDAKI_INLINE bool is_mapped(const QueueConstants& qp) { return (qp.flags & kIsMapped) != 0; }

// Returns the status with which the queue failed, or kOk.
GDAKI_INLINE Status error_of(const QueuePair& qp) {
  return static_cast<Status>(SharedPlatform::load(&qp.error));
}

// Fails the queue with `cause`, unless it has already failed. Returns the queue's first error.
GDAKI_INLINE Status fail(QueuePair& qp, Status cause) {
  SharedPlatform::compare_swap(&qp.error, static_cast<std::uint64_t>(Status::kOk),
                               static_cast<std::uint64_t>(cause));
  return error_of(qp);
}

// Translates a range of the peer's addresses to a local pointer. Returns null if no window contains the
// range.
GDAKI_INLINE unsigned char* translate(const QueuePair& qp, std::uint64_t address, std::uint64_t bytes) {
  GDAKI_NO_UNROLL
  for (const Mapping* window = qp.mappings; window != qp.mappings + kMaxMappings; ++window) {
    // For an address below the window, this subtraction wraps to a number larger than any size.
    const std::uint64_t offset = address - window->remote_base;
    if (offset < window->size && bytes <= window->size - offset) return window->local_base + offset;
  }
  return nullptr;
}

// Copies every `stride`th Unit, from byte `offset` up to byte `end`.
template <class Unit>
GDAKI_INLINE void copy_strided(unsigned char* to, const unsigned char* from, std::uint64_t offset,
                               std::uint64_t end, std::uint32_t stride) {
  GDAKI_NO_UNROLL
  for (; offset < end; offset += stride * sizeof(Unit)) {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<Unit*>(to + offset) = *reinterpret_cast<const Unit*>(from + offset);
#else
    std::memcpy(to + offset, from + offset, sizeof(Unit));
#endif
  }
}

// Does the calling thread's share of a copy that the threads of `CopyScope` make together. Adjacent threads
// copy adjacent units, so that their accesses coalesce.
template <Scope CopyScope>
GDAKI_INLINE void copy(unsigned char* to, const unsigned char* from, std::uint64_t bytes) {
  using Threads = ThreadGroup<CopyScope>;
  using Vector = WqeSegment;  // Any aligned 16-byte type would do.
  const bool is_aligned =
      (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % sizeof(Vector) == 0;
  const std::uint64_t vector_bytes = is_aligned ? bytes & ~std::uint64_t{sizeof(Vector) - 1} : 0;
  copy_strided<Vector>(to, from, Threads::rank() * sizeof(Vector), vector_bytes, Threads::size());
  copy_strided<unsigned char>(to, from, vector_bytes + Threads::rank(), bytes, Threads::size());
}

// Calls `action` with a local pointer to a range of the peer's memory, unless the range is empty or the queue
// has failed. A range outside the peer's windows fails the queue.
template <class Action>
GDAKI_INLINE Status access_remote(QueuePair& qp, RemoteAddress remote, std::uint64_t bytes, Action action) {
  if (const Status status = error_of(qp); status != Status::kOk || bytes == 0) return status;
  unsigned char* const target = translate(qp, remote.address, bytes);
  if (target == nullptr) return fail(qp, Status::kRemoteAccess);
  action(target);
  return Status::kOk;
}

template <Scope CopyScope = Scope::kThread>
GDAKI_INLINE Status put(QueuePair& qp, RemoteAddress to, const unsigned char* from, std::uint64_t bytes) {
  return access_remote(qp, to, bytes, [&](unsigned char* target) { copy<CopyScope>(target, from, bytes); });
}

template <Scope CopyScope = Scope::kThread>
GDAKI_INLINE Status get(QueuePair& qp, unsigned char* to, RemoteAddress from, std::uint64_t bytes) {
  return access_remote(qp, from, bytes,
                       [&](const unsigned char* source) { copy<CopyScope>(to, source, bytes); });
}

// An aligned value of 4 or 8 bytes is written with a single store, so that the peer may poll it.
template <class T>
GDAKI_INLINE Status put_inline(QueuePair& qp, RemoteAddress to, const T& value) {
  return access_remote(qp, to, sizeof(T), [&](unsigned char* target) {
    if constexpr (sizeof(T) == 4 || sizeof(T) == 8) {
      using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
      Word word = 0;
      std::memcpy(&word, &value, sizeof word);
      if (to.address % sizeof word == 0) {
        *reinterpret_cast<volatile Word*>(target) = word;
        return;
      }
    }
    std::memcpy(target, &value, sizeof(T));
  });
}

// Applies `operation(pointer)`, which returns the word's previous value. That value is stored at `result`,
// unless `result` is null, in the byte order that a NIC would use.
template <class T, class Operation>
GDAKI_INLINE Status atomic(QueuePair& qp, RemoteAddress word, LocalAddress result, Operation operation) {
  if (word.address % sizeof(T) != 0) return fail(qp, Status::kRemoteInvalidRequest);
  return access_remote(qp, word, sizeof(T), [&](unsigned char* target) {
    SharedPlatform::system_fence();  // Orders all earlier puts before the atomic, as an RC QP does.
    T previous = operation(reinterpret_cast<T*>(target));
    if constexpr (sizeof(T) == 4) previous = big_endian(previous).bits;
    if (result.address != 0) *pointer<T>(result) = previous;
  });
}

GDAKI_INLINE Status signal(QueuePair& qp, RemoteAddress word, std::uint64_t add) {
  return atomic<std::uint64_t>(qp, word, /*result=*/{},
                               [&](std::uint64_t* target) { return system_fetch_add(target, add); });
}

// Writes the CQE of one of the peer's receives.
GDAKI_INLINE void complete_receive(const QueueView<Sharing::kGpu>& peer_receives, Ticket ticket,
                                   std::uint32_t bytes, Status status) {
  Cqe& cqe = peer_receives.cqe(ticket);
  cqe.byte_count = big_endian(bytes);
  cqe.syndrome = static_cast<std::uint32_t>(status) << kCqeSyndromeShift;
  SharedPlatform::system_fence();  // Orders the message and the rest of the CQE before the CQE's owner bit.
  const std::uint32_t opcode = status == Status::kOk ? kCqeResponderSend : kCqeResponderError;
  const std::uint32_t owner_bit = (ticket & peer_receives.depth()) != 0 ? kCqeOwnerBit : 0;
  SharedPlatform::store_system(&cqe.counter_and_owner, opcode << kCqeOpcodeShift | owner_bit);
}

// Waits for the peer's next receive WQE, copies the message to its buffer, and writes its CQE.
template <class Timeout>
GDAKI_INLINE Status send(QueuePair& qp, const unsigned char* from, std::uint32_t bytes, Timeout timeout) {
  // On a mapped queue, the send queue's fields describe the peer's receive queue. See kIsMapped.
  const auto peer_receives = send_queue_of<Sharing::kGpu>(qp);
  if (peer_receives.wqes == nullptr) return Status::kUnavailable;
  Ticket ticket = 0;
  const Status claim_status = retry_while_pending(timeout, [&] {
    ticket = peer_receives.reserved();
    // Orders the load of the receive WQE after the load of the doorbell record.
    const std::uint32_t posted = native({SharedPlatform::acquire(qp.doorbell_record)});
    // The record holds only 16 bits. A difference above the depth means that the two values were read at
    // different times and do not fit together, so the attempt is repeated.
    const auto available = static_cast<std::uint16_t>(posted - ticket);
    const Status error = peer_receives.error_or_pending();
    if (error != Status::kPending || available == 0 || available > peer_receives.depth()) return error;
    return peer_receives.try_claim(ticket, ticket + 1);
  });
  if (claim_status != Status::kOk) return claim_status;

  // A receive WQE is one data segment: the byte count, the key and the address.
  const WqeSegment wqe = peer_receives.wqes[slot_of(peer_receives, ticket)];
  unsigned char* const buffer = translate(qp, join_words(wqe.third, wqe.fourth), bytes);
  Status receiver_status = buffer == nullptr && bytes > 0 ? Status::kLocalProtection : Status::kOk;
  if (bytes > native(wqe.first)) receiver_status = Status::kLocalLength;
  if (receiver_status == Status::kOk) copy<Scope::kThread>(buffer, from, bytes);
  complete_receive(peer_receives, ticket, bytes, receiver_status);
  if (receiver_status == Status::kOk) return receiver_status;
  return fail(
      qp, receiver_status == Status::kLocalLength ? Status::kRemoteInvalidRequest : Status::kRemoteOperation);
}

// Ends a call as the NIC transports do: all threads of the scope pass a barrier and return the same status.
// The barrier orders every thread's part of the call before the later accesses of the others.
template <Scope CallScope>
GDAKI_INLINE Status combine_statuses(const QueuePair& qp, Status thread_status) {
  if (CallScope == Scope::kThread || !ThreadGroup<CallScope>::any(thread_status != Status::kOk))
    return thread_status;
  const Status error = error_of(qp);
  if (error != Status::kOk) return error;
  // Some thread has failed although the queue has not. That leaves a missing option, or a deadline.
  return thread_status == Status::kUnavailable ? thread_status : Status::kTimedOut;
}

}  // namespace gdaki::detail::mapped
