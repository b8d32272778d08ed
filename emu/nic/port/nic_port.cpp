// The NIC's side that faces the wire: its addresses, and the packets that leave and arrive.
#include <algorithm>
#include <bit>
#include <cerrno>

#include "emu/nic/nic.hpp"
#include "emu/sim/prefetch.hpp"

namespace verbatim::nic {
namespace {

using fabric::Framing;
using fabric::Packet;

constexpr std::uint32_t kManagementQp = 1;
constexpr std::uint32_t kManagementQkey = 0x80010000;

}  // namespace

// Switches trust DSCP in RoCEv2. The other framings take their priority from the service level.
fabric::Route Nic::route_for(const Path& path) const {
  fabric::Route route{.source = id(),
                      .priority = spec_.service_lanes[path.service_level & 15],
                      .traffic_class = path.traffic_class,
                      .hop_limit = path.hop_limit,
                      .service_level = path.service_level,
                      .ipv4 = false,
                      .flits = spec_.on_nvlink};
  const bool to_group = is_multicast(path.remote_gid);
  if (is_infiniband()) {
    route.framing = path.global ? Framing::kInfiniBandGlobal : Framing::kInfiniBand;
    const fabric::HostId host = path.remote_lid - 1U;
    if (path.remote_lid >= kFirstMulticastLid) {
      if (path.global && to_group) route.destination = groups().destination_of(path.remote_gid);
    } else if (!path.global || host_of(path.remote_gid) == host) {
      route.destination = host;
    }
    return route;
  }
  const std::optional<GidKind> kind = gids_.at(path.gid_index);
  if (!kind) return route;
  route.ipv4 = is_ipv4(*kind);
  route.framing = Framing::kRoceV1;
  if (is_v2(*kind)) {
    route.framing = route.ipv4 ? Framing::kRoceV2Ipv4 : Framing::kRoceV2Ipv6;
    route.udp_source_port = path.udp_source_port;
    route.priority = spec_.dscp_priorities[path.traffic_class >> 2];
  }
  if (to_group && (!is_v2(*kind) || route.ipv4 == is_ipv4(path.remote_gid))) {
    route.destination = groups().destination_of(path.remote_gid);
  } else if (route.ipv4 == is_ipv4(path.remote_gid)) {
    route.destination = host_of(path.remote_gid);
  }
  return route;
}

void Nic::announce(AsyncEvent event) {
  for (EventSink* sink : subscribers_) sink->async_event(event, 1);
}

void Nic::set_has_address(bool has) {
  if (is_infiniband() || !(has ? gids_.restore_ipv4() : gids_.withdraw_ipv4())) return;
  for (const auto& pair : qps_) {
    if (pair) pair->check_source_gid();
  }
  announce(AsyncEvent::kGidChange);
}

void Nic::link_changed(fabric::Port& port) {
  count_.link_downed += port.up() ? 0 : 1;
  announce(port.up() ? AsyncEvent::kPortActive : AsyncEvent::kPortError);
}

void Nic::attach(std::uint32_t qp, const Gid& group) {
  require(existing_qp(qp).is_datagram() && is_multicast(group), EINVAL,
          "only a UD QP joins, and only a multicast GID");
  const fabric::HostId destination = groups().destination_of(group);
  std::set<std::uint32_t>& members = attached_[destination];
  require(members.size() < kMostQpsInGroup || members.contains(qp), ENOMEM, "the group is full");
  members.insert(qp);
  groups().members(destination).insert(id());
}

void Nic::detach(std::uint32_t qp, const Gid& group) {
  require(is_member(qp, group), EINVAL, "the QP is not in that group");
  leave(qp, groups().destination_of(group));
}

void Nic::leave(std::uint32_t qp, fabric::HostId group) {
  attached_[group].erase(qp);
  if (attached_[group].empty()) groups().members(group).erase(id());
}

bool Nic::is_attached(std::uint32_t qp) const {
  return std::ranges::any_of(attached_, [&](const auto& entry) { return entry.second.contains(qp); });
}

void Nic::send_management(const fabric::Route& route, std::span<const std::byte, kMadBytes> datagram) {
  Packet* packet = packets().acquire();
  packet->route = route;
  packet->service = fabric::Service::kUd;
  packet->opcode = fabric::Opcode::kSendOnly;
  packet->payload_bytes = kMadBytes;
  packet->wire_bytes =
      static_cast<std::uint16_t>(wire_size(route, packet->opcode, kMadBytes, packet->service));
  packet->destination_qp = packet->work.qp = kManagementQp;
  packet->header = {kManagementQkey, kManagementQp};
  std::ranges::copy(datagram, packets().payload_of(*packet).begin());
  transmitter_for(route).send(packet);
}

Transmitter& Nic::loopback() {
  if (!loopback_) {
    loopback_ = std::make_unique<Transmitter>(*this, 1, engine_, nullptr);
    fabric::Port::connect(loopback_->port(), loopback_->port(), {port().link().rate, 0ns});
  }
  return *loopback_;
}

Packet* Nic::dequeue(fabric::Port& port, unsigned priority) {
  Transmitter& transmitter = port.index() == 0 ? wire_ : *loopback_;
  Packet* packet = transmitter.dequeue(priority);
  while (packet != nullptr && packet->payload_bytes > spec_.mtu) {
    ++count_.port_xmit_discards;
    drop(port, packet, fabric::DropReason::kOverMtu);
    packet = transmitter.dequeue(priority);
  }
  if (packet == nullptr || port.index() != 0) return packet;
  count_.sent.add(*packet);
  // No switch sends a multicast packet back, so the NIC's own members get it by loopback.
  if (const fabric::HostId to = packet->route.destination; fabric::is_group(to) &&
                                                           groups().members(to).contains(id()) &&
                                                           groups().reduction(to) == fabric::Reduction::kNone)
    loopback().send(packets().copy(*packet));
  return packet;
}

[[gnu::flatten]] void Nic::receive(fabric::Port& port, Packet* packet) {
  if (packet->route.destination != id() && !fabric::is_group(packet->route.destination))
    return drop(port, packet, fabric::DropReason::kNoRoute);
  if (packet->payload_bytes > spec_.mtu) {
    ++count_.port_rcv_errors;
    return drop(port, packet, fabric::DropReason::kOverMtu);
  }
  if (port.index() != 0) return accept(port, packet);
  // A hostile schedule makes the path of a packet that may be overtaken longer.
  if (const Time detour = packet->route.reorderable ? stall(0.05) : Time{}; detour > Time{})
    return schedule(now() + detour, receive_late_, std::bit_cast<std::uint64_t>(packet));
  receive_buffer_.add(packet);
}

void Nic::anticipate_receive(const fabric::Port& /*port*/, const Packet& packet, unsigned depth) const {
  if (depth == 1) {
    sim::fetch_ahead(&packet.destination_qp);
    sim::fetch_ahead(qps_.data());
    return sim::fetch_ahead(&engine_, &count_.received + 1);
  }
  const QueuePair* const pair = qp(packet.destination_qp);
  if (pair == nullptr) return;
  const bool is_response = traits(packet.opcode).is_response();
  depth == 2 ? pair->prefetch(is_response) : pair->prefetch_beyond(is_response);
}

void Nic::receive_late(std::uint64_t packet) { receive_buffer_.add(std::bit_cast<Packet*>(packet)); }

void Nic::drop(const fabric::Port& port, Packet* packet, fabric::DropReason reason) {
  count_.port_rcv_errors += static_cast<std::uint64_t>(reason == fabric::DropReason::kCorrupt);
  Node::drop(port, packet, reason);
}

void Nic::accept(const fabric::Port& port, Packet* packet) {
  if (medium_.follower != nullptr) medium_.follower->delivered(port, *packet);
  if (port.index() == 0) count_.received.add(*packet);
  // Without the PSN, which many programs draw at random.
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(std::uint64_t{packet->destination_qp} << 40 | static_cast<std::uint64_t>(packet->opcode) << 16 |
              packet->wire_bytes);
  return_credits(*packet, now());
  QueuePair* const pair = packet->route.destination == id() ? qp(packet->destination_qp) : nullptr;
  pair != nullptr ? pair->receive(*packet) : deliver_elsewhere(*packet);
  packets().release(packet);
}

// To the members of a group, or to QP 1.
void Nic::deliver_elsewhere(const Packet& packet) {
  if (packet.route.destination != id()) {
    if (packet.destination_qp != kMulticastQp) return;
    for (const std::uint32_t member : attached_[packet.route.destination]) {
      const bool own = !packet.reduced && packet.route.source == id() && packet.header.source_qp == member;
      if (!own || !qp(member)->spec().ignores_own_multicast) qp(member)->receive(packet);
    }
  } else if (packet.destination_qp == kManagementQp && agent_ != nullptr &&
             packet.header.key == kManagementQkey && packet.payload_bytes == kMadBytes &&
             packet.payload != nullptr) {
    agent_->received(*this, packet.route, std::span(*packet.payload).first<kMadBytes>());
  }
}

}  // namespace verbatim::nic
