// Operations on a peer's memory: puts, gets, signals and atomics. Each call only starts its work, and waits
// for nothing but free slots in the queue. device/waits.hpp has the calls that wait for the results, and
// device/gdaki.hpp explains the template parameters.
//
// With a scope wider than a thread, all threads of the scope call together, each with its own arguments. They
// share one reservation and one doorbell, and all get the same status.
//
// A queue is "mapped" if its transport is `self` or `peer` (core/queue.hpp). The calling thread then does the
// operation itself, with loads and stores, and no NIC takes part.
#pragma once

#include <cstdint>

#include "device/detail/mapped_transport.hpp"
#include "device/detail/post.hpp"

namespace gdaki {

// Writes `bytes` bytes to the peer. The source must not change until flush() or a count() counter shows that
// the put has completed.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status put(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                        Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue))
    return mapped::combine_statuses<CallScope>(qp, mapped::put(qp, to, pointer(from), bytes));
  const auto fill = [&](Ticket ticket, std::uint64_t offset, std::uint32_t chunk_bytes, bool /*is_last*/) {
    low::fill_put(qp, ticket, to + offset, from + offset, chunk_bytes);
  };
  return detail::post_transfer<CallScope>(queue, bytes, /*trailing_slots=*/0, timeout, fill);
}

// Writes a value of up to 28 bytes to the peer. The value is copied into the WQE, so it need not be in
// registered memory and may change as soon as the call returns.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class T, class Timeout = Forever>
GDAKI_INLINE Status put_inline(QueuePair& qp, RemoteAddress to, const T& value, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue))
    return mapped::combine_statuses<CallScope>(qp, mapped::put_inline(qp, to, value));
  return detail::post<CallScope>(queue, /*slots_per_thread=*/1, timeout,
                                 [&](Ticket ticket) { low::fill_put_inline(qp, ticket, to, value); });
}

// Adds to an aligned 8-byte word at the peer, after all earlier puts on this queue have landed. The peer
// waits for the word with wait().
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status signal(QueuePair& qp, RemoteAddress word, std::uint64_t add = 1, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue)) return mapped::combine_statuses<CallScope>(qp, mapped::signal(qp, word, add));
  return detail::post<CallScope>(queue, /*slots_per_thread=*/1, timeout, [&](Ticket ticket) {
    low::fill_fetch_add(qp, ticket, word, add, qp.scratch);
  });
}

// Does a put() and then a signal(), with one doorbell.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status put_signal(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                               RemoteAddress word, std::uint64_t add = 1, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue)) {
    mapped::put(qp, to, pointer(from), bytes);  // If the put fails the queue, the signal returns that error.
    return mapped::combine_statuses<CallScope>(qp, mapped::signal(qp, word, add));
  }
  const auto fill = [&](Ticket ticket, std::uint64_t offset, std::uint32_t chunk_bytes, bool is_last) {
    low::fill_put(qp, ticket, to + offset, from + offset, chunk_bytes);
    if (is_last) low::fill_fetch_add(qp, ticket + 1, word, add, qp.scratch);
  };
  return detail::post_transfer<CallScope>(queue, bytes, /*trailing_slots=*/1, timeout, fill);
}

// Reads `bytes` bytes from the peer. The destination may be read after a flush().
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status get(QueuePair& qp, LocalAddress to, RemoteAddress from, std::uint64_t bytes,
                        Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue))
    return mapped::combine_statuses<CallScope>(qp, mapped::get(qp, pointer(to), from, bytes));
  const bool needs_dump = (queue.flags & kNeedsDumpAfterRead) != 0;
  const auto fill = [&](Ticket ticket, std::uint64_t offset, std::uint32_t chunk_bytes, bool is_last) {
    low::fill_get(qp, ticket, to + offset, from + offset, chunk_bytes);
    if (is_last && needs_dump) {
      const LocalAddress last_byte = chunk_bytes > 0 ? to + (offset + chunk_bytes - 1) : qp.scratch;
      low::fill_dump(qp, ticket + 1, last_byte);
    }
  };
  return detail::post_transfer<CallScope>(queue, bytes, /*trailing_slots=*/needs_dump ? 1 : 0, timeout, fill);
}

// Atomically adds to an aligned std::uint32_t or std::uint64_t at the peer. After a flush(),
// fetched<T>(result) returns the word's previous value.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class T, class Timeout = Forever>
GDAKI_INLINE Status fetch_add(QueuePair& qp, RemoteAddress word, T add, LocalAddress result,
                              Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue)) {
    const auto operation = [&](T* target) { return detail::system_fetch_add(target, add); };
    return mapped::combine_statuses<CallScope>(qp, mapped::atomic<T>(qp, word, result, operation));
  }
  return detail::post_atomic<CallScope>(
      queue, result, timeout, [&](Ticket ticket) { low::fill_fetch_add(qp, ticket, word, add, result); });
}

