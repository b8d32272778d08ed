// What the datapath needs of a machine, for host threads. gpu_platform.hpp has the same for kernels.
#pragma once

#include <sched.h>

#include <cstdint>
#include <ctime>

#include "device/types.hpp"

namespace gdaki {

struct NativePlatform {
  GDAKI_INLINE static BigEndian32 big_endian(std::uint32_t value) { return {swap_bytes(value)}; }

  // Words that the threads of a QP share.
  GDAKI_INLINE static std::uint64_t load(const std::uint64_t* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
  }
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    std::uint64_t seen = load(word);
    while (seen < value &&
           !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
  }

  // Words that the NIC writes.
  GDAKI_INLINE static std::uint32_t poll(const std::uint32_t* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
  GDAKI_INLINE static std::uint64_t poll(const std::uint64_t* word) { return load(word); }

  // A full fence, because the doorbell page may be mapped write-combining.
  GDAKI_INLINE static void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
  GDAKI_INLINE static void write_record(std::uint32_t* record, BigEndian32 value) {
    __atomic_store_n(record, value.bits, __ATOMIC_RELAXED);
  }
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, std::uint64_t control) {
    __atomic_store_n(doorbell, control, __ATOMIC_RELAXED);
    fence();
  }

  GDAKI_INLINE static void idle() { sched_yield(); }
  GDAKI_INLINE static std::uint64_t now_ns() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<std::uint64_t>(time.tv_nsec);
  }
  // It may return early.
  GDAKI_INLINE static void sleep_ns(std::uint64_t time) {
    const timespec span{static_cast<time_t>(time / 1'000'000'000), static_cast<long>(time % 1'000'000'000)};
    nanosleep(&span, nullptr);
  }
};

}  // namespace gdaki
