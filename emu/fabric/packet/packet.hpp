// RoCE and InfiniBand packets as fields, with the sizes that they would have on the wire.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "emu/fabric/packet/atomic.hpp"
#include "emu/fabric/packet/psn.hpp"

namespace verbatim::fabric {

using HostId = std::uint32_t;
inline constexpr HostId kNoHost = UINT32_MAX;
// Destinations from here on are multicast groups.
inline constexpr HostId kFirstGroup = 1U << 31;
constexpr bool is_group(HostId destination) { return destination >= kFirstGroup && destination != kNoHost; }

inline constexpr unsigned kPriorities = 8;
inline constexpr std::uint32_t kLargestMtu = 4096;
// Preamble and inter-frame gap take time on the wire, but no room in a buffer.
inline constexpr std::uint32_t kPreambleAndGap = 20;
inline constexpr std::uint32_t kSmallestWireSize = 64 + kPreambleAndGap;
inline constexpr std::uint32_t kInfiniBandDelimiters = 2;

enum class LinkLayer : std::uint8_t { kEthernet, kInfiniBand };
enum class Framing : std::uint8_t { kRoceV1, kRoceV2Ipv4, kRoceV2Ipv6, kInfiniBand, kInfiniBandGlobal };
constexpr bool is_infiniband(Framing framing) { return framing >= Framing::kInfiniBand; }
constexpr bool has_ip(Framing framing) {
  return framing == Framing::kRoceV2Ipv4 || framing == Framing::kRoceV2Ipv6;
}

enum class Ecn : std::uint8_t { kNotCapable, kCapable, kCongestionExperienced };

// The top bits of a base transport header's opcode. DC takes a value that is left to manufacturers.
enum class Service : std::uint8_t { kRc = 0, kUc = 1, kUd = 3, kXrc = 5, kDc = 6 };

// The rest of it, and the RoCEv2 congestion notification.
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
  kSendLastWithInvalidate = 0x16,
  kSendOnlyWithInvalidate,
  kCnp = 0x81,
};

enum class Operation : std::uint8_t { kSend, kWrite, kRead, kAtomic, kReadResponse, kAcknowledge, kCnp };

struct alignas(8) OpcodeTraits {
  Operation operation = Operation::kCnp;
  std::uint8_t extension_bytes;  // RETH 16, AtomicETH 28, AETH 4, AtomicAckETH 8, ImmDt or IETH 4
  bool first;
  bool last;
  bool immediate;
  bool invalidate = false;
  bool data = operation == Operation::kSend || operation == Operation::kWrite ||
              operation == Operation::kReadResponse;

  constexpr bool carries_data() const { return data; }
  constexpr bool is_response() const {
    return operation == Operation::kReadResponse || operation == Operation::kAcknowledge;
  }
};

inline constexpr std::array<OpcodeTraits, 24> kOpcodeTraits{{
    {Operation::kSend, 0, true, false, false},          {Operation::kSend, 0, false, false, false},
    {Operation::kSend, 0, false, true, false},          {Operation::kSend, 4, false, true, true},
    {Operation::kSend, 0, true, true, false},           {Operation::kSend, 4, true, true, true},
    {Operation::kWrite, 16, true, false, false},        {Operation::kWrite, 0, false, false, false},
    {Operation::kWrite, 0, false, true, false},         {Operation::kWrite, 4, false, true, true},
    {Operation::kWrite, 16, true, true, false},         {Operation::kWrite, 20, true, true, true},
    {Operation::kRead, 16, true, true, false},          {Operation::kReadResponse, 4, true, false, false},
    {Operation::kReadResponse, 0, false, false, false}, {Operation::kReadResponse, 4, false, true, false},
    {Operation::kReadResponse, 4, true, true, false},   {Operation::kAcknowledge, 4, true, true, false},
    {Operation::kAcknowledge, 12, true, true, false},   {Operation::kAtomic, 28, true, true, false},
    {Operation::kAtomic, 28, true, true, false},        {Operation::kCnp, 16, true, true, false},
    {Operation::kSend, 4, false, true, false, true},    {Operation::kSend, 4, true, true, false, true},
}};

