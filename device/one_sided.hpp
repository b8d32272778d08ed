// Operations on a peer's memory. Each only starts the work, waiting for nothing but room in the queue.
//
// With a scope wider than a thread, all its threads call together, each with arguments of its own. They share
// one reservation and one doorbell, and get one status.
#pragma once

#include <cstdint>

#include "device/detail/mapped.hpp"
#include "device/detail/post.hpp"

// The leading template parameters of every operation.
#define GDAKI_COOPERATION Scope Callers = Scope::kThread, Sharing Users = Sharing::kGpu

namespace gdaki {

// `from` must not change until a flush or a counter says so.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status put(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                        Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) return mapped::together<Callers>(qp, mapped::put(qp, to, pointer(from), bytes));
  return detail::post_transfer<Callers>(
      queue, bytes, 0, limit, [&](Ticket ticket, std::uint64_t offset, std::uint32_t size, bool /*last*/) {
        low::fill_put(qp, ticket, to + offset, from + offset, size);
      });
}

// A value of up to 28 bytes, which travels inside the WQE and needs no registered source.
template <GDAKI_COOPERATION, class T, class Limit = Forever>
GDAKI_INLINE Status put_inline(QueuePair& qp, RemoteAddress to, const T& value, Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) return mapped::together<Callers>(qp, mapped::put_value(qp, to, value));
  return detail::post<Callers>(queue, 1, limit,
                               [&](Ticket ticket) { low::fill_put_inline(qp, ticket, to, value); });
}

// Adds to an aligned 8-byte word at the peer, after all earlier puts on this queue have landed.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status signal(QueuePair& qp, RemoteAddress word, std::uint64_t add = 1, Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) return mapped::together<Callers>(qp, mapped::signal(qp, word, add));
  return detail::post<Callers>(
      queue, 1, limit, [&](Ticket ticket) { low::fill_fetch_add(qp, ticket, word, add, qp.scratch); });
}

// A put and a signal, under one doorbell.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status put_signal(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                               RemoteAddress word, std::uint64_t add = 1, Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) {
    mapped::put(qp, to, pointer(from), bytes);  // if it fails, so does the signal
    return mapped::together<Callers>(qp, mapped::signal(qp, word, add));
  }
  return detail::post_transfer<Callers>(
      queue, bytes, 1, limit, [&](Ticket ticket, std::uint64_t offset, std::uint32_t size, bool last) {
        low::fill_put(qp, ticket, to + offset, from + offset, size);
        if (last) low::fill_fetch_add(qp, ticket + 1, word, add, qp.scratch);
      });
}

// `to` may be read after a flush.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status get(QueuePair& qp, LocalAddress to, RemoteAddress from, std::uint64_t bytes,
                        Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) return mapped::together<Callers>(qp, mapped::get(qp, pointer(to), from, bytes));
  const bool dumps = (queue.traits & kFlushesGets) != 0;
  return detail::post_transfer<Callers>(
      queue, bytes, dumps ? 1 : 0, limit,
      [&](Ticket ticket, std::uint64_t offset, std::uint32_t size, bool last) {
        low::fill_get(qp, ticket, to + offset, from + offset, size);
        if (last && dumps) low::fill_dump(qp, ticket + 1, size > 0 ? to + (offset + size - 1) : qp.scratch);
      });
}

namespace detail {

template <Scope Callers, Sharing Users, class Limit, class Fill>
GDAKI_INLINE Status post_atomic(const Queue<Users>& queue, LocalAddress result, Limit limit, Fill fill) {
  const bool dumps = (queue.traits & kFlushesGets) != 0;
  return post<Callers>(queue, dumps ? 2 : 1, limit, [&](Ticket ticket) {
    fill(ticket);
    if (dumps) low::fill_dump(queue, ticket + 1, result);
  });
}

}  // namespace detail

