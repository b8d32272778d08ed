// A packet in the fabric. It has a forwarding header, which is all that ports and switches need, and a body
// whose type depends on the protocol. Headers are kept as fields, with the size that they have on the wire.
// emu/nic/port/frame.hpp turns an RDMA packet into the bytes of the wire format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "emu/fabric/packet/rdma_headers.hpp"
#include "emu/fabric/packet/route.hpp"

namespace verbatim::fabric {

class CreditFlowControl;
struct Voq;

// On InfiniBand, kCongestionExperienced is the FECN bit.
enum class Ecn : std::uint8_t { kNotCapable, kCapable, kCongestionExperienced };

enum class DropReason : std::uint8_t {
  kBufferFull,
  kLinkDown,
  kLinkLoss,
  kNoRoute,
  kOverMtu,
  kCorrupt,
  kLoop,
  kWatchdog
};

// The body of a packet between two switches of a scheduled fabric. The ingress switch requests room for its
// packets, the egress switch grants it, and the packets of one grant, a burst, then cross as data cells. See
// switches/scheduled_switch.hpp.
struct Cell {
  // The counts in requests and grants are running totals, so a repeated cell does no harm.
  struct Request {
    std::uint64_t total_packets;
  };
  struct Grant {
    std::uint64_t total_bursts;
  };
  struct Data {
    std::uint64_t burst;  // the number of the burst that the cell is part of
    // For the count of hops: how many of the burst's packets carry data. It is set in the first cell only.
    std::uint32_t data_packets = 0;
  };

  Voq* voq;
  std::variant<Request, Grant, Data> content;
  std::uint32_t attempt = 0;  // how often this request or grant has been repeated
  DropReason drop_reason{};   // set when the cell is lost
};

// The body of a packet between two GPUs of one host. See emu/machine/nvlink.hpp.
struct NvlinkHeader {
  enum class Type : std::uint8_t { kLoad, kStore, kResponse };

  Type type;
  bool wants_response;
  std::uint32_t access;           // which of its accesses the requester means
  std::uint32_t bytes;            // to load or store
  std::uint64_t following_bytes;  // of the same access, in later packets
};

// The work request that a packet belongs to. It is for observers only, and takes no room on the wire.
struct WorkId {
  std::uint32_t qp = 0;  // at the source
  std::uint16_t wqe = 0;
};

using Payload = std::array<std::byte, kMaxMtu>;

struct alignas(64) Packet {
  // The forwarding header fills one cache line.
  Packet* next = nullptr;                     // in a PacketQueue
  CreditFlowControl* credit_owner = nullptr;  // gets credits back when the packet leaves its present buffer
  Payload* payload = nullptr;                 // null if the source memory has only a size and no contents
  [[no_unique_address]] CachedPath cached_path;  // the attribute lets `route` use its padding
  Route route;
  std::uint32_t ingress_port = 0;  // at the switch that holds it
  std::uint16_t wire_bytes = 0;
  std::uint16_t payload_bytes = 0;
  MessagePart part;
  Ecn ecn = Ecn::kNotCapable;
  std::uint8_t hops = 0;            // switches crossed; a packet is dropped when this wraps
  bool is_corrupt : 1 = false;      // it will fail the CRC check of the next port
  bool is_reduced : 1 = false;      // it is the sum of a multicast group's packets
  bool in_deep_memory : 1 = false;  // it is in the off-chip memory of a scheduled switch

  WorkId work;
  // With std::monostate, the packet has no transport header.
  std::variant<std::monostate, RdmaHeaders, Cell, NvlinkHeader> body;

  // The bytes that it takes in a buffer.
  std::uint32_t frame_bytes() const {
    return wire_bytes - (is_ethernet(route.framing) ? kPreambleAndGap : kDelimiterBytes);
  }

  bool is_cell() const { return route.framing == Framing::kCell; }
  // These two throw if the body has another type.
  RdmaHeaders& rdma() { return std::get<RdmaHeaders>(body); }
  const RdmaHeaders& rdma() const { return std::get<RdmaHeaders>(body); }

  // Gives the packet an RDMA body, and the sizes that follow from it. The route must be set first.
  RdmaHeaders& make_rdma(Service service, Opcode opcode, std::uint32_t payload_size) {
    payload_bytes = static_cast<std::uint16_t>(payload_size);
    wire_bytes = static_cast<std::uint16_t>(wire_size(route, opcode, payload_size, service));
    part = traits(opcode).part;
    RdmaHeaders& headers = body.emplace<RdmaHeaders>();
    headers.service = service;
    headers.opcode = opcode;
    return headers;
  }
};
static_assert(sizeof(Packet) == 3 * alignof(Packet));

// A first-in, first-out list that is linked through the packets themselves.
class PacketQueue {
 public:
  bool empty() const { return head_ == nullptr; }
  // The other packets follow through `next`.
  const Packet* front() const { return head_; }
  void push(Packet* packet) {
    packet->next = nullptr;
    Packet*& link = empty() ? head_ : tail_->next;
    link = packet;
    tail_ = packet;
  }
  Packet* pop() {
    Packet* packet = head_;
    head_ = packet->next;
    return packet;
  }

 private:
  Packet* head_ = nullptr;
  Packet* tail_ = nullptr;
};

}  // namespace verbatim::fabric