// The same by the opcode's own value, which spares each look-up a test.
inline constexpr auto kTraitsByOpcode = [] {
  std::array<OpcodeTraits, static_cast<std::size_t>(Opcode::kCnp) + 1> table;
  table.fill(kOpcodeTraits[0x15]);  // the CNP's, which has an opcode there that RC leaves unused
  for (std::size_t at = 0; at < kOpcodeTraits.size(); ++at) table[at] = kOpcodeTraits[at];
  return table;
}();

constexpr const OpcodeTraits& traits(Opcode opcode) {
  return kTraitsByOpcode[static_cast<std::size_t>(opcode)];
}

// Of the DETH, the XRCETH, or DC's header, which only requests have.
constexpr std::uint32_t service_header_bytes(Service service, Opcode opcode) {
  if (service == Service::kRc || traits(opcode).operation >= Operation::kReadResponse) return 0;
  constexpr std::array<std::uint8_t, 7> kBytes{0, 0, 0, 8, 0, 4, 20};
  return kBytes[static_cast<std::size_t>(service)];
}

constexpr std::uint32_t wire_size(Framing framing, Opcode opcode, std::uint32_t payload_bytes,
                                  Service service = Service::kRc) {
  constexpr std::uint32_t kEthernet = kPreambleAndGap + 14 + 4;    // with the FCS
  constexpr std::uint32_t kLocal = kInfiniBandDelimiters + 8 + 2;  // LRH and VCRC
  // Then a GRH, or IP and UDP.
  constexpr std::array<std::uint32_t, 5> kOuter{kEthernet + 40, kEthernet + 20 + 8, kEthernet + 40 + 8,
                                                kLocal, kLocal + 40};
  const std::uint32_t size = kOuter[static_cast<std::size_t>(framing)] + 12 + 4 /* BTH and ICRC */ +
                             service_header_bytes(service, opcode) + traits(opcode).extension_bytes +
                             ((payload_bytes + 3) & ~3U);
  return size < kSmallestWireSize && !is_infiniband(framing) ? kSmallestWireSize : size;
}

// The header fields below the transport. They are the same for all packets of a connection.
struct Route {
  HostId source = kNoHost;
  HostId destination = kNoHost;
  std::uint16_t udp_source_port = 0;
  Framing framing = Framing::kRoceV2Ipv4;
  std::uint8_t priority = 0;  // on InfiniBand, the virtual lane
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  bool ipv4 : 1 = true;          // otherwise its addresses are link-local
  bool reorderable : 1 = false;  // its receiver takes packets in any order, so switches may spread them
  bool flits : 1 = false;        // it crosses NVLink
};

// NVLink moves flits of 16 bytes: a header, an address unless it is a response, and up to 16 of data (Foley
// and Danskin, IEEE Micro 37(2), 2017).
inline constexpr std::uint32_t kFlitBytes = 16;
inline constexpr std::uint32_t kNvlinkMtu = 16 * kFlitBytes;
constexpr std::uint32_t flit_bytes(bool response, std::uint32_t payload_bytes) {
  return kFlitBytes * ((response ? 1 : 2) + (payload_bytes + kFlitBytes - 1) / kFlitBytes);
}

constexpr std::uint32_t wire_size(const Route& route, Opcode opcode, std::uint32_t payload_bytes,
                                  Service service) {
  if (!route.flits) return wire_size(route.framing, opcode, payload_bytes, service);
  const bool atomic = traits(opcode).operation == Operation::kAtomic || opcode == Opcode::kAtomicAcknowledge;
  return flit_bytes(traits(opcode).is_response(), atomic ? kFlitBytes : payload_bytes);
}
inline constexpr std::uint32_t kLargestPacket =
    wire_size(Framing::kRoceV2Ipv6, Opcode::kWriteOnlyWithImmediate, kLargestMtu, Service::kDc);

// Which work a packet belongs to. It is for observers only, and takes no room on the wire.
struct WorkId {
  std::uint32_t qp = 0;  // at the source
  std::uint16_t wqe = 0;
};

