// What the datapath needs of a machine, for kernels on sm_70 or later. host_platform.hpp explains each
// function.
#pragma once

#include <cstdint>

#include "device/types.hpp"

namespace gdaki {

struct NativePlatform {
  GDAKI_INLINE static BigEndian32 big_endian(std::uint32_t value) {
    asm("prmt.b32 %0, %0, 0, 0x0123;" : "+r"(value));
    return {value};
  }

  GDAKI_INLINE static std::uint64_t load(const std::uint64_t* word) {
    std::uint64_t value = 0;
    asm volatile("ld.acquire.gpu.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    asm volatile("st.release.gpu.b64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    asm volatile("atom.relaxed.gpu.add.u64 %0, [%1], %0;" : "+l"(value) : "l"(word) : "memory");
    return value;
  }
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    asm volatile("red.release.gpu.max.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  }

  GDAKI_INLINE static std::uint32_t poll(const std::uint32_t* word) {
    std::uint32_t value = 0;
    asm volatile("ld.acquire.sys.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }
  GDAKI_INLINE static std::uint64_t poll(const std::uint64_t* word) {
    std::uint64_t value = 0;
    asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }

  // The NIC reads GPU memory through the L2 cache, which is where a fence of this scope puts earlier stores.
  GDAKI_INLINE static void fence() { asm volatile("fence.acq_rel.gpu;" : : : "memory"); }
  GDAKI_INLINE static void write_record(std::uint32_t* record, BigEndian32 value) {
    asm volatile("st.relaxed.sys.b32 [%0], %1;" : : "l"(record), "r"(value.bits) : "memory");
  }
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, std::uint64_t control) {
    asm volatile("st.mmio.relaxed.sys.b64 [%0], %1;" : : "l"(doorbell), "l"(control) : "memory");
  }

  GDAKI_INLINE static void idle() {}
  GDAKI_INLINE static std::uint64_t now_ns() {
    std::uint64_t time = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }
  GDAKI_INLINE static void sleep_ns(std::uint64_t time) {
    constexpr std::uint64_t kLongest = 1'000'000;
    asm volatile("nanosleep.u32 %0;" : : "r"(static_cast<std::uint32_t>(time < kLongest ? time : kLongest)));
  }
};

}  // namespace gdaki
