// The management datagrams of the connection manager: InfiniBand specification, volume 1, sections 12.6 to
// 12.11, with the IP header of annex A11. Offsets are in bits from the start of the MAD.
#pragma once

#include <array>
#include <cstdint>

#include "emu/kernel/bits.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::kernel::cm {

using Mad = std::array<std::uint8_t, nic::kMadBytes>;

enum class Message : std::uint8_t { kReq = 0x10, kMra, kRej, kRep, kRtu, kDreq, kDrep, kSidrReq, kSidrRep };

// Base version 1, the class of communication management, its version 2, and the method Send.
inline constexpr std::uint32_t kPreambleValue = 0x01070203;
inline constexpr Field kPreamble{0, 32}, kTransaction{64, 64}, kAttribute{128, 16};

constexpr std::size_t at(std::size_t byte) { return 8 * (24 + byte); }
constexpr Field field(std::size_t byte, std::size_t width, std::size_t bit = 0) {
  return {at(byte) + bit, width};
}
inline constexpr Field kLocalId = field(0, 32), kRemoteId = field(4, 32);

namespace req {
inline constexpr Field kServiceId = field(8, 64), kLocalQpn = field(32, 24),
                       kResponderResources = field(35, 8), kInitiatorDepth = field(39, 8),
                       kRemoteCmTimeout = field(43, 5), kTransport = field(43, 2, 5),
                       kFlowControl = field(43, 1, 7), kStartingPsn = field(44, 24),
                       kLocalCmTimeout = field(47, 5), kRetryCount = field(47, 3, 5),
                       kPartitionKey = field(48, 16), kPathMtu = field(50, 4),
                       kRnrRetryCount = field(50, 3, 5), kMaxCmRetries = field(51, 4), kSrq = field(51, 1, 4),
                       kLocalLid = field(52, 16), kRemoteLid = field(54, 16), kFlowLabel = field(88, 20),
                       kTrafficClass = field(92, 8), kHopLimit = field(93, 8), kServiceLevel = field(94, 4),
                       kSubnetLocal = field(94, 1, 4), kAckTimeout = field(95, 5);
inline constexpr std::size_t kGuid = at(16), kLocalGid = at(56), kRemoteGid = at(72), kPrivateData = at(140);
}  // namespace req

namespace rep {
inline constexpr Field kLocalQpn = field(12, 24), kStartingPsn = field(20, 24),
                       kResponderResources = field(24, 8), kInitiatorDepth = field(25, 8),
                       kTargetAckDelay = field(26, 5), kFlowControl = field(26, 1, 7),
                       kRnrRetryCount = field(27, 3), kSrq = field(27, 1, 3);
inline constexpr std::size_t kGuid = at(28), kPrivateData = at(36);
}  // namespace rep

namespace rej {
inline constexpr Field kRejected = field(8, 2), kReason = field(10, 16);
inline constexpr std::size_t kPrivateData = at(84);
inline constexpr std::uint16_t kTimeout = 4, kInvalidServiceId = 8, kConsumerDefined = 28;
}  // namespace rej

namespace mra {
inline constexpr Field kAcknowledged = field(8, 2), kServiceTimeout = field(9, 5);
}  // namespace mra

namespace dreq {
inline constexpr Field kRemoteQpn = field(8, 24);
}  // namespace dreq

namespace sidr {
inline constexpr Field kPartitionKey = field(4, 16), kStatus = field(4, 8), kQpn = field(8, 24),
                       kReplyServiceId = field(12, 64), kQkey = field(20, 32);
inline constexpr std::size_t kRequestData = at(16), kReplyData = at(96);
inline constexpr std::uint8_t kUnsupported = 1, kRejected = 2;
}  // namespace sidr

// At the start of a request's private data. An IPv4 address is the last four bytes of its sixteen.
namespace ip {
inline constexpr Field kVersion{8, 4}, kSourcePort{16, 16};
inline constexpr std::size_t kSource = 32, kDestination = 160, kSize = 288;
}  // namespace ip

}  // namespace verbatim::kernel::cm
