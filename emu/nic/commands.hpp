// The arguments of the NIC's commands. They are the same whether a command comes through verbs, through DEVX
// or from a `model` rank, which is a rank that lives inside the simulator. Objects name each other by their
// numbers, and 0 means none.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "emu/fabric/packet/opcode.hpp"
#include "emu/fabric/packet/psn.hpp"
#include "emu/memory/address_space.hpp"
#include "emu/nic/events.hpp"
#include "emu/nic/port/address.hpp"

namespace verbatim::nic {

using memory::Address;

// Limits as a ConnectX-7 reports them.
inline constexpr std::uint32_t kMaxQueueEntries = 32768;
inline constexpr std::uint32_t kMaxCqes = 1U << 22;
inline constexpr std::uint32_t kMaxSendWqeBytes = 1024;
inline constexpr std::uint32_t kMaxReceiveWqeBytes = 512;
inline constexpr std::uint32_t kMaxReads = 16;  // reads and atomics in flight on one QP
inline constexpr std::uint32_t kMaxMessageBytes = 1U << 30;
inline constexpr std::uint32_t kMaxQpsInGroup = 240;  // in one multicast group
inline constexpr std::uint32_t kMinMtu = 256;

inline constexpr std::uint32_t kMulticastQp = 0xffffff;  // the destination QP of a multicast packet
inline constexpr std::uint32_t kBasicBlockBytes = 64;    // the bytes in one slot of a send queue
inline constexpr std::uint32_t kSegmentBytes = 16;       // a WQE consists of such segments
inline constexpr std::uint32_t kDoorbellRecordBytes = 8;

// Identifies the NIC's accesses to memory, for the checker.
inline memory::Actor nic_actor(std::uint32_t qp = 0) { return {memory::Actor::Kind::kNic, qp}; }

// A refused command, with the errno that the driver would return.
class CommandError : public std::runtime_error {
 public:
  CommandError(int code, const char* reason) : std::runtime_error(reason), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

// Refuses the command unless the condition holds.
inline void require(bool condition, int code, const char* reason) {
  if (!condition) throw CommandError(code, reason);
}

// The values of ibv_access_flags.
enum Access : std::uint8_t {
  kLocalRead = 0,
  kLocalWrite = 1,
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kRemoteAtomic = 8,
  kAllAccess = 15,
};

// A memory region to register.
struct MemorySpec {
  memory::AddressSpace* space = nullptr;
  std::uint32_t pd = 0;
  Address address = 0;
  std::uint64_t length = 0;
  Address iova = 0;  // the address by which work requests refer to the first byte
  std::uint8_t access = 0;
  // With relaxed ordering, a write may pass earlier ones on PCIe. The emulated NIC never reorders them, but
  // the checker reports programs that depend on their order.
  bool relaxed_ordering = false;
};

struct CqSpec {
  memory::AddressSpace* space = nullptr;
  Address ring = 0;
  Address doorbell_record = 0;
  std::uint32_t entries = 0;
  std::uint32_t cqe_size = 64;
  bool collapsed = false;  // every CQE goes to the first slot
  bool ignore_overrun = false;
  bool notifies = false;  // whether arming the CQ raises completion events
  EventSink* events = nullptr;
};

struct SrqSpec {
  memory::AddressSpace* space = nullptr;
  std::uint32_t pd = 0;
  Address ring = 0;
  Address doorbell_record = 0;
  std::uint32_t entries = 0;
  std::uint32_t stride = 32;
  bool cyclic = false;  // entries are taken in ring order, and not by their links
  EventSink* events = nullptr;
  // Only an XRC SRQ has these three.
  std::uint32_t xrcd = 0;
  std::uint32_t cq = 0;
  std::uint32_t user_index = 0;
};

struct QpSpec {
  memory::AddressSpace* space = nullptr;
  std::uint32_t pd = 0;
  std::uint32_t uar = 0;
  std::uint32_t send_cq = 0;
  std::uint32_t receive_cq = 0;
  std::uint32_t user_index = 0;  // copied into each CQE
  Address ring = 0;              // the receive queue, followed by the send queue
  Address doorbell_record = 0;
  std::uint32_t send_blocks = 0;  // the size of the send queue, in basic blocks
  std::uint32_t receive_entries = 0;
  std::uint32_t receive_stride = kSegmentBytes;
  std::uint32_t srq = 0;  // in place of a receive queue of its own
  fabric::Service service = fabric::Service::kRc;
  EventSink* events = nullptr;
  std::uint32_t xrcd = 0;  // of an XRC receive QP
  bool ignores_own_multicast = false;
  std::uint64_t dc_key = 0;  // of a DC target; initiators must send the same key
  // A DC target answers each initiator through a hidden QP, which software never sees. Such a QP has the
  // target's number here.
  std::uint32_t dc_target = 0;

  bool is_dc_target() const { return service == fabric::Service::kDc && send_blocks == 0 && dc_target == 0; }
  bool can_receive() const { return receive_entries > 0 || srq != 0; }
  Address send_ring() const { return ring + std::uint64_t{receive_entries} * receive_stride; }
  std::uint64_t ring_bytes() const {
    return send_ring() - ring + std::uint64_t{send_blocks} * kBasicBlockBytes;
  }
};

// The values are the firmware's.
enum class QpState : std::uint8_t {
  kReset,
  kInit,
  kReadyToReceive,
  kReadyToSend,
  kSendQueueError,
  kError = 6
};

// An address vector: how to reach a peer.
struct Path {
  Gid remote_gid{};
  std::uint32_t flow_label = 0;
  std::uint16_t udp_source_port = 0;
  std::uint8_t gid_index = 0;
  std::uint8_t traffic_class = 0;  // DSCP in the upper six bits
  std::uint8_t service_level = 0;
  std::uint8_t hop_limit = 0;
  std::uint16_t remote_lid = 0;  // on InfiniBand
  bool is_global = false;        // on InfiniBand: packets have a GRH
};

struct QpAttributes {
  Path path;
  std::uint32_t remote_qp = 0;
  std::uint32_t mtu = kMinMtu;  // firmware reports this before one is set, and GPUNetIO relies on that
  fabric::Psn send_psn;
  fabric::Psn receive_psn;
  std::uint8_t access = 0;
  std::uint8_t timeout = 0;  // the ACK timeout is 4.096 us * 2^timeout, and 0 means none
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry = 0;  // 7 means for ever
  std::uint8_t min_rnr_timer = 0;
  std::uint8_t max_reads = 1;      // reads and atomics in flight as requester
  std::uint8_t max_responses = 1;  // the same as responder
  std::uint32_t qkey = 0;
};

}  // namespace verbatim::nic