// What UD, XRC and DC add to a request. DC's format is not published, so its fields are our own.
struct ServiceHeader {
  std::uint64_t key = 0;  // the Q_Key, or a DC target's access key
  std::uint32_t source_qp = 0;
  std::uint32_t xrc_srq = 0;
  std::uint32_t connection = 0;  // counts the DC connections that the source has made
  Psn first_psn{};               // of that connection
};

using Payload = std::array<std::byte, kLargestMtu>;

class Port;

// The ports by which a connection's packets will leave the next switches, a byte for each, counted from 1. It
// spares them their tables, and holds as long as the routes of that edition do.
struct Itinerary {
  std::uint64_t ports = 0;
  std::uint32_t edition = 0;
};

// Switches touch only its first cache line, and most NICs the first two.
struct alignas(64) Packet {
  Packet* next = nullptr;
  Port* creditor = nullptr;  // on InfiniBand, the port whose credits it holds
  std::uint64_t itinerary = 0;
  std::uint32_t edition = 0;
  Route route;
  std::uint16_t wire_bytes = 0;
  std::uint16_t payload_bytes = 0;
  std::uint32_t ingress_port = 0;  // while a switch holds it
  Ecn ecn = Ecn::kNotCapable;      // on InfiniBand, the FECN bit
  std::uint8_t hops = 0;
  bool corrupt : 1 = false;
  bool is_cell : 1 = false;         // of a scheduled fabric; see cell.hpp
  bool in_deep_memory : 1 = false;  // while a virtual output queue holds it
  bool reduced : 1 = false;         // it is the sum of a group's contributions
  bool placed : 1 = false;          // it came early, and its payload is in memory already

  Service service = Service::kRc;
  Opcode opcode = Opcode::kAcknowledge;
  bool ack_request = false;
  bool solicited = false;
  std::uint8_t syndrome = 0;  // these two are the AETH
  std::uint32_t msn = 0;
  std::uint32_t destination_qp = 0;
  Psn psn;
  std::uint32_t immediate = 0;  // in network order, as posted; or the key to invalidate

  Payload* payload = nullptr;  // null when the source is sizes-only
  WorkId work;
  std::uint64_t virtual_address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t dma_length = 0;  // of an atomic, 4 or 8
  ServiceHeader header;
  AtomicOperands atomic;

  std::uint32_t frame_bytes() const {
    return wire_bytes - (is_infiniband(route.framing) ? kInfiniBandDelimiters : kPreambleAndGap);
  }
};

class PacketQueue {
 public:
  bool empty() const { return head_ == nullptr; }
  // The others follow through `next`.
  const Packet* front() const { return head_; }
  void push(Packet* packet) {
    packet->next = nullptr;
    (empty() ? head_ : tail_->next) = packet;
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

// Owns packets and payloads, and reuses them.
class PacketPool {
 public:
  // For partitions, each of which frees packets that others made. The surplus of one then serves the rest.
  void share_with(const PacketPool& other) { depot_ = other.depot_; }

  Packet* acquire() {
    if (free_ == nullptr) refill();
    Packet* packet = free_;
    free_ = packet->next;
    --spare_;
    return new (packet) Packet;
  }
  void release(Packet* packet) {
    if (packet->payload != nullptr) free_payloads_.push_back(packet->payload);
    packet->next = free_;
    free_ = packet;
    if (++spare_ == 4 * kBatch) give_batch();
  }
  Packet* copy(const Packet& original);
  // Gives the packet a payload buffer unless it has one.
  Payload& payload_of(Packet& packet);

 private:
  static constexpr std::size_t kBatch = 256;
  struct Slab {
    alignas(Packet) std::array<std::byte, kBatch * sizeof(Packet)> room;  // `acquire` initializes it
  };
  struct Depot;
  static std::shared_ptr<Depot> make_depot();
  [[gnu::noinline]] void refill();
  [[gnu::noinline]] void give_batch();

  Packet* free_ = nullptr;
  std::size_t spare_ = 0;
  std::shared_ptr<Depot> depot_ = make_depot();
  std::vector<Payload*> free_payloads_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  std::vector<std::unique_ptr<Payload>> payloads_;
};

}  // namespace verbatim::fabric
