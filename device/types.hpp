#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GDAKI_INLINE __host__ __device__ __forceinline__
#else
#define GDAKI_INLINE inline
#endif

namespace gdaki {

// An error is the syndrome of the QP's first error CQE. The QP is then dead, and every later call reports it.
enum class Status : std::uint32_t {
  kOk = 0,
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
  kPending = 0x100,  // from a non-blocking step only: call it again
};

GDAKI_INLINE constexpr std::uint32_t swap_bytes(std::uint32_t value) {
  return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

// A number in the NIC's byte order.
struct BigEndian32 {
  std::uint32_t bits;
};

// A place in registered memory. The two sides are different types, so that neither passes for the other.
template <class Side>
struct Address {
  std::uint64_t address;
  BigEndian32 key;

  GDAKI_INLINE Address operator+(std::uint64_t bytes) const { return {address + bytes, key}; }
};
using LocalAddress = Address<struct Local>;
using RemoteAddress = Address<struct Remote>;

}  // namespace gdaki