// Atomically replaces an aligned std::uint32_t or std::uint64_t at the peer with `desired`, if it equals
// `expected`. After a flush(), fetched<T>(result) returns the word's previous value.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class T, class Timeout = Forever>
GDAKI_INLINE Status compare_swap(QueuePair& qp, RemoteAddress word, T expected, T desired,
                                 LocalAddress result, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (mapped::is_mapped(queue)) {
    const auto operation = [&](T* target) { return detail::system_compare_swap(target, expected, desired); };
    return mapped::combine_statuses<CallScope>(qp, mapped::atomic<T>(qp, word, result, operation));
  }
  return detail::post_atomic<CallScope>(queue, result, timeout, [&](Ticket ticket) {
    low::fill_compare_swap(qp, ticket, word, expected, desired, result);
  });
}

// Returns the result of a completed fetch_add() or compare_swap(). Do not read `result` directly: the NIC
// stores an 8-byte result in the host's byte order, but a 4-byte result big-endian.
template <class T>
GDAKI_INLINE T fetched(LocalAddress result) {
  static_assert(detail::kIsAtomicOperand<T>);
  if constexpr (sizeof(T) == 4) {
    return native({*pointer<T>(result)});
  } else {
    return *pointer<T>(result);
  }
}

// Adds to a local, aligned 8-byte counter once all earlier operations on this queue have completed. Any
// thread can then wait() on the counter to learn that their sources may change. The NIC does the addition, so
// no thread has to poll meanwhile. Returns kUnavailable unless the queue has QueueOptions::counters.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status count(QueuePair& qp, LocalAddress counter, std::uint64_t add = 1, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  detail::ThreadGroup<CallScope>::sync();  // Orders the earlier operations of all threads before this one.
  if (mapped::is_mapped(queue)) {
    mapped::SharedPlatform::system_fence();  // Orders the earlier copies before the addition.
    detail::system_fetch_add(pointer<std::uint64_t>(counter), add);
    return mapped::combine_statuses<CallScope>(qp, mapped::error_of(qp));
  }
  if (qp.companion == nullptr) return Status::kUnavailable;
  const auto companion = detail::send_queue_of<Mode>(*qp.companion);
  const Ticket end = queue.ready();
  return detail::post<CallScope>(companion, /*slots_per_thread=*/2, timeout, [&](Ticket ticket) {
    if (end > 0) {
      detail::fill_wait(companion, ticket, qp, end - 1);
    } else {
      // There is nothing to wait for, so an empty write fills the slot.
      low::fill_put(companion, ticket, /*to=*/{}, /*from=*/{}, /*bytes=*/0);
    }
    // The companion, which is the queue's second QP, is connected to itself, so its "remote" atomic acts on
    // local memory. On mlx5 a region's lkey is also its rkey.
    const RemoteAddress counter_as_remote{counter.address, counter.key};
    low::fill_fetch_add(companion, ticket + 1, counter_as_remote, add, companion.qp().scratch);
  });
}

// Does one put() for the whole scope. All threads pass the same arguments, and the put carries what any of
// them wrote to the source. On a NIC one thread posts the put. On a mapped transport the threads share the
// copy.
template <Scope CallScope, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status put_jointly(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                                Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  if (!mapped::is_mapped(qp)) {
    return detail::run_in_first_thread<CallScope>(
        [&] { return put<Scope::kThread, Mode>(qp, to, from, bytes, timeout); });
  }
  detail::ThreadGroup<CallScope>::sync();  // Orders all threads' writes to the source before the copy.
  return mapped::combine_statuses<CallScope>(qp, mapped::put<CallScope>(qp, to, pointer(from), bytes));
}

// Does one get() for the whole scope. All threads pass the same arguments, as for put_jointly().
template <Scope CallScope, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status get_jointly(QueuePair& qp, LocalAddress to, RemoteAddress from, std::uint64_t bytes,
                                Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  if (!mapped::is_mapped(qp)) {
    return detail::run_in_first_thread<CallScope>(
        [&] { return get<Scope::kThread, Mode>(qp, to, from, bytes, timeout); });
  }
  detail::ThreadGroup<CallScope>::sync();  // Orders all threads' uses of the destination before the copy.
  return mapped::combine_statuses<CallScope>(qp, mapped::get<CallScope>(qp, pointer(to), from, bytes));
}

}  // namespace gdaki