// Atomics on an aligned word of 4 or 8 bytes. After a flush, `fetched` reads its old value from `result`.
template <GDAKI_COOPERATION, class T, class Limit = Forever>
GDAKI_INLINE Status fetch_add(QueuePair& qp, RemoteAddress word, T add, LocalAddress result,
                              Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) {
    return mapped::together<Callers>(qp, mapped::atomic<T>(qp, word, result, [&](T* place) {
                                       return detail::system_fetch_add(place, add);
                                     }));
  }
  return detail::post_atomic<Callers>(
      queue, result, limit, [&](Ticket ticket) { low::fill_fetch_add(qp, ticket, word, add, result); });
}

template <GDAKI_COOPERATION, class T, class Limit = Forever>
GDAKI_INLINE Status compare_swap(QueuePair& qp, RemoteAddress word, T expected, T desired,
                                 LocalAddress result, Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  if (mapped::serves(queue)) {
    return mapped::together<Callers>(qp, mapped::atomic<T>(qp, word, result, [&](T* place) {
                                       return detail::system_compare_swap(place, expected, desired);
                                     }));
  }
  return detail::post_atomic<Callers>(queue, result, limit, [&](Ticket ticket) {
    low::fill_compare_swap(qp, ticket, word, expected, desired, result);
  });
}

// The NIC stores a result of 8 bytes in the host's order, but one of 4 big-endian.
template <class T>
GDAKI_INLINE T fetched(LocalAddress result) {
  static_assert(detail::kIsAtomicOperand<T>);
  if constexpr (sizeof(T) == 4) {
    return native({*pointer<T>(result)});
  } else {
    return *pointer<T>(result);
  }
}

// Adds to a local, aligned 8-byte word once all that came before on this queue has completed, so that any
// thread can learn with `wait` that its sources are free. No thread need poll meanwhile.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status count(QueuePair& qp, LocalAddress counter, std::uint64_t add = 1, Limit limit = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::open<Users>(qp);
  detail::Threads<Callers>::meet();
  if (mapped::serves(queue)) {
    mapped::Any::fence(true);
    detail::system_fetch_add(pointer<std::uint64_t>(counter), add);
    return mapped::together<Callers>(qp, mapped::status_of(qp));
  }
  if (qp.companion == nullptr) return Status::kUnavailable;
  const auto companion = detail::open<Users>(*qp.companion);
  const Ticket end = queue.ready();
  return detail::post<Callers>(companion, 2, limit, [&](Ticket ticket) {
    if (end > 0) {
      detail::fill_wait(companion, ticket, qp, end - 1);
    } else {
      low::fill_put(companion, ticket, {}, {}, 0);
    }
    // An mlx5 key is one number for both sides.
    low::fill_fetch_add(companion, ticket + 1, {counter.address, counter.key}, add, companion.qp().scratch);
  });
}

// One transfer, for which all threads of the scope pass the same arguments. It covers what any of them wrote.
// One thread posts it to a NIC; to a mapped peer, they share the copying.
template <Scope Callers, Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status put_jointly(QueuePair& qp, RemoteAddress to, LocalAddress from, std::uint64_t bytes,
                                Limit limit = {}) {
  namespace mapped = detail::mapped;
  if (!mapped::serves(qp))
    return detail::as_one<Callers>([&] { return put<Scope::kThread, Users>(qp, to, from, bytes, limit); });
  detail::Threads<Callers>::meet();
  return mapped::together<Callers>(qp, mapped::put<Callers>(qp, to, pointer(from), bytes));
}

template <Scope Callers, Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Status get_jointly(QueuePair& qp, LocalAddress to, RemoteAddress from, std::uint64_t bytes,
                                Limit limit = {}) {
  namespace mapped = detail::mapped;
  if (!mapped::serves(qp))
    return detail::as_one<Callers>([&] { return get<Scope::kThread, Users>(qp, to, from, bytes, limit); });
  detail::Threads<Callers>::meet();
  return mapped::together<Callers>(qp, mapped::get<Callers>(qp, pointer(to), from, bytes));
}

}  // namespace gdaki
