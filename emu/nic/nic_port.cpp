// The NIC's side that faces the fabric: its addresses, and the packets that leave and arrive.
#include <algorithm>
#include <bit>
#include <cerrno>

#include "emu/nic/nic.hpp"

namespace verbatim::nic {

using fabric::Framing;
using fabric::Packet;

// The priority comes from the service level, except on RoCEv2, where switches trust the DSCP.
fabric::Route Nic::route_for(const Path& path) const {
  const fabric::Route route{
      .source = id(),
      .priority =
          spec().service_level_priorities[path.service_level % spec().service_level_priorities.size()],
      .traffic_class = path.traffic_class,
      .hop_limit = path.hop_limit,
      .service_level = path.service_level,
      .is_ipv4 = false,
      .in_flits = spec().on_nvlink};
  return is_infiniband() ? infiniband_route(path, route) : roce_route(path, route);
}

// The LID decides the destination. If there is a GRH, its GID must agree. Otherwise the destination stays
// kNoHost, and the packets are dropped.
fabric::Route Nic::infiniband_route(const Path& path, fabric::Route route) const {
  route.framing = path.is_global ? Framing::kInfiniBandGlobal : Framing::kInfiniBand;
  if (path.remote_lid >= kFirstMulticastLid) {
    if (path.is_global && is_multicast(path.remote_gid))
      route.destination = groups().destination_of(path.remote_gid);
    return route;
  }
  const fabric::HostId host = host_of_lid(path.remote_lid);
  if (!path.is_global || host_of(path.remote_gid) == host) route.destination = host;
  return route;
}

// The source GID decides the framing. The destination must be of its address family, except for a RoCEv1
// multicast.
fabric::Route Nic::roce_route(const Path& path, fabric::Route route) const {
  const std::optional<GidKind> source = gids_.at(path.gid_index);
  if (!source) return route;
  route.is_ipv4 = is_ipv4(*source);
  route.framing = Framing::kRoceV1;
  if (is_v2(*source)) {
    route.framing = route.is_ipv4 ? Framing::kRoceV2Ipv4 : Framing::kRoceV2Ipv6;
    route.udp_source_port = path.udp_source_port;
    route.priority = spec().dscp_priorities[path.traffic_class >> kEcnBits];
  }
  const bool is_same_family = route.is_ipv4 == is_ipv4(path.remote_gid);
  if (is_multicast(path.remote_gid) && (is_same_family || !is_v2(*source))) {
    route.destination = groups().destination_of(path.remote_gid);
  } else if (is_same_family) {
    route.destination = host_of(path.remote_gid);
  }
  return route;
}

void Nic::raise_port_event(AsyncEvent event) {
  constexpr std::uint32_t kPortNumber = 1;
  for (EventSink* sink : subscribers_) sink->async_event(event, kPortNumber);
}

void Nic::set_has_address(bool has_address) {
  if (is_infiniband()) return;
  const bool has_table_changed = has_address ? gids_.restore_ipv4() : gids_.withdraw_ipv4();
  if (!has_table_changed) return;
  for (const auto& qp : qps_) {
    if (qp) qp->check_source_gid();
  }
  raise_port_event(AsyncEvent::kGidChange);
}

void Nic::link_changed(fabric::Port& port) {
  if (!port.is_up()) ++hardware_counters_.link_downed;
  raise_port_event(port.is_up() ? AsyncEvent::kPortActive : AsyncEvent::kPortError);
}

void Nic::attach_to_group(std::uint32_t qp, const Gid& group) {
  require(existing_qp(qp).is_datagram() && is_multicast(group), EINVAL,
          "only a UD QP can join a group, and the GID must be a multicast one");
  steering_.join_group(qp, groups().destination_of(group));
}

void Nic::detach_from_group(std::uint32_t qp, const Gid& group) {
  require(is_in_group(qp, group), EINVAL, "the QP is not in that group");
  steering_.leave_group(qp, groups().destination_of(group));
}

bool Nic::is_in_group(std::uint32_t qp, const Gid& group) const {
  return steering_.is_in_group(qp, groups().destination_of(group));
}

void Nic::send_management_datagram(const fabric::Route& route,
                                   std::span<const std::byte, kMadBytes> datagram) {
  Packet* packet = packets().acquire();
  packet->route = route;
  packet->work.qp = kManagementQp;
  fabric::RdmaHeaders& headers =
      packet->make_rdma(fabric::Service::kUd, fabric::Opcode::kSendOnly, kMadBytes);
  headers.destination_qp = kManagementQp;
  headers.source_qp = kManagementQp;
  headers.qkey = kManagementQkey;
  std::ranges::copy(datagram, packets().payload_of(*packet).begin());
  transmitter_for(route).send_control_packet(packet);
}

// Packets to the NIC itself cross a port that is connected to itself, at the rate of the port that faces the
// fabric.
Transmitter& Nic::loopback() {
  if (!loopback_) {
    loopback_ = std::make_unique<Transmitter>(*this, kLoopbackPort, send_engine_, /*traffic=*/nullptr);
    fabric::Port::connect(loopback_->port(), loopback_->port(), {.rate = port().link().rate, .delay = 0ns});
  }
  return *loopback_;
}

Packet* Nic::dequeue(fabric::Port& port, unsigned priority) {
  const bool is_wire = port.index() == kWirePort;
  Transmitter& transmitter = is_wire ? wire_ : *loopback_;
  Packet* packet = nullptr;
  while (true) {
    packet = transmitter.dequeue(priority);
    if (packet == nullptr) return nullptr;
    if (packet->payload_bytes <= spec().mtu) break;
    ++hardware_counters_.port_xmit_discards;
    drop(port, packet, fabric::DropReason::kOverMtu);
  }
  if (!is_wire) return packet;
  hardware_counters_.sent.add(*packet);
  // No switch sends a multicast packet back to its source, so the NIC's own members get it by loopback. The
  // members of a group whose datagrams the switches add up get only the sum.
  const fabric::HostId destination = packet->route.destination;
  if (fabric::is_group(destination) && groups().members(destination).contains(id()) &&
      groups().reduction(destination) == fabric::Reduction::kNone)
    loopback().send_control_packet(packets().copy(*packet));
  return packet;
}

[[gnu::flatten]] void Nic::receive(fabric::Port& port, Packet* packet) {
  if (packet->route.destination != id() && !fabric::is_group(packet->route.destination))
    return drop(port, packet, fabric::DropReason::kNoRoute);
  if (packet->payload_bytes > spec().mtu) {
    ++hardware_counters_.port_rcv_errors;
    return drop(port, packet, fabric::DropReason::kOverMtu);
  }
  if (port.index() == kLoopbackPort) return accept(port, packet);
  // The hostile schedule (a mode that adds random but legal delays) delays some of the packets that may be
  // reordered, as if they had taken a longer path. The share is arbitrary.
  const Time delay = packet->route.is_reorderable ? hostile_delay(/*probability=*/0.05) : Time{};
  if (delay > Time{}) return schedule(now() + delay, receive_delayed_, std::bit_cast<std::uint64_t>(packet));
  receive_buffer_.add(packet);
}

void Nic::receive_delayed(std::uint64_t packet) { receive_buffer_.add(std::bit_cast<Packet*>(packet)); }

void Nic::drop(const fabric::Port& port, Packet* packet, fabric::DropReason reason) {
  if (reason == fabric::DropReason::kCorrupt) ++hardware_counters_.port_rcv_errors;
  Node::drop(port, packet, reason);
}

[[gnu::flatten]] void Nic::accept(const fabric::Port& port, Packet* packet) {
  if (fabric::Observer* observer = context().packet_observer) observer->delivered(port, *packet);
  if (port.index() == kWirePort) hardware_counters_.received.add(*packet);
  // The digest leaves out the PSN, which many programs draw at random.
  std::uint64_t identity = packet->wire_bytes;
  if (const auto* headers = std::get_if<fabric::RdmaHeaders>(&packet->body))
    identity |= std::uint64_t{headers->destination_qp} << 40 | static_cast<std::uint64_t>(headers->opcode)
                                                                   << 16;
  digest_.add(static_cast<std::uint64_t>(now().count()));
  digest_.add(identity);
  return_credits(*packet, now());
  steering_.deliver(*packet);
  packets().release(packet);
}

}  // namespace verbatim::nic
