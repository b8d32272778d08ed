// The layout of the management datagrams (MADs) that connection managers exchange. The source is the
// InfiniBand specification, volume 1, sections 12.6 to 12.11, and annex A11 for the IP header. A Field is
// {offset, width}. Both are in bits, and offsets count from the start of the MAD.
#pragma once

#include <array>
#include <cstdint>

#include "emu/kernel/bit_view.hpp"
#include "emu/nic/nic.hpp"

namespace verbatim::kernel::cm {

using Mad = std::array<std::uint8_t, nic::kMadBytes>;

// The values of the attribute ID.
enum class MessageType : std::uint8_t {
  kReq = 0x10,  // connection request
  kMra,         // message receipt acknowledgement, which asks the sender to wait longer
  kRej,         // rejection
  kRep,         // reply to a request
  kRtu,         // ready to use
  kDreq,        // disconnection request
  kDrep,        // disconnection reply
  kSidrReq,     // service ID resolution request, which looks up a datagram service
  kSidrRep,     // service ID resolution reply
};

// The MAD's common header. Its first word is the same in all CM messages: base version 1, the communication
// management class (7), class version 2, and the method Send (3).
inline constexpr Field kFirstWord{0, 32};
inline constexpr std::uint32_t kCmFirstWord = 0x01070203;
inline constexpr Field kTransactionId{64, 64};
inline constexpr Field kAttributeId{128, 16};

// Converts a position in the specification's tables, which count from the end of the header, to an offset.
constexpr std::size_t position(std::size_t byte, std::size_t bit = 0) {
  constexpr std::size_t kHeaderBytes = 24;
  return 8 * (kHeaderBytes + byte) + bit;
}

// The communication IDs of the sender and of the receiver. In a SIDR message, the first is the request ID.
inline constexpr Field kLocalCommId{position(0), 32};
inline constexpr Field kRemoteCommId{position(4), 32};

// Says which message a REJ or an MRA answers.
enum AnsweredMessage : std::uint8_t { kAnswersReq = 0, kAnswersRep = 1, kAnswersNeither = 2 };

// A connection request.
namespace req {
inline constexpr Field kServiceId{position(8), 64};
inline constexpr std::size_t kGuid = position(16);
inline constexpr Field kLocalQpn{position(32), 24};
inline constexpr Field kResponderResources{position(35), 8};
inline constexpr Field kInitiatorDepth{position(39), 8};
inline constexpr Field kRemoteCmTimeout{position(43), 5};
inline constexpr Field kTransport{position(43, 5), 2};
inline constexpr Field kFlowControl{position(43, 7), 1};
inline constexpr Field kStartingPsn{position(44), 24};
inline constexpr Field kLocalCmTimeout{position(47), 5};
inline constexpr Field kRetryCount{position(47, 5), 3};
inline constexpr Field kPartitionKey{position(48), 16};
inline constexpr Field kPathMtu{position(50), 4};
inline constexpr Field kRnrRetryCount{position(50, 5), 3};
inline constexpr Field kMaxCmRetries{position(51), 4};
inline constexpr Field kSrq{position(51, 4), 1};
inline constexpr Field kLocalLid{position(52), 16};
inline constexpr Field kRemoteLid{position(54), 16};
inline constexpr std::size_t kLocalGid = position(56);
inline constexpr std::size_t kRemoteGid = position(72);
inline constexpr Field kFlowLabel{position(88), 20};
inline constexpr Field kTrafficClass{position(92), 8};
inline constexpr Field kHopLimit{position(93), 8};
inline constexpr Field kServiceLevel{position(94), 4};
inline constexpr Field kSubnetLocal{position(94, 4), 1};
inline constexpr Field kAckTimeout{position(95), 5};
inline constexpr std::size_t kPrivateData = position(140);
}  // namespace req

// A reply to a connection request.
namespace rep {
inline constexpr Field kLocalQpn{position(12), 24};
inline constexpr Field kStartingPsn{position(20), 24};
inline constexpr Field kResponderResources{position(24), 8};
inline constexpr Field kInitiatorDepth{position(25), 8};
inline constexpr Field kTargetAckDelay{position(26), 5};
inline constexpr Field kFlowControl{position(26, 7), 1};
inline constexpr Field kRnrRetryCount{position(27), 3};
inline constexpr Field kSrq{position(27, 3), 1};
inline constexpr std::size_t kGuid = position(28);
inline constexpr std::size_t kPrivateData = position(36);
}  // namespace rep

// A rejection.
namespace rej {
inline constexpr Field kMessageRejected{position(8), 2};
inline constexpr Field kReason{position(10), 16};
inline constexpr std::size_t kPrivateData = position(84);
enum Reason : std::uint8_t { kTimeout = 4, kInvalidServiceId = 8, kConsumerDefined = 28 };
}  // namespace rej

// A message receipt acknowledgement.
namespace mra {
inline constexpr Field kMessageAcknowledged{position(8), 2};
inline constexpr Field kServiceTimeout{position(9), 5};
}  // namespace mra

// A disconnection request.
namespace dreq {
inline constexpr Field kRemoteQpn{position(8), 24};
}  // namespace dreq

// A request to look up a datagram service. Its service ID is at the same place as in a REQ.
namespace sidr_req {
inline constexpr Field kPartitionKey{position(4), 16};
inline constexpr std::size_t kPrivateData = position(16);
}  // namespace sidr_req

// The reply to that look-up.
namespace sidr_rep {
inline constexpr Field kStatus{position(4), 8};
inline constexpr Field kQpn{position(8), 24};
inline constexpr Field kServiceId{position(12), 64};
inline constexpr Field kQkey{position(20), 32};
inline constexpr std::size_t kPrivateData = position(96);
enum Status : std::uint8_t { kSuccess = 0, kUnsupported = 1, kRejected = 2 };
}  // namespace sidr_rep

// The header at the start of a request's private data. These offsets count from there. An IPv4 address takes
// the last four bytes of a 16-byte field.
namespace ip_header {
inline constexpr Field kIpVersion{8, 4};
inline constexpr Field kSourcePort{16, 16};
inline constexpr std::size_t kSourceAddress = 32;
inline constexpr std::size_t kDestinationAddress = 160;
inline constexpr std::size_t kSizeBits = 288;
}  // namespace ip_header

}  // namespace verbatim::kernel::cm
