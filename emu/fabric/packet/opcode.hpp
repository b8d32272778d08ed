// The opcodes of InfiniBand's base transport header (BTH), and the sizes of the packets that they make.
// See the InfiniBand Architecture Specification, volume 1, sections 9.2 and 9.3.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "emu/fabric/packet/route.hpp"

namespace verbatim::fabric {

inline constexpr std::uint32_t kMaxMtu = 4096;

// The top three bits of the opcode byte. DC takes a value that the specification leaves to manufacturers.
enum class Service : std::uint8_t { kRc = 0, kUc = 1, kUd = 3, kXrc = 5, kDc = 6 };

// The low five bits of the opcode byte. The congestion notification packet (CNP) of RoCEv2 is the whole byte.
enum class Opcode : std::uint8_t {
  kSendFirst = 0x00,
  kSendMiddle,
  kSendLast,
  kSendLastWithImmediate,
  kSendOnly,
  kSendOnlyWithImmediate,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastWithImmediate,
  kWriteOnly,
  kWriteOnlyWithImmediate,
  kReadRequest,
  kReadResponseFirst,
  kReadResponseMiddle,
  kReadResponseLast,
  kReadResponseOnly,
  kAcknowledge,
  kAtomicAcknowledge,
  kCompareSwap,
  kFetchAdd,
  kReserved,
  kSendLastWithInvalidate,
  kSendOnlyWithInvalidate,
  kCnp = 0x81,
};

// The requests come first, which `is_request` relies on.
enum class Operation : std::uint8_t { kSend, kWrite, kRead, kAtomic, kReadResponse, kAcknowledge, kCnp };

// What a packet is to its message. This is all that code outside a transport needs to know of it.
struct MessagePart {
  bool carries_data : 1 = false;
  bool is_first : 1 = false;
  bool is_last : 1 = false;
};

struct alignas(8) OpcodeTraits {
  Operation operation = Operation::kCnp;
  std::uint8_t extension_bytes = 0;  // of the headers between the BTH and the payload
  bool is_first = false;             // it is the first packet of its message
  bool is_last = false;
  bool has_immediate = false;
  bool has_invalidate = false;
  MessagePart part{};  // follows from the fields above

