// What the datapath needs of a machine, for kernels on sm_70 or later. host_platform.hpp explains each
// function.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"

// NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
// One instruction, at the scope of the queue's users.
#define GDAKI_AT_SCOPE(before, after, ...)                           \
  if constexpr (Users != Sharing::kGpu)                              \
    asm volatile(before ".cta.global" after __VA_ARGS__ : "memory"); \
  else                                                               \
    asm volatile(before ".gpu.global" after __VA_ARGS__ : "memory")
// NOLINTEND(bugprone-branch-clone)

namespace gdaki::detail {

// Queues are never in shared or local memory, and saying so spares an access the test for that.
GDAKI_INLINE std::uint64_t global(const void* pointer) { return __cvta_generic_to_global(pointer); }

template <Sharing Users>
struct Platform {
  static constexpr bool kShared = Users != Sharing::kExclusive;
  static constexpr bool kOwnSendCq = true;

  GDAKI_INLINE static std::uint64_t load(const std::uint64_t* word) {
    std::uint64_t value = 0;
    GDAKI_AT_SCOPE("ld.relaxed", ".b64 %0, [%1];", : "=l"(value) : "l"(global(word)));
    return value;
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    GDAKI_AT_SCOPE("st.relaxed", ".b64 [%0], %1;", : : "l"(global(word)), "l"(value));
  }
  GDAKI_INLINE static std::uint32_t load(const std::uint32_t* word) {
    std::uint32_t value = 0;
    GDAKI_AT_SCOPE("ld.relaxed", ".b32 %0, [%1];", : "=r"(value) : "l"(global(word)));
    return value;
  }
  GDAKI_INLINE static void release(std::uint32_t* word, std::uint32_t value) {
    if constexpr (kShared) {
      GDAKI_AT_SCOPE("st.release", ".b32 [%0], %1;", : : "l"(global(word)), "r"(value));
    } else {
      *word = value;
    }
  }
  GDAKI_INLINE static std::uint32_t compare_swap(std::uint32_t* word, std::uint32_t expected,
                                                 std::uint32_t desired) {
    std::uint32_t seen = 0;
    GDAKI_AT_SCOPE("atom.relaxed", ".cas.b32 %0, [%1], %2, %3;",
                   : "=r"(seen)
                   : "l"(global(word)), "r"(expected), "r"(desired));
    return seen;
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    std::uint64_t seen = 0;
    GDAKI_AT_SCOPE("atom.relaxed", ".add.u64 %0, [%1], %2;", : "=l"(seen) : "l"(global(word)), "l"(value));
    return seen;
  }
  GDAKI_INLINE static std::uint64_t compare_swap(std::uint64_t* word, std::uint64_t expected,
                                                 std::uint64_t desired) {
    std::uint64_t seen = 0;
    GDAKI_AT_SCOPE("atom.relaxed", ".cas.b64 %0, [%1], %2, %3;",
                   : "=l"(seen)
                   : "l"(global(word)), "l"(expected), "l"(desired));
    return seen;
  }
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    GDAKI_AT_SCOPE("red.relaxed", ".max.u64 [%0], %1;", : : "l"(global(word)), "l"(value));
  }

  GDAKI_INLINE static std::uint32_t peek(const std::uint32_t* word) {
    std::uint32_t value = 0;
    asm volatile("ld.relaxed.sys.global.b32 %0, [%1];" : "=r"(value) : "l"(global(word)) : "memory");
    return value;
  }
  GDAKI_INLINE static std::uint32_t acquire(const std::uint32_t* word) {
    std::uint32_t value = 0;
    asm volatile("ld.acquire.sys.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }
  GDAKI_INLINE static std::uint64_t acquire(const std::uint64_t* word) {
    std::uint64_t value = 0;
    asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }

  // The NIC reads GPU memory through the L2 cache, which is where a fence of GPU scope puts earlier stores.
  GDAKI_INLINE static void fence(bool system) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p fence.acq_rel.sys; @!p fence.acq_rel.gpu; }"
                 :
                 : "r"(system ? 1U : 0U)
                 : "memory");
  }
  GDAKI_INLINE static void publish(std::uint32_t* word, std::uint32_t value) {
    asm volatile("st.relaxed.sys.global.b32 [%0], %1;" : : "l"(global(word)), "r"(value) : "memory");
  }
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, BigEndian32 first, BigEndian32 second) {
    asm volatile("{ .reg .b64 both; mov.b64 both, {%1, %2}; st.mmio.relaxed.sys.global.b64 [%0], both; }"
                 :
                 : "l"(global(doorbell)), "r"(first.bits), "r"(second.bits)
                 : "memory");
  }
  GDAKI_INLINE static void blueflame(std::uint64_t* doorbell, const WqeSegment* wqe) {
    GDAKI_ROLLED
    for (std::uint32_t index = 0; index < kSendSegments; ++index, doorbell += 2) {
      const WqeSegment part = wqe[index];
      asm volatile("st.relaxed.sys.global.v4.b32 [%0], {%1, %2, %3, %4};"
                   :
                   : "l"(global(doorbell)), "r"(part.first.bits), "r"(part.second.bits), "r"(part.third.bits),
                     "r"(part.fourth.bits)
                   : "memory");
    }
  }
};

