// What the datapath needs of a machine, for host threads. gpu_platform.hpp has the same for kernels.
#pragma once

#include <sched.h>

#include <cstdint>
#include <cstring>
#include <ctime>

#include "device/queue_pair.hpp"

namespace gdaki::detail {

// The datapath counts on no ordering but what a comment here promises.
template <Sharing Users>
struct Platform {
  static constexpr bool kShared = Users != Sharing::kExclusive;
  // If not, whoever polls the common CQ keeps each queue's `completed` and `error`.
  static constexpr bool kOwnSendCq = true;

  // Words that the threads of a queue share.
  template <class T>
  GDAKI_INLINE static T load(const T* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  // A store, after all that this thread has done.
  GDAKI_INLINE static void release(std::uint32_t* word, std::uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
  }
  template <class T>
  GDAKI_INLINE static T compare_swap(T* word, T expected, T desired) {
    __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return expected;
  }
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    for (std::uint64_t seen = load(word); seen < value;) seen = compare_swap(word, seen, value);
  }

  // Words that the NIC or a peer writes. What was written before the word may be read after `acquire`.
  GDAKI_INLINE static std::uint32_t peek(const std::uint32_t* word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
  }
  template <class T>
  GDAKI_INLINE static T acquire(const T* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }

  // Words that the NIC or a peer reads. A fence is a full one, because a doorbell page may be
  // write-combining.
  GDAKI_INLINE static void fence(bool /*system*/) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
  GDAKI_INLINE static void publish(std::uint32_t* word, std::uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
  }
  // A doorbell is the first half of a control segment.
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, BigEndian32 first, BigEndian32 second) {
    __atomic_store_n(doorbell, std::uint64_t{second.bits} << 32 | first.bits, __ATOMIC_RELAXED);
    fence(true);
  }
  GDAKI_INLINE static void blueflame(std::uint64_t* doorbell, const WqeSegment* wqe) {
    for (std::size_t at = 0; at < kSendSegments * sizeof *wqe; at += sizeof *doorbell) {
      std::uint64_t word = 0;
      std::memcpy(&word, reinterpret_cast<const char*>(wqe) + at, sizeof word);
      __atomic_store_n(doorbell++, word, __ATOMIC_RELAXED);
    }
    fence(true);
  }
};

// Atomics on a mapped peer's memory.
template <class T>
GDAKI_INLINE T system_fetch_add(T* word, T value) {
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}
template <class T>
GDAKI_INLINE T system_compare_swap(T* word, T expected, T desired) {
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

// The threads that make a call together.
template <Scope>
struct Threads {
  GDAKI_INLINE static std::uint32_t size() { return 1; }
  GDAKI_INLINE static std::uint32_t rank() { return 0; }
  // A barrier, after which each sees what the others wrote.
  GDAKI_INLINE static void meet() {}
  // The same, and whether any of them says yes.
  GDAKI_INLINE static bool any(bool vote) { return vote; }
  // The same, and all get the value of rank 0.
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) { return value; }
};

// Between two looks at memory that has not changed.
GDAKI_INLINE void idle() { sched_yield(); }
// The same, in a wait that has a deadline and has looked `turns` times.
GDAKI_INLINE void back_off(std::uint32_t /*turns*/) { idle(); }

GDAKI_INLINE std::uint64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<std::uint64_t>(time.tv_nsec);
}

// It may return early.
GDAKI_INLINE void sleep_ns(std::uint64_t time) {
  const timespec span{static_cast<time_t>(time / 1'000'000'000), static_cast<long>(time % 1'000'000'000)};
  nanosleep(&span, nullptr);
}

}  // namespace gdaki::detail
