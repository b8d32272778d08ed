// The opcodes and error codes of mlx5's work queues, and what a completion says.
#pragma once

#include <cstdint>
#include <string_view>

#include "emu/fabric/packet/route.hpp"

namespace verbatim::nic {

// The position of a send queue's basic block, which is a slot of 64 bytes, or of a receive WQE. It has 16
// bits that wrap.
class WqeIndex {
 public:
  constexpr WqeIndex() = default;
  constexpr explicit WqeIndex(std::uint32_t count) : value_(static_cast<std::uint16_t>(count)) {}
  constexpr std::uint16_t value() const { return value_; }
  constexpr WqeIndex operator+(std::uint32_t count) const { return WqeIndex(value_ + count); }
  // How far forward this index is from `earlier`.
  constexpr std::uint16_t distance_from(WqeIndex earlier) const {
    return static_cast<std::uint16_t>(value_ - earlier.value_);
  }
  // The signed distance, within half of the index space either way.
  constexpr std::int16_t operator-(WqeIndex other) const {
    return static_cast<std::int16_t>(value_ - other.value_);
  }
  constexpr bool operator==(const WqeIndex&) const = default;

 private:
  std::uint16_t value_ = 0;
};

// These three enums take their values from rdma-core's mlx5dv.h, except that WAIT and DUMP come from
// GPUNetIO.
enum class WqeOpcode : std::uint8_t {
  kNop = 0x00,
  kSendInvalidate = 0x01,
  kWrite = 0x08,
  kWriteImmediate = 0x09,
  kSend = 0x0a,
  kSendImmediate = 0x0b,
  kWait = 0x0f,  // holds the queue until a CQ has written a given CQE
  kRead = 0x10,
  kCompareSwap = 0x11,
  kFetchAdd = 0x12,
  kMaskedCompareSwap = 0x14,
  kMaskedFetchAdd = 0x15,
  kDump = 0x23,  // sends nothing; only the keys of its data are checked
  kUmr = 0x25,   // binds or invalidates a memory window
};

enum class CqeOpcode : std::uint8_t {
  kRequester = 0,
  kWriteImmediate = 1,
  kSend = 2,
  kSendImmediate = 3,
  kSendInvalidate = 4,
  kResize = 5,
  kRequesterError = 13,
  kResponderError = 14,
};

enum class Syndrome : std::uint8_t {
  kNone = 0,
  kLocalLength = 0x01,
  kLocalQpOperation = 0x02,
  kLocalProtection = 0x04,
  kFlushed = 0x05,
  kWindowBind = 0x06,
  kBadResponse = 0x10,
  kLocalAccess = 0x11,
  kRemoteInvalidRequest = 0x12,
  kRemoteAccess = 0x13,
  kRemoteOperation = 0x14,
  kRetriesExceeded = 0x15,
  kRnrRetriesExceeded = 0x16,
};

// The name of the matching ibv_wc_status, in lower case and without its prefix.
std::string_view name(Syndrome syndrome);

constexpr bool is_masked(WqeOpcode opcode) {
  return opcode == WqeOpcode::kMaskedCompareSwap || opcode == WqeOpcode::kMaskedFetchAdd;
}
constexpr bool is_fetch_add(WqeOpcode opcode) {
  return opcode == WqeOpcode::kFetchAdd || opcode == WqeOpcode::kMaskedFetchAdd;
}
constexpr bool is_atomic(WqeOpcode opcode) {
  return opcode == WqeOpcode::kCompareSwap || opcode == WqeOpcode::kFetchAdd || is_masked(opcode);
}
// Whether the WQE sends no packet.
constexpr bool is_local(WqeOpcode opcode) {
  return opcode == WqeOpcode::kNop || opcode == WqeOpcode::kWait || opcode == WqeOpcode::kDump ||
         opcode == WqeOpcode::kUmr;
}
constexpr bool is_send(WqeOpcode opcode) {
  return opcode == WqeOpcode::kSend || opcode == WqeOpcode::kSendImmediate ||
         opcode == WqeOpcode::kSendInvalidate;
}
// Whether the responder answers with data rather than with an ACK.
constexpr bool awaits_response(WqeOpcode opcode) { return opcode == WqeOpcode::kRead || is_atomic(opcode); }

// The contents of a CQE.
struct Completion {
  CqeOpcode opcode = CqeOpcode::kRequester;
  WqeOpcode wqe_opcode = WqeOpcode::kNop;
  Syndrome syndrome = Syndrome::kNone;
  bool solicited = false;
  WqeIndex index{};
  std::uint32_t bytes = 0;
  std::uint32_t immediate = 0;  // in network byte order
  std::uint32_t invalidated_key = 0;
  std::uint32_t qp = 0;
  std::uint32_t remote_qp = 0;
  std::uint32_t user_index = 0;
  std::uint32_t cq = 0;  // the CQ's number; if it is left 0, the QP fills in that of its own CQ
  // These describe the last packet of a received message.
  std::uint16_t source_lid = 0;
  std::uint8_t service_level = 0;
  fabric::Framing framing = fabric::Framing::kInfiniBand;
  bool has_route_header = false;  // the buffer begins with a GRH or an IP header

  bool is_for_send_queue() const {
    return opcode == CqeOpcode::kRequester || opcode == CqeOpcode::kRequesterError;
  }
};

}  // namespace verbatim::nic
