// The mlx5 firmware commands that create and connect a queue. rdma-core installs no header for them, so this
// file lists the fields that gdaki uses, under their names in the mlx5 programmer's reference manual (PRM).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gdaki::prm {

// The position of a field in a command.
struct Field {
  std::size_t bit_offset;
  std::size_t bit_width;
};

// Command opcodes.
inline constexpr std::uint64_t kCreateCq = 0x400;
inline constexpr std::uint64_t kCreateQp = 0x500;
inline constexpr std::uint64_t kRst2InitQp = 0x502;
inline constexpr std::uint64_t kInit2RtrQp = 0x503;
inline constexpr std::uint64_t kRtr2RtsQp = 0x504;
inline constexpr std::uint64_t kAttachToMcg = 0x806;

// Fields outside the CQ and QP contexts.
inline constexpr Field kOpcode{0, 16};
inline constexpr Field kObjectNumber{0x48, 24};  // In a command, and in the reply to a create command.
inline constexpr Field kOptParamMask{0x80, 32};
inline constexpr Field kMulticastGid{0x80, 128};

// The fields of CREATE_CQ.
namespace cq {
// Locates a field of the CQ context.
constexpr Field context(std::size_t offset, std::size_t width) { return {0x80 + offset, width}; }
inline constexpr Field kDbrUmemValid = context(0x06, 1);
inline constexpr Field kOverrunIgnore = context(0x0e, 1);
inline constexpr Field kDbrUmemId = context(0x20, 32);
inline constexpr Field kLogSize = context(0x63, 5);
inline constexpr Field kUarPage = context(0x68, 24);
inline constexpr Field kEqn = context(0xb8, 8);
inline constexpr Field kDbrAddr = context(0x1c0, 64);
inline constexpr Field kUmemOffset{0x280, 64};
inline constexpr Field kUmemId{0x2c0, 32};
inline constexpr Field kUmemValid{0x2e0, 1};
}  // namespace cq

// The fields of CREATE_QP and of the commands that change a QP's state.
namespace qp {
// Locates a field of the QP context.
constexpr Field context(std::size_t offset, std::size_t width) { return {0xc0 + offset, width}; }
// Locates a field of the primary address path, which is inside the QP context.
constexpr Field path(std::size_t offset, std::size_t width) { return context(0xc0 + offset, width); }
inline constexpr Field kSt = context(0x08, 8);       // The service type.
inline constexpr Field kPmState = context(0x13, 2);  // The path migration state.
inline constexpr Field kPd = context(0x28, 24);
inline constexpr Field kMtu = context(0x40, 3);
inline constexpr Field kLogMsgMax = context(0x43, 5);
inline constexpr Field kLogRqSize = context(0x49, 4);
inline constexpr Field kLogRqStride = context(0x4d, 3);
inline constexpr Field kLogSqSize = context(0x51, 4);
inline constexpr Field kUarPage = context(0x68, 24);
inline constexpr Field kRemoteQpn = context(0xa8, 24);
inline constexpr Field kRemoteLid = path(0x30, 16);
inline constexpr Field kAckTimeout = path(0x40, 5);
inline constexpr Field kSrcAddrIndex = path(0x48, 8);
inline constexpr Field kHopLimit = path(0x58, 8);
inline constexpr Field kRemoteGid = path(0x80, 128);
inline constexpr Field kDscp = path(0x10a, 6);
inline constexpr Field kUdpSport = path(0x110, 16);
inline constexpr Field kServiceLevel = path(0x124, 4);
inline constexpr Field kVhcaPortNum = path(0x128, 8);
inline constexpr Field kRemoteMac = path(0x130, 48);
inline constexpr Field kLogSraMax = context(0x388, 3);  // Limits the requester's reads and atomics.
inline constexpr Field kRetryCount = context(0x38d, 3);
inline constexpr Field kRnrRetry = context(0x390, 3);
inline constexpr Field kCqnSnd = context(0x3e8, 24);
inline constexpr Field kLogRraMax = context(0x488, 3);  // Limits the responder's reads and atomics.
inline constexpr Field kAtomicMode = context(0x48c, 4);
inline constexpr Field kRemoteRights = context(0x490, 3);  // The three bits rre, rwe and rae.
inline constexpr Field kCdMaster = context(0x49f, 1);      // Cross-channel master: allows WAIT WQEs.
inline constexpr Field kMinRnrNak = context(0x4a3, 5);
inline constexpr Field kCqnRcv = context(0x4e8, 24);
inline constexpr Field kDbrAddr = context(0x500, 64);
inline constexpr Field kQkey = context(0x540, 32);
inline constexpr Field kRqType = context(0x565, 3);
inline constexpr Field kDbrUmemValid = context(0x683, 1);
inline constexpr Field kDbrUmemId = context(0x720, 32);
inline constexpr Field kUmemId{0x840, 32};
inline constexpr Field kUmemValid{0x860, 1};

// Values of the fields above.
inline constexpr std::uint64_t kStRc = 0;
inline constexpr std::uint64_t kStUd = 2;
inline constexpr std::uint64_t kPmStateMigrated = 3;
inline constexpr std::uint64_t kRqTypeRegular = 0;
inline constexpr std::uint64_t kRqTypeNone = 3;
inline constexpr std::uint64_t kAtomicModeUpTo8Bytes = 3;
inline constexpr std::uint64_t kAllRemoteRights = 0b111;
// The value of kOptParamMask that makes a command apply kRemoteRights.
inline constexpr std::uint64_t kOptParamRemoteRights = 0b1110;
}  // namespace qp

// A command or a reply. It is a string of bits, in which the most significant bit of each field comes first.
struct Mailbox {
  // This size is enough for every command that gdaki uses.
  std::array<std::uint8_t, 0x110> bytes{};

  // Sets a field, which must still be zero.
  Mailbox& set(Field field, std::uint64_t value) {
    for (std::size_t index = 0; index < field.bit_width; ++index) {
      const std::size_t position = field.bit_offset + field.bit_width - 1 - index;
      const std::uint64_t bit = (value >> index) & 1;
      bytes.at(position / 8) |= static_cast<std::uint8_t>(bit << (7 - position % 8));
    }
    return *this;
  }

  // Sets a field that is an array of bytes.
  Mailbox& set_bytes(Field field, const std::uint8_t* value) {
    for (std::size_t index = 0; index < field.bit_width / 8; ++index)
      bytes.at(field.bit_offset / 8 + index) = value[index];
    return *this;
  }

  // Reads the field kObjectNumber.
  std::uint32_t object_number() const {
    constexpr std::size_t kFirstByte = kObjectNumber.bit_offset / 8;
    return static_cast<std::uint32_t>(bytes[kFirstByte] << 16 | bytes[kFirstByte + 1] << 8 |
                                      bytes[kFirstByte + 2]);
  }
};

}  // namespace gdaki::prm
