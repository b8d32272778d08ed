// The memory operations, barriers and clock that the datapath uses on host threads. gpu_platform.hpp provides
// the same interface for kernels. The comments here define that interface: the datapath relies on no ordering
// that they do not promise.
#pragma once

#include <sched.h>

#include <cstdint>
#include <cstring>
#include <ctime>

#include "device/queue_pair.hpp"

namespace gdaki::detail {

// The accesses to a queue that the threads named by `Mode` share.
template <Sharing Mode>
struct Platform {
  // Whether other threads may use the queue at the same time.
  static constexpr bool kShared = Mode != Sharing::kExclusive;
  // Whether each send queue has its own CQ. On a platform where send queues share a CQ, the code that polls
  // that CQ must update each queue's `completed` and `error`.
  static constexpr bool kOwnSendCq = true;

  // The next six functions access words that only the queue's own threads use. Each access is atomic, and
  // only release() promises an order.
  template <class T>
  GDAKI_INLINE static T load(const T* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  // A store that is ordered after all earlier accesses of this thread.
  GDAKI_INLINE static void release(std::uint32_t* word, std::uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
  }
  // Returns the word's previous value.
  template <class T>
  GDAKI_INLINE static T compare_swap(T* word, T expected, T desired) {
    __atomic_compare_exchange_n(word, &expected, desired, /*weak=*/false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return expected;
  }
  // Sets the word to `value` unless the word is already larger.
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    std::uint64_t current = load(word);
    while (current < value) current = compare_swap(word, current, value);
  }

  // Loads a word that the NIC or a peer writes, with no ordering.
  GDAKI_INLINE static std::uint32_t peek(const std::uint32_t* word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
  }
  // Loads a word that the NIC or a peer writes. Later loads see the data that was written before the word.
  template <class T>
  GDAKI_INLINE static T acquire(const T* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }

  // Orders this thread's earlier accesses before its later ones, as the NIC or a peer observes them. On the
  // host this is always a full fence, because a doorbell page may be mapped write-combining.
  GDAKI_INLINE static void fence(bool /*system_scope*/) { system_fence(); }
  GDAKI_INLINE static void system_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

  // Stores a word that the NIC or a peer reads, with no ordering.
  GDAKI_INLINE static void publish(std::uint32_t* word, std::uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
  }
  // Rings a doorbell with one 8-byte store. The value has the form of a control segment's first two words.
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, BigEndian32 first, BigEndian32 second) {
    __atomic_store_n(doorbell, std::uint64_t{second.bits} << 32 | first.bits, __ATOMIC_RELAXED);
    system_fence();  // Flushes the write-combining buffer, so that this doorbell precedes any later one.
  }
  // Rings a doorbell by copying a 64-byte WQE to the BlueFlame register.
  GDAKI_INLINE static void blueflame(std::uint64_t* doorbell, const WqeSegment* wqe) {
    for (std::size_t offset = 0; offset < kSegmentsPerSendSlot * sizeof *wqe; offset += sizeof *doorbell) {
      std::uint64_t word = 0;
      std::memcpy(&word, reinterpret_cast<const char*>(wqe) + offset, sizeof word);
      __atomic_store_n(doorbell++, word, __ATOMIC_RELAXED);
    }
    system_fence();  // Flushes the write-combining buffer, so that this WQE precedes any later doorbell.
  }
};

// Atomics on the memory of a mapped peer, with no ordering. Both return the word's previous value.
template <class T>
GDAKI_INLINE T system_fetch_add(T* word, T value) {
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}
template <class T>
GDAKI_INLINE T system_compare_swap(T* word, T expected, T desired) {
  __atomic_compare_exchange_n(word, &expected, desired, /*weak=*/false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

// The threads that make a call together, like a CUDA cooperative group. On the host that is always one
// thread.
template <Scope>
struct ThreadGroup {
  GDAKI_INLINE static std::uint32_t size() { return 1; }
  GDAKI_INLINE static std::uint32_t rank() { return 0; }
  // A barrier. Afterwards each thread sees what the others wrote before it.
  GDAKI_INLINE static void sync() {}
  // A barrier that also returns whether `predicate` is true in any thread.
  GDAKI_INLINE static bool any(bool predicate) { return predicate; }
  // A barrier that also returns the `value` of the thread with rank 0.
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) { return value; }
};

// Pauses between two polls of memory.
GDAKI_INLINE void idle() { sched_yield(); }
// Pauses between two polls of memory, in a wait that has a deadline and has already polled `attempts` times.
GDAKI_INLINE void back_off(std::uint32_t /*attempts*/) { idle(); }

inline constexpr std::uint64_t kNsPerSecond = 1'000'000'000;

GDAKI_INLINE std::uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * kNsPerSecond + static_cast<std::uint64_t>(now.tv_nsec);
}

// Sleeps for up to `duration_ns`. The call may return early.
GDAKI_INLINE void sleep_ns(std::uint64_t duration_ns) {
  const timespec duration{static_cast<time_t>(duration_ns / kNsPerSecond),
                          static_cast<long>(duration_ns % kNsPerSecond)};
  nanosleep(&duration, nullptr);
}

}  // namespace gdaki::detail
