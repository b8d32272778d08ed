// The basic types of gdaki's datapath: statuses, thread scopes, byte order and addresses in registered
// memory. Both nvcc and an ordinary C++17 compiler can compile this header.
#pragma once

#include <cstdint>

// Marks a function that both kernels and host code may call. Inlining is forced because a call in a kernel
// costs registers and instructions, which bench/compare-puts counts.
#ifdef __CUDACC__
#define GDAKI_INLINE __host__ __device__ __forceinline__
#else
#define GDAKI_INLINE inline
#endif

// Goes before a rarely taken loop. Unrolling such a loop would raise the register count of the whole kernel.
#ifdef __CUDA_ARCH__
#define GDAKI_NO_UNROLL _Pragma("unroll 1")
#else
#define GDAKI_NO_UNROLL
#endif

namespace gdaki {

// The result of a datapath call. gdaki::name(status), in core/names.hpp, gives its text.
enum class Status : std::uint32_t {
  kOk = 0,

  // After one of these statuses the queue has failed for good, and every wait on it returns that status.
  // Except for kAbandoned, the values are the mlx5 syndromes of the queue's first error CQE.
  kLocalLength = 0x01,           // A message was larger than the receive buffer.
  kLocalQpOperation = 0x02,      // The NIC found the WQE invalid.
  kLocalProtection = 0x04,       // A local address is outside the memory that its key covers.
  kFlushed = 0x05,               // The WQE was not executed, because the QP was in the error state.
  kBadResponse = 0x10,           // The peer's NIC sent an unexpected response.
  kLocalAccess = 0x11,           // Local memory does not allow the access.
  kRemoteInvalidRequest = 0x12,  // The peer rejected the request, such as a misaligned atomic.
  kRemoteAccess = 0x13,          // A remote address is outside the memory that its key covers.
  kRemoteOperation = 0x14,       // The peer could not carry out a valid request.
  kRetriesExceeded = 0x15,       // The peer did not acknowledge within ConnectOptions::retry_count tries.
  kRnrRetriesExceeded = 0x16,    // The peer posted no receive within ConnectOptions::rnr_retry tries.
  kAbandoned = 0xff,  // A call with a deadline waited 0.1 s behind slots that were never marked ready.

  // After one of these statuses the queue is still usable.
  kPending = 0x100,  // A non-blocking call could not finish yet. Call it again.
  kTimedOut,         // The deadline passed.
  kTooLarge,         // A send is larger than 1 GiB, or a reservation is larger than the queue.
  kUnavailable,      // The queue was built without an option that the call needs.
};

// Which threads make a call together. Every thread of the scope must make the call. Host threads use kThread.
enum class Scope : std::uint8_t { kThread, kWarp, kBlock };

// Which threads may use a queue at the same time as the caller. A narrower mode needs cheaper atomics.
enum class Sharing : std::uint8_t {
  kExclusive,  // No thread outside the call's scope.
  kBlock,      // The threads of the caller's block.
  kGpu,        // Any threads.
};

// A connection to one peer, and the first argument of most datapath functions. Get one from Queue::handle()
// or GroupHandle::queue(). Its fields are internal.
struct QueuePair;  // NOLINT(bugprone-forward-declaration-namespace): the emulated NIC has its own QueuePair

// The position of a WQE in its work queue: the number of WQEs posted before it. A ticket never wraps. The
// slot is ticket % depth, and ticket / depth counts the passes over the ring.
using Ticket = std::uint64_t;

// The most bytes that one WQE transfers. put() and get() split larger transfers.
inline constexpr std::uint64_t kMaxMessageBytes = 1U << 30;

// A 32-bit number in the NIC's byte order.
struct BigEndian32 {
  std::uint32_t bits;
};

namespace detail {

// Reverses the byte order of a compile-time constant. At run time big_endian() needs fewer instructions.
GDAKI_INLINE constexpr std::uint32_t swap_bytes(std::uint32_t value) {
  return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

// CUDA's __byte_perm. Each hexadecimal digit of `Selector`, from the right, selects one byte of the result:
// 0 to 3 are the bytes of `low`, and 4 to 7 are the bytes of `high`.
template <std::uint32_t Selector>
GDAKI_INLINE std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high) {
#ifdef __CUDA_ARCH__
  return __byte_perm(low, high, Selector);
#else
  const std::uint64_t source = std::uint64_t{high} << 32 | low;
  const auto result_byte = [&](int position) {
    const std::uint32_t selected = (Selector >> (4 * position)) & 7;
    return static_cast<std::uint32_t>((source >> (8 * selected)) & 0xff) << (8 * position);
  };
  return result_byte(0) | result_byte(1) | result_byte(2) | result_byte(3);
#endif
}

}  // namespace detail

// Converts a number from the host's byte order to the NIC's.
GDAKI_INLINE BigEndian32 big_endian(std::uint32_t value) {
  constexpr std::uint32_t kReverseBytes = 0x0123;
  return {detail::permute_bytes<kReverseBytes>(value, 0)};
}

// Converts a number from the NIC's byte order to the host's.
GDAKI_INLINE std::uint32_t native(BigEndian32 value) { return big_endian(value.bits).bits; }

// An address in registered memory, with the key that the NIC needs to access it. `Side` makes local and
// remote addresses different types, so that the compiler rejects swapped arguments.
template <class Side>
struct Address {
  std::uint64_t address;
  BigEndian32 key;  // The lkey of a local address, or the rkey of a remote one.

  GDAKI_INLINE Address operator+(std::uint64_t bytes) const { return {address + bytes, key}; }
};
using LocalAddress = Address<struct Local>;
using RemoteAddress = Address<struct Remote>;

// Returns a local address as a pointer.
template <class T = unsigned char>
GDAKI_INLINE T* pointer(LocalAddress local) {
  return reinterpret_cast<T*>(local.address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace gdaki
