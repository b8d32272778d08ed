// Sets up a queue's two iWARP connections through RDMA CM: see connector.hpp. On iWARP, the `gid` of an
// Endpoint is an IP address, and its `qp` is the TCP port on which the queue listens.
#include "core/detail/iwarp/connector.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <bit>

#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/queue/path.hpp"

namespace gdaki::detail {
namespace {

// These two limits are arbitrary. They only keep a set-up that cannot succeed from going on for ever.
constexpr int kResolveTimeoutMs = 2000;
constexpr int kMaxListenRetries = 16;
constexpr std::uint32_t kAnyPort = 0;
// An IPv4-mapped address has ten zero bytes, two 0xff bytes, and then the IPv4 address.
constexpr std::size_t kMappedIpv4Offset = 12;

union SocketAddress {
  sockaddr_in6 ipv6;
  sockaddr_in ipv4;
  sockaddr generic;

  SocketAddress(const Gid& gid, std::uint32_t port) : ipv6{} {
    ipv6.sin6_port = htons(static_cast<std::uint16_t>(port));  // Both families have the port at this offset.
    if (is_ipv4(gid)) {
      ipv4.sin_family = AF_INET;
      std::memcpy(&ipv4.sin_addr, &gid[kMappedIpv4Offset], sizeof ipv4.sin_addr);
    } else {
      ipv6.sin6_family = AF_INET6;
      ipv6.sin6_addr = std::bit_cast<in6_addr>(gid);
    }
  }
};

Gid gid_of(const sockaddr* address) {
  if (address->sa_family == AF_INET6)
    return std::bit_cast<Gid>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  Gid gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::memcpy(&gid[kMappedIpv4Offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
              sizeof(in_addr));
  return gid;
}

std::shared_ptr<rdma_event_channel> create_event_channel() {
  return own_or_throw(rdma_create_event_channel(), rdma_destroy_event_channel,
                      "open RDMA CM (is rdma_ucm loaded?)");
}

std::shared_ptr<rdma_cm_id> create_cm_id(const std::shared_ptr<rdma_event_channel>& channel) {
  rdma_cm_id* id = nullptr;
  rdma_create_id(channel.get(), &id, /*context=*/nullptr, RDMA_PS_TCP);
  return own_or_throw(id, rdma_destroy_id, "create an RDMA CM id", channel);
}

rdma_conn_param make_conn_param(std::uint32_t qp_number, std::uint32_t max_reads) {
  rdma_conn_param parameters{};
  parameters.qp_num = qp_number;
  parameters.initiator_depth = static_cast<std::uint8_t>(max_reads);
  parameters.responder_resources = static_cast<std::uint8_t>(max_reads);
  return parameters;
}

}  // namespace

// The GID of an iWARP device is not an IP address. So this function binds an RDMA CM id to each of the
// machine's addresses, and checks which device RDMA CM selects.
Gid find_iwarp_address(const std::string& device_name) {
  ifaddrs* first_interface = nullptr;
  getifaddrs(&first_interface);
  const auto interfaces = own_or_throw(first_interface, freeifaddrs, "list the network interfaces");
  const auto channel = create_event_channel();
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* interface = interfaces.get(); interface != nullptr; interface = interface->ifa_next) {
      if (interface->ifa_addr == nullptr || interface->ifa_addr->sa_family != family) continue;
      const Gid gid = gid_of(interface->ifa_addr);
      const auto id = create_cm_id(channel);
      SocketAddress address(gid, kAnyPort);
      const bool is_bound_to_device = rdma_bind_addr(id.get(), &address.generic) == 0 && id->verbs != nullptr;
      if (is_bound_to_device && ibv_get_device_name(id->verbs->device) == device_name) return gid;
    }
  }
  throw Error("RDMA CM finds no address on it; give its network interface an IP address");
}

