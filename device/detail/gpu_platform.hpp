// The memory operations, barriers and clock that the datapath uses in kernels, for sm_70 or later.
// host_platform.hpp provides the same interface for host threads, and documents what each function promises.
#pragma once

#include <cstdint>

#include "device/queue_pair.hpp"

// NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
// Emits one PTX instruction, with the narrowest scope (.cta or .gpu) that includes all users of the queue.
#define GDAKI_SCOPED_ASM(opcode, operands, ...)                         \
  if constexpr (Mode != Sharing::kGpu)                                  \
    asm volatile(opcode ".cta.global" operands __VA_ARGS__ : "memory"); \
  else                                                                  \
    asm volatile(opcode ".gpu.global" operands __VA_ARGS__ : "memory")
// NOLINTEND(bugprone-branch-clone)

namespace gdaki::detail {

// Queues are never in shared or local memory. A global address saves each access the test for those spaces.
GDAKI_INLINE std::uint64_t to_global(const void* pointer) { return __cvta_generic_to_global(pointer); }

template <Sharing Mode>
struct Platform {
  static constexpr bool kShared = Mode != Sharing::kExclusive;
  static constexpr bool kOwnSendCq = true;

  GDAKI_INLINE static std::uint64_t load(const std::uint64_t* word) {
    std::uint64_t value = 0;
    GDAKI_SCOPED_ASM("ld.relaxed", ".b64 %0, [%1];", : "=l"(value) : "l"(to_global(word)));
    return value;
  }
  GDAKI_INLINE static void store(std::uint64_t* word, std::uint64_t value) {
    GDAKI_SCOPED_ASM("st.relaxed", ".b64 [%0], %1;", : : "l"(to_global(word)), "l"(value));
  }
  GDAKI_INLINE static std::uint32_t load(const std::uint32_t* word) {
    std::uint32_t value = 0;
    GDAKI_SCOPED_ASM("ld.relaxed", ".b32 %0, [%1];", : "=r"(value) : "l"(to_global(word)));
    return value;
  }
  GDAKI_INLINE static void release(std::uint32_t* word, std::uint32_t value) {
    if constexpr (kShared) {
      GDAKI_SCOPED_ASM("st.release", ".b32 [%0], %1;", : : "l"(to_global(word)), "r"(value));
    } else {
      *word = value;
    }
  }
  GDAKI_INLINE static std::uint32_t compare_swap(std::uint32_t* word, std::uint32_t expected,
                                                 std::uint32_t desired) {
    std::uint32_t previous = 0;
    GDAKI_SCOPED_ASM("atom.relaxed", ".cas.b32 %0, [%1], %2, %3;",
                     : "=r"(previous)
                     : "l"(to_global(word)), "r"(expected), "r"(desired));
    return previous;
  }
  GDAKI_INLINE static std::uint64_t fetch_add(std::uint64_t* word, std::uint64_t value) {
    std::uint64_t previous = 0;
    GDAKI_SCOPED_ASM("atom.relaxed", ".add.u64 %0, [%1], %2;",
                     : "=l"(previous)
                     : "l"(to_global(word)), "l"(value));
    return previous;
  }
  GDAKI_INLINE static std::uint64_t compare_swap(std::uint64_t* word, std::uint64_t expected,
                                                 std::uint64_t desired) {
    std::uint64_t previous = 0;
    GDAKI_SCOPED_ASM("atom.relaxed", ".cas.b64 %0, [%1], %2, %3;",
                     : "=l"(previous)
                     : "l"(to_global(word)), "l"(expected), "l"(desired));
    return previous;
  }
  GDAKI_INLINE static void raise(std::uint64_t* word, std::uint64_t value) {
    GDAKI_SCOPED_ASM("red.relaxed", ".max.u64 [%0], %1;", : : "l"(to_global(word)), "l"(value));
  }

