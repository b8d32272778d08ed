// The kernel's side of an rdma_cm_id, which is to the RDMA connection manager (CM) what a socket is to TCP.
// The Manager owns all ids, and each belongs to one Channel, through which it reports its events.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstdint>
#include <map>
#include <optional>

#include "emu/kernel/cm/endpoint.hpp"
#include "emu/kernel/cm/message_layout.hpp"

namespace verbatim::kernel::cm {

class Channel;

// The Q_Key of all datagram ids: RDMA_UDP_QKEY.
inline constexpr std::uint32_t kUdpQkey = 0x01234567;

// InfiniBand gives a timeout as an exponent n, which means 4.096 us * 2^n.
inline constexpr std::uint8_t kPacketLifetimeExponent = 16;
inline constexpr std::uint8_t kDefaultAckTimeoutExponent = kPacketLifetimeExponent + 2;

// The values of rdma_cm_event_type.
enum class EventType : std::uint8_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kMulticastJoin = 12,
  kTimewaitExit = 15,
};

// The states are in the order in which an id passes through them. The code compares them by that order.
enum class IdState : std::uint8_t {
  kIdle,
  kBound,
  kListening,
  kAddressResolved,
  kRouteResolved,
  kRequestSent,
  kRequestReceived,
  kReplySent,
  kReplyReceived,
  kEstablished,
  kDreqSent,
  kDreqReceived,
  kTimewait,
  kClosed,
};

// The active end of a connection is the id that sends the request, and the passive end is the id that is
// created when the request arrives.
struct Id {
  std::uint32_t number = 0;  // names the id in commands, and is also its communication ID in messages
  Channel* channel = nullptr;
  std::uint16_t port_space = 0;
  fabric::Service service = fabric::Service::kRc;
  // The value by which the process recognizes the id in an event. A passive id has 0 until it is accepted.
  std::uint64_t user_handle = 0;
  std::uint32_t events_reported = 0;
  // For each multicast membership, by its number, how many events it has reported.
  std::map<std::uint32_t, std::uint32_t> membership_events_reported{};
  IdState state = IdState::kIdle;

  // The addresses and the route.
  Endpoint local{};
  std::optional<Endpoint> remote{};
  bool is_passive = false;      // the id was created for an incoming request
  bool reuses_address = false;  // RDMA_OPTION_ID_REUSEADDR
  bool is_af_only = false;      // RDMA_OPTION_ID_AFONLY: an IPv6 wildcard does not also match IPv4
  nic::Nic* nic = nullptr;
  nic::Path path{};
  std::uint8_t mtu_code = 0;  // an ibv_mtu, or 0 until there is a route

  // What the two ends have agreed on. librdmacm copies these into the QP.
  std::uint32_t remote_comm_id = 0;
  std::uint32_t remote_qp = 0;
  std::uint32_t send_psn = 0;
  std::uint32_t receive_psn = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry = 0;
  std::uint8_t ack_timeout = kDefaultAckTimeoutExponent;

  // The exchange of messages that is in progress.
  std::uint64_t transaction_id = 0;
  Mad last_sent{};
  std::uint8_t retries_left = 0;
  Time timer_deadline = kNever;

  bool is_datagram() const { return service == fabric::Service::kUd; }
  // Returns whether a request has been sent or received, whatever became of it.
  bool has_started_connecting() const { return state >= IdState::kRequestSent; }
  // Returns whether the handshake has started and has not finished.
  bool is_connecting() const { return has_started_connecting() && state < IdState::kEstablished; }
};

// Converts a path to the form in which the CM's events and replies give it to the process.
ib_uverbs_ah_attr to_ah_attr(const nic::Path& path);

}  // namespace verbatim::kernel::cm