  constexpr bool carries_data() const { return part.carries_data; }
  constexpr bool is_request() const { return operation < Operation::kReadResponse; }
  constexpr bool is_response() const {
    return operation == Operation::kReadResponse || operation == Operation::kAcknowledge;
  }
};

// Indexed by opcode. The entries of unused opcodes have no meaning.
inline constexpr auto kOpcodeTraits = [] {
  constexpr unsigned kReth = 16;
  constexpr unsigned kAtomicEth = 28;
  constexpr unsigned kAeth = 4;
  constexpr unsigned kAtomicAckEth = 8;
  constexpr unsigned kImmediateOrIeth = 4;
  constexpr unsigned kCnpReserved = 16;
  enum Flags : unsigned { kMiddle = 0, kFirst = 1, kLast = 2, kOnly = 3, kImmediate = 4, kInvalidate = 8 };

  std::array<OpcodeTraits, static_cast<std::size_t>(Opcode::kCnp) + 1> table{};
  const auto add = [&](Opcode opcode, Operation operation, unsigned flags, unsigned header_bytes = 0) {
    OpcodeTraits& entry = table[static_cast<std::size_t>(opcode)];
    entry.operation = operation;
    entry.is_first = (flags & kFirst) != 0;
    entry.is_last = (flags & kLast) != 0;
    entry.has_immediate = (flags & kImmediate) != 0;
    entry.has_invalidate = (flags & kInvalidate) != 0;
    entry.extension_bytes =
        header_bytes + (entry.has_immediate || entry.has_invalidate ? kImmediateOrIeth : 0);
    entry.part = {.carries_data = operation == Operation::kSend || operation == Operation::kWrite ||
                                  operation == Operation::kReadResponse,
                  .is_first = entry.is_first,
                  .is_last = entry.is_last};
  };
  add(Opcode::kSendFirst, Operation::kSend, kFirst);
  add(Opcode::kSendMiddle, Operation::kSend, kMiddle);
  add(Opcode::kSendLast, Operation::kSend, kLast);
  add(Opcode::kSendLastWithImmediate, Operation::kSend, kLast | kImmediate);
  add(Opcode::kSendLastWithInvalidate, Operation::kSend, kLast | kInvalidate);
  add(Opcode::kSendOnly, Operation::kSend, kOnly);
  add(Opcode::kSendOnlyWithImmediate, Operation::kSend, kOnly | kImmediate);
  add(Opcode::kSendOnlyWithInvalidate, Operation::kSend, kOnly | kInvalidate);
  add(Opcode::kWriteFirst, Operation::kWrite, kFirst, kReth);
  add(Opcode::kWriteMiddle, Operation::kWrite, kMiddle);
  add(Opcode::kWriteLast, Operation::kWrite, kLast);
  add(Opcode::kWriteLastWithImmediate, Operation::kWrite, kLast | kImmediate);
  add(Opcode::kWriteOnly, Operation::kWrite, kOnly, kReth);
  add(Opcode::kWriteOnlyWithImmediate, Operation::kWrite, kOnly | kImmediate, kReth);
  add(Opcode::kReadRequest, Operation::kRead, kOnly, kReth);
  add(Opcode::kReadResponseFirst, Operation::kReadResponse, kFirst, kAeth);
  add(Opcode::kReadResponseMiddle, Operation::kReadResponse, kMiddle);
  add(Opcode::kReadResponseLast, Operation::kReadResponse, kLast, kAeth);
  add(Opcode::kReadResponseOnly, Operation::kReadResponse, kOnly, kAeth);
  add(Opcode::kAcknowledge, Operation::kAcknowledge, kOnly, kAeth);
  add(Opcode::kAtomicAcknowledge, Operation::kAcknowledge, kOnly, kAeth + kAtomicAckEth);
  add(Opcode::kCompareSwap, Operation::kAtomic, kOnly, kAtomicEth);
  add(Opcode::kFetchAdd, Operation::kAtomic, kOnly, kAtomicEth);
  add(Opcode::kCnp, Operation::kCnp, kOnly, kCnpReserved);
  return table;
}();

constexpr const OpcodeTraits& traits(Opcode opcode) {
  return kOpcodeTraits[static_cast<std::size_t>(opcode)];
}

// The size of the header that UD, XRC and DC add to each request.
constexpr std::uint32_t service_header_bytes(Service service, Opcode opcode) {
  if (service == Service::kRc || !traits(opcode).is_request()) return 0;
  switch (service) {
    case Service::kUd: return 8;   // the DETH
    case Service::kXrc: return 4;  // the XRCETH
    case Service::kDc: return 20;  // Verbatim's own header: a DcHeader and the source QP
    default: return 0;
  }
}

inline constexpr std::uint32_t kBthBytes = 12;
inline constexpr std::uint32_t kIcrcBytes = 4;
inline constexpr std::uint32_t kLrhBytes = 8;
inline constexpr std::uint32_t kGrhBytes = 40;  // an IPv6 header has the same size
inline constexpr std::uint32_t kIpv4Bytes = 20;
inline constexpr std::uint32_t kUdpBytes = 8;
inline constexpr std::uint32_t kEthernetHeaderBytes = 14;
inline constexpr std::uint32_t kFcsBytes = 4;
inline constexpr std::uint32_t kVcrcBytes = 2;

// From the BTH to the ICRC. The payload is padded to a multiple of four bytes.
constexpr std::uint32_t transport_bytes(Opcode opcode, std::uint32_t payload_bytes, Service service) {
  return kBthBytes + service_header_bytes(service, opcode) + traits(opcode).extension_bytes +
         ((payload_bytes + 3) & ~3U) + kIcrcBytes;
}

// All the bytes that an RDMA packet occupies a link for. The framing is one of RoCE's or InfiniBand's.
constexpr std::uint32_t wire_size(Framing framing, Opcode opcode, std::uint32_t payload_bytes,
                                  Service service = Service::kRc) {
  constexpr std::uint32_t kEthernet = kPreambleAndGap + kEthernetHeaderBytes + kFcsBytes;
  constexpr std::uint32_t kInfiniBand = kDelimiterBytes + kLrhBytes + kVcrcBytes;
  // In the order of Framing: RoCEv1, RoCEv2 over IPv4 and over IPv6, and InfiniBand without and with a GRH.
  constexpr std::array<std::uint8_t, 5> kBytesByFraming{
      kEthernet + kGrhBytes, kEthernet + kIpv4Bytes + kUdpBytes, kEthernet + kGrhBytes + kUdpBytes,
      kInfiniBand, kInfiniBand + kGrhBytes};
  const std::uint32_t size =
      kBytesByFraming[static_cast<std::size_t>(framing)] + transport_bytes(opcode, payload_bytes, service);
  return size < kMinEthernetWireBytes && is_ethernet(framing) ? kMinEthernetWireBytes : size;
}

// The same for any route. On an NVLink fabric, sizes are in 16-byte flits, and an atomic's operands take one.
constexpr std::uint32_t wire_size(const Route& route, Opcode opcode, std::uint32_t payload_bytes,
                                  Service service) {
  if (!route.in_flits) return wire_size(route.framing, opcode, payload_bytes, service);
  const bool is_atomic =
      traits(opcode).operation == Operation::kAtomic || opcode == Opcode::kAtomicAcknowledge;
  const std::uint32_t data_bytes = is_atomic ? kFlitBytes : payload_bytes;
  return traits(opcode).is_response() ? nvlink_response_bytes(data_bytes) : nvlink_request_bytes(data_bytes);
}

inline constexpr std::uint32_t kMaxPacketBytes =
    wire_size(Framing::kRoceV2Ipv6, Opcode::kWriteOnlyWithImmediate, kMaxMtu, Service::kDc);

}  // namespace verbatim::fabric
