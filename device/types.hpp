#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GDAKI_INLINE __host__ __device__ __forceinline__
#else
#define GDAKI_INLINE inline
#endif

// Keeps a rare loop from costing the common path registers.
#ifdef __CUDA_ARCH__
#define GDAKI_ROLLED _Pragma("unroll 1")
#else
#define GDAKI_ROLLED
#endif

namespace gdaki {

enum class Status : std::uint32_t {
  kOk = 0,
  // The queue is dead, and no wait on it lasts. These are the syndromes of its first error CQE.
  kLocalLength = 0x01,
  kLocalQpOperation = 0x02,
  kLocalProtection = 0x04,
  kFlushed = 0x05,
  kBadResponse = 0x10,
  kLocalAccess = 0x11,
  kRemoteInvalidRequest = 0x12,
  kRemoteAccess = 0x13,
  kRemoteOperation = 0x14,
  kRetriesExceeded = 0x15,
  kRnrRetriesExceeded = 0x16,
  kAbandoned = 0xff,  // a thread kept the slots that it had reserved until well past another's deadline

  // The queue is unharmed.
  kPending = 0x100,  // from a call that does not wait: try again
  kTimedOut,
  kTooLarge,     // a send of over 1 GiB, or more slots than the queue has
  kUnavailable,  // the queue was built without what the call needs
};

// Which threads make a call together. A host thread is always alone.
enum class Scope : std::uint8_t { kThread, kWarp, kBlock };

// Who else may use the queue at the same time: nobody outside the call's scope, the caller's block, or
// anybody.
enum class Sharing : std::uint8_t { kExclusive, kBlock, kGpu };

GDAKI_INLINE constexpr std::uint32_t swap_bytes(std::uint32_t value) {
  return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

// A number in the NIC's byte order.
struct BigEndian32 {
  std::uint32_t bits;
};

// Each digit of `Selector`, from the right, picks one byte of the result: 0 to 3 from `low`, 4 to 7 from
// `high`.
template <std::uint32_t Selector>
GDAKI_INLINE std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high) {
#ifdef __CUDA_ARCH__
  return __byte_perm(low, high, Selector);
#else
  const auto byte = [&](int at) {
    return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> 8 * (Selector >> 4 * at & 7) &
                                      0xff)
           << 8 * at;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
#endif
}

GDAKI_INLINE BigEndian32 big_endian(std::uint32_t value) { return {permute_bytes<0x0123>(value, 0)}; }
GDAKI_INLINE std::uint32_t native(BigEndian32 value) { return big_endian(value.bits).bits; }

// A place in registered memory. The two sides are different types, so that neither passes for the other.
template <class Side>
struct Address {
  std::uint64_t address;
  BigEndian32 key;

  GDAKI_INLINE Address operator+(std::uint64_t bytes) const { return {address + bytes, key}; }
};
using LocalAddress = Address<struct Local>;
using RemoteAddress = Address<struct Remote>;

template <class T = unsigned char>
GDAKI_INLINE T* pointer(LocalAddress place) {
  return reinterpret_cast<T*>(place.address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace gdaki