  GDAKI_INLINE static std::uint32_t peek(const std::uint32_t* word) {
    std::uint32_t value = 0;
    asm volatile("ld.relaxed.sys.global.b32 %0, [%1];" : "=r"(value) : "l"(to_global(word)) : "memory");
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

  // GPU scope is enough for rings in GPU memory: such a fence pushes earlier stores to the L2 cache, and the
  // NIC reads GPU memory through that cache. Predicates select the scope, which avoids a branch.
  GDAKI_INLINE static void fence(bool system_scope) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p fence.acq_rel.sys; @!p fence.acq_rel.gpu; }"
                 :
                 : "r"(system_scope ? 1U : 0U)
                 : "memory");
  }
  GDAKI_INLINE static void system_fence() { fence(/*system_scope=*/true); }

  GDAKI_INLINE static void publish(std::uint32_t* word, std::uint32_t value) {
    asm volatile("st.relaxed.sys.global.b32 [%0], %1;" : : "l"(to_global(word)), "r"(value) : "memory");
  }
  GDAKI_INLINE static void ring(std::uint64_t* doorbell, BigEndian32 first, BigEndian32 second) {
    asm volatile("{ .reg .b64 both; mov.b64 both, {%1, %2}; st.mmio.relaxed.sys.global.b64 [%0], both; }"
                 :
                 : "l"(to_global(doorbell)), "r"(first.bits), "r"(second.bits)
                 : "memory");
  }
  GDAKI_INLINE static void blueflame(std::uint64_t* doorbell, const WqeSegment* wqe) {
    GDAKI_NO_UNROLL
    for (std::uint32_t index = 0; index < kSegmentsPerSendSlot; ++index) {
      const WqeSegment segment = wqe[index];
      asm volatile("st.relaxed.sys.global.v4.b32 [%0], {%1, %2, %3, %4};"
                   :
                   : "l"(to_global(doorbell)), "r"(segment.first.bits), "r"(segment.second.bits),
                     "r"(segment.third.bits), "r"(segment.fourth.bits)
                   : "memory");
      doorbell += sizeof segment / sizeof *doorbell;
    }
  }
};

#undef GDAKI_SCOPED_ASM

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

// The general template serves Scope::kThread.
template <Scope>
struct ThreadGroup {
  GDAKI_INLINE static std::uint32_t size() { return 1; }
  GDAKI_INLINE static std::uint32_t rank() { return 0; }
  GDAKI_INLINE static void sync() {}
  GDAKI_INLINE static bool any(bool predicate) { return predicate; }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) { return value; }
};

template <>
struct ThreadGroup<Scope::kBlock> {
  GDAKI_INLINE static std::uint32_t size() { return blockDim.x * blockDim.y * blockDim.z; }
  GDAKI_INLINE static std::uint32_t rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  GDAKI_INLINE static void sync() { __syncthreads(); }
  GDAKI_INLINE static bool any(bool predicate) { return __syncthreads_or(predicate ? 1 : 0) != 0; }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) {
    __shared__ std::uint64_t word;
    if (rank() == 0) word = value;
    sync();  // Orders the store before the loads.
    value = word;
    sync();  // Orders the loads before the store of the next broadcast.
    return value;
  }
};

// The last warp of a block may have fewer than 32 threads.
template <>
struct ThreadGroup<Scope::kWarp> {
  using Block = ThreadGroup<Scope::kBlock>;
  static constexpr std::uint32_t kWarpSize = 32;

  GDAKI_INLINE static std::uint32_t size() {
    const std::uint32_t first_thread = Block::rank() & ~(kWarpSize - 1);
    const std::uint32_t threads_left = Block::size() - first_thread;
    return threads_left < kWarpSize ? threads_left : kWarpSize;
  }
  GDAKI_INLINE static std::uint32_t rank() { return Block::rank() % kWarpSize; }
  GDAKI_INLINE static std::uint32_t lane_mask() { return UINT32_MAX >> (kWarpSize - size()); }
  GDAKI_INLINE static void sync() { __syncwarp(lane_mask()); }
  GDAKI_INLINE static bool any(bool predicate) {
    sync();  // Orders the threads' memory accesses, which a vote alone does not.
    return __any_sync(lane_mask(), predicate ? 1 : 0) != 0;
  }
  GDAKI_INLINE static std::uint64_t broadcast(std::uint64_t value) {
    sync();  // Orders the threads' memory accesses, which a shuffle alone does not.
    return __shfl_sync(lane_mask(), value, /*srcLane=*/0);
  }
};

GDAKI_INLINE std::uint64_t now_ns() {
  std::uint64_t time_ns = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
  return time_ns;
}

GDAKI_INLINE void sleep_ns(std::uint64_t duration_ns) {
  constexpr std::uint64_t kMaxSleepNs = 1'000'000;  // The limit of the instruction.
  const auto capped_ns = static_cast<std::uint32_t>(duration_ns < kMaxSleepNs ? duration_ns : kMaxSleepNs);
  asm volatile("nanosleep.u32 %0;" : : "r"(capped_ns));
}

GDAKI_INLINE void idle() {}

// Each pause is 8 ns longer than the last. A wait of length t therefore ends at most about sqrt(16 ns * t)
// late, which is 130 ns after 1 us, and 4 us after 1 ms.
GDAKI_INLINE void back_off(std::uint32_t attempts) {
  constexpr std::uint64_t kStepNs = 8;
  sleep_ns(kStepNs * attempts);
}

}  // namespace gdaki::detail
