#include "core/detail/iwarp/streams.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <bit>

#include "core/detail/devices/check.hpp"
#include "core/detail/queue/path.hpp"

namespace gdaki::detail {
namespace {

using Gid = std::array<std::uint8_t, 16>;

constexpr int kResolveMs = 2000;
constexpr std::size_t kIpv4At = 12;  // in a mapped address

union SocketAddress {
  sockaddr_in6 six;
  sockaddr_in four;
  sockaddr any;

  SocketAddress(const Gid& gid, std::uint32_t port) : six{} {
    six.sin6_port = htons(static_cast<std::uint16_t>(port));
    if (is_ipv4(gid)) {
      four.sin_family = AF_INET;
      std::memcpy(&four.sin_addr, &gid[kIpv4At], sizeof four.sin_addr);
    } else {
      six.sin6_family = AF_INET6;
      six.sin6_addr = std::bit_cast<in6_addr>(gid);
    }
  }
};

Gid gid_of(const sockaddr* address) {
  if (address->sa_family == AF_INET6)
    return std::bit_cast<Gid>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  Gid gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::memcpy(&gid[kIpv4At], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, sizeof(in_addr));
  return gid;
}

std::shared_ptr<rdma_event_channel> open_events() {
  return own(rdma_create_event_channel(), rdma_destroy_event_channel, "open RDMA CM (is rdma_ucm loaded?)");
}

std::shared_ptr<rdma_cm_id> create_id(const std::shared_ptr<rdma_event_channel>& events) {
  rdma_cm_id* id = nullptr;
  rdma_create_id(events.get(), &id, nullptr, RDMA_PS_TCP);
  return own(id, rdma_destroy_id, "make an RDMA CM id", events);
}

rdma_conn_param terms_for(std::uint32_t qp, std::uint32_t reads) {
  rdma_conn_param terms{};
  terms.qp_num = qp;
  terms.initiator_depth = terms.responder_resources = static_cast<std::uint8_t>(reads);
  return terms;
}

}  // namespace

// Its GID is no address, so RDMA CM is asked which device serves each of the machine's.
Gid iwarp_address(const std::string& device) {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const auto interfaces = own(first, freeifaddrs, "list the network interfaces");
  const auto events = open_events();
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
      if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != family) continue;
      const Gid gid = gid_of(one->ifa_addr);
      const auto id = create_id(events);
      SocketAddress address(gid, 0);
      if (rdma_bind_addr(id.get(), &address.any) == 0 && id->verbs != nullptr &&
          ibv_get_device_name(id->verbs->device) == device)
        return gid;
    }
  }
  throw Error("RDMA CM finds no address on it; give its network interface an IP address");
}

Streams::Streams(const Context& context, std::uint32_t outbound_qp, std::uint32_t inbound_qp)
    : own_(endpoint_of(context, 0)),
      outbound_qp_(outbound_qp),
      inbound_qp_(inbound_qp),
      events_(open_events()) {
  own_.reads = std::min(own_.reads, static_cast<std::uint32_t>(context.limits.max_qp_init_rd_atom));
  fcntl(events_->fd, F_SETFL, O_NONBLOCK);
  // RDMA CM chooses the port, unaware of which ones TCP has given out.
  for (int tries = 16; true; --tries) {
    listener_ = create_id(events_);
    SocketAddress address(own_.gid, 0);
    if (rdma_bind_addr(listener_.get(), &address.any) == 0 && rdma_listen(listener_.get(), 1) == 0) break;
    if (errno != EADDRINUSE || tries == 0) check(errno, "listen for an iWARP connection");
  }
  own_.qp = ntohs(rdma_get_src_port(listener_.get()));
}

void Streams::connect(const Endpoint& peer, const ConnectOptions& options) {
  check_connectable(own_, peer, options);
  if (state_ != State::kIdle) throw Error("cannot connect: the queue is connected already");
  peer_ = peer;
  options_ = options;
  state_ = State::kConnecting;
  dial();
}

void Streams::dial() try {
  outbound_ = create_id(events_);
  auto service = static_cast<std::uint8_t>(options_.dscp << 2);
  rdma_set_option(outbound_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, sizeof service);
  SocketAddress from(own_.gid, 0);
  SocketAddress to(peer_.gid, peer_.qp);
  if (rdma_resolve_addr(outbound_.get(), &from.any, &to.any, kResolveMs) != 0) state_ = State::kRefused;
} catch (const Error&) {
  state_ = State::kRefused;
}

bool Streams::continue_dialling(int event) {
  if (event == RDMA_CM_EVENT_ADDR_RESOLVED) return rdma_resolve_route(outbound_.get(), kResolveMs) == 0;
  if (event == RDMA_CM_EVENT_ESTABLISHED) state_ = State::kUp;
  if (event != RDMA_CM_EVENT_ROUTE_RESOLVED) return state_ == State::kUp;
  rdma_conn_param terms = terms_for(outbound_qp_, std::min(own_.reads, peer_.reads));
  return rdma_connect(outbound_.get(), &terms) == 0;
}

void Streams::accept(rdma_cm_id* id, std::uint32_t reads) {
  const auto caller = own(id, rdma_destroy_id, "take a connection", events_);
  rdma_conn_param terms = terms_for(inbound_qp_, std::min(own_.reads, reads));
  if (!inbound_ && rdma_accept(id, &terms) == 0) inbound_ = caller;
}

// Once both are up, the QPs themselves tell of a break.
void Streams::serve() {
  rdma_cm_event* taken = nullptr;
  while ((listener_ || state_ == State::kConnecting) && rdma_get_cm_event(events_.get(), &taken) == 0) {
    const rdma_cm_event event = *taken;
    rdma_ack_cm_event(taken);
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      accept(event.id, event.param.conn.responder_resources);
    } else if (event.id == inbound_.get()) {
      listener_.reset();
    } else if (state_ == State::kConnecting && !continue_dialling(event.event)) {
      if (options_.retry_count-- == 0) state_ = State::kRefused;
      if (state_ == State::kConnecting) dial();
    }
  }
}

}  // namespace gdaki::detail