#undef GDAKI_AT_SCOPE

GDAKI_INLINE std::uint32_t system_fetch_add(std::uint32_t* word, std::uint32_t value) {
  asm volatile("atom.relaxed.sys.add.u32 %0, [%1], %0;" : "+r"(value) : "l"(word) : "memory");
  return value;
}
GDAKI_INLINE std::uint64_t system_fetch_add(std::uint64_t* word, std::uint64_t value) {
  asm volatile("atom.relaxed.sys.add.u64 %0, [%1], %0;" : "+l"(value) : "l"(word) : "memory");
  return value;
}
GDAKI_INLINE std::uint32_t system_compare_swap(std::uint32_t* word, std::uint32_t expected,
                                               std::uint32_t desired) {
  asm volatile("atom.relaxed.sys.cas.b32 %0, [%1], %0, %2;"
               : "+r"(expected)
               : "l"(word), "r"(desired)
               : "memory");
  return expected;
}
GDAKI_INLINE std::uint64_t system_compare_swap(std::uint64_t* word, std::uint64_t expected,
                                               std::uint64_t desired) {
  asm volatile("atom.relaxed.sys.cas.b64 %0, [%1], %0, %2;"
               : "+l"(expected)
               : "l"(word), "l"(desired)
               : "memory");
  return expected;
}

template <Scope>
struct Threads {
  GDAKI_INLINE static std::uint32_t size() { return 1; }
  GDAKI_INLINE static std::uint32_t rank() { return 0; }
  GDAKI_INLINE static void meet() {}
  GDAKI_INLINE static bool any(bool vote) { return vote; }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) { return value; }
};

template <>
struct Threads<Scope::kBlock> {
  GDAKI_INLINE static std::uint32_t size() { return blockDim.x * blockDim.y * blockDim.z; }
  GDAKI_INLINE static std::uint32_t rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  GDAKI_INLINE static void meet() { __syncthreads(); }
  GDAKI_INLINE static bool any(bool vote) { return __syncthreads_or(vote ? 1 : 0) != 0; }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) {
    __shared__ std::uint64_t word;
    if (rank() == 0) word = value;
    meet();
    value = word;
    meet();
    return value;
  }
};

// A block's last warp may be short.
template <>
struct Threads<Scope::kWarp> {
  GDAKI_INLINE static std::uint32_t size() {
    const std::uint32_t left = Threads<Scope::kBlock>::size() - (Threads<Scope::kBlock>::rank() & ~31U);
    return left < 32 ? left : 32;
  }
  GDAKI_INLINE static std::uint32_t rank() { return Threads<Scope::kBlock>::rank() & 31; }
  GDAKI_INLINE static std::uint32_t lanes() { return UINT32_MAX >> (32 - size()); }
  GDAKI_INLINE static void meet() { __syncwarp(lanes()); }
  GDAKI_INLINE static bool any(bool vote) {
    meet();
    return __any_sync(lanes(), vote ? 1 : 0) != 0;
  }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) {
    meet();
    return __shfl_sync(lanes(), value, 0);
  }
};

GDAKI_INLINE std::uint64_t now_ns() {
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

GDAKI_INLINE void sleep_ns(std::uint64_t time) {
  constexpr std::uint64_t kLongest = 1'000'000;
  asm volatile("nanosleep.u32 %0;" : : "r"(static_cast<std::uint32_t>(time < kLongest ? time : kLongest)));
}

GDAKI_INLINE void idle() {}
// A wait of t thus ends at most about sqrt(16 ns * t) late: 130 ns after 1 us, and 4 us after 1 ms.
GDAKI_INLINE void back_off(std::uint32_t turns) { sleep_ns(std::uint64_t{8} * turns); }

}  // namespace gdaki::detail