Connector::Connector(const DeviceContext& context, std::uint32_t outbound_qp, std::uint32_t inbound_qp)
    : local_(make_endpoint(context, kAnyPort)),
      outbound_qp_(outbound_qp),
      inbound_qp_(inbound_qp),
      event_channel_(create_event_channel()) {
  local_.reads = std::min(local_.reads, static_cast<std::uint32_t>(context.limits.max_qp_init_rd_atom));
  fcntl(event_channel_->fd, F_SETFL, O_NONBLOCK);
  listen();
  local_.qp = ntohs(rdma_get_src_port(listener_.get()));
}

// RDMA CM chooses the port without knowing which ports TCP has given out, so its choice may be in use.
void Connector::listen() {
  for (int retries = 0;; ++retries) {
    listener_ = create_cm_id(event_channel_);
    SocketAddress address(local_.gid, kAnyPort);
    if (rdma_bind_addr(listener_.get(), &address.generic) == 0 &&
        rdma_listen(listener_.get(), /*backlog=*/1) == 0)
      return;
    if (errno != EADDRINUSE || retries == kMaxListenRetries)
      throw_on_error(errno, "listen for an iWARP connection");
  }
}

void Connector::connect(const Endpoint& peer, const ConnectOptions& options) {
  check_connectable(local_, peer, options);
  if (outbound_state_ != State::kIdle) throw Error("cannot connect: the queue is connected already");
  peer_ = peer;
  dscp_ = options.dscp;
  retries_left_ = options.retry_count;
  outbound_state_ = State::kConnecting;
  start_attempt();
}

void Connector::start_attempt() try {
  outbound_id_ = create_cm_id(event_channel_);
  std::uint8_t type_of_service = traffic_class_of(dscp_);
  rdma_set_option(outbound_id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type_of_service,
                  sizeof type_of_service);
  SocketAddress source(local_.gid, kAnyPort);
  SocketAddress destination(peer_.gid, /*port=*/peer_.qp);
  if (rdma_resolve_addr(outbound_id_.get(), &source.generic, &destination.generic, kResolveTimeoutMs) != 0)
    outbound_state_ = State::kFailed;
} catch (const Error&) {
  outbound_state_ = State::kFailed;
}

bool Connector::continue_attempt(int event_type) {
  switch (event_type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED: return rdma_resolve_route(outbound_id_.get(), kResolveTimeoutMs) == 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED: {
      rdma_conn_param parameters = make_conn_param(outbound_qp_, std::min(local_.reads, peer_.reads));
      return rdma_connect(outbound_id_.get(), &parameters) == 0;
    }
    case RDMA_CM_EVENT_ESTABLISHED: outbound_state_ = State::kConnected; return true;
    default: return false;
  }
}

void Connector::retry_or_fail() {
  if (retries_left_ == 0) {
    outbound_state_ = State::kFailed;
    return;
  }
  --retries_left_;
  start_attempt();
}

// Only the first connection is accepted. Destroying the id of a later one rejects that connection.
void Connector::accept(rdma_cm_id* id, std::uint32_t peer_reads) {
  const auto owned_id = own_or_throw(id, rdma_destroy_id, "accept a connection", event_channel_);
  rdma_conn_param parameters = make_conn_param(inbound_qp_, std::min(local_.reads, peer_reads));
  if (!inbound_id_ && rdma_accept(id, &parameters) == 0) inbound_id_ = owned_id;
}

void Connector::process_events() {
  // Once both connections are established no events are read, because the QPs report a broken connection.
  while (listener_ || outbound_state_ == State::kConnecting) {
    rdma_cm_event* received = nullptr;
    if (rdma_get_cm_event(event_channel_.get(), &received) != 0) return;
    const rdma_cm_event event = *received;
    rdma_ack_cm_event(received);
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      accept(event.id, event.param.conn.responder_resources);
    } else if (event.id == inbound_id_.get()) {
      // The inbound connection has been established or has failed, and no other will be accepted.
      listener_.reset();
    } else if (outbound_state_ == State::kConnecting && !continue_attempt(event.event)) {
      retry_or_fail();
    }
  }
}

}  // namespace gdaki::detail
