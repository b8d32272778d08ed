// The parts of the connection manager that send no message: ids, ports, address and route resolution, and
// multicast groups. An id is an rdma_cm_id. In this file, a host is an emulated machine, but fabric::HostId
// and nic::host_of give the number of a NIC, because the fabric calls each NIC a host.
#include "emu/kernel/cm/manager.hpp"

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>

#include "emu/kernel/cm/channel.hpp"
#include "emu/kernel/device_info.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;

// Returns whether `id`, if it is bound to `bound`, receives what is sent to `destination`.
bool address_matches(const Id& id, const Endpoint& bound, const Endpoint& destination) {
  if (bound.address == destination.address) return true;
  if (!bound.is_wildcard()) return false;
  const bool matches_both_families = !bound.is_ipv4() && !id.is_af_only;
  return matches_both_families || bound.family() == destination.family();
}

// Maps an IP multicast address to an InfiniBand multicast GID. This follows section 4 of RFC 4391, with the
// signature that Linux uses for its own port spaces.
nic::Gid infiniband_multicast_gid(const Endpoint& group) {
  const std::uint8_t signature = group.is_ipv4() ? 0x40 : 0x60;
  nic::Gid gid{0xff, 0x12, signature, 0x1b, 0xff, 0xff, 0, 1};
  std::copy(group.address.begin() + kIpv4Offset, group.address.end(), gid.begin() + kIpv4Offset);
  if (group.is_ipv4()) gid[kIpv4Offset] &= 0x0f;  // An IPv4 group ID has 28 bits.
  return gid;
}

}  // namespace

Manager::Manager(machine::Cluster& cluster, const bool& is_free_running)
    : Component(cluster.scheduler()), cluster_(cluster), is_free_running_(is_free_running) {
  for (fabric::HostId nic_id = 0; nic_id < cluster.nic_count(); ++nic_id)
    cluster.nic(nic_id).set_management_agent(this);
}

Manager::~Manager() {
  for (fabric::HostId nic_id = 0; nic_id < cluster_.nic_count(); ++nic_id)
    cluster_.nic(nic_id).set_management_agent(nullptr);
}

Id& Manager::create_id(Channel& channel, std::uint16_t port_space, fabric::Service service) {
  constexpr std::uint32_t kPsnCount = 1U << 24;
  const std::uint32_t number = next_number_++;
  Id& id = ids_[number];
  id.number = number;
  id.channel = &channel;
  id.port_space = port_space;
  id.service = service;
  id.receive_psn = static_cast<std::uint32_t>(random().below(kPsnCount));
  return id;
}

Id& Manager::get_id(std::uint32_t number) {
  const auto found = ids_.find(number);
  require(found != ids_.end(), ENOENT, "the id is unknown");
  return found->second;
}

void Manager::destroy_ids_of(const Channel& channel) {
  for (auto next = ids_.begin(); next != ids_.end();) {
    Id& id = next->second;
    ++next;  // destroy_id erases the current entry.
    if (id.channel == &channel) destroy_id(id);
  }
}

void Manager::report_event(Id& id, EventType type, int status, rdma_ucm_event_resp response) {
  if (id.user_handle == 0) return;  // The process has not accepted this id, and could not recognize it.
  response.uid = id.user_handle;
  response.id = id.number;
  response.event = static_cast<std::uint32_t>(type);
  response.status = static_cast<std::uint32_t>(status);
  id.channel->enqueue_event({.owner_id = id.number, .response = response});
}

nic::Nic* Manager::find_nic(const nic::Gid& address) {
  const fabric::HostId nic_id = nic::host_of(address);
  if (nic_id >= cluster_.nic_count()) return nullptr;
  nic::Nic& nic = cluster_.nic(nic_id);
  // A scenario can withdraw the IPv4 address of a RoCE port.
  const bool has_ipv4 = nic.is_infiniband() || nic.gids().find(nic::GidKind::kIpv4V2).has_value();
  return has_ipv4 || !nic::is_ipv4(address) ? &nic : nullptr;
}

// With `may_share`, the port does not count as taken by an id that allows reuse and is not listening.
bool Manager::is_port_taken(const Id& id, const Endpoint& local, bool may_share) const {
  for (const auto& [number, other] : ids_) {
    if (&other == &id || other.state == IdState::kIdle || other.is_passive) continue;
    const bool is_same_port = other.local.port == local.port && other.port_space == id.port_space &&
                              other.channel->host() == id.channel->host();
    if (!is_same_port) continue;
    const bool overlaps =
        address_matches(id, local, other.local) || address_matches(other, other.local, local);
    const bool is_shared = may_share && other.reuses_address && other.state != IdState::kListening;
    if (overlaps && !is_shared) return true;
  }
  return false;
}

std::uint16_t Manager::choose_ephemeral_port(const Id& id, Endpoint local) {
  // This is Linux's default range.
  constexpr std::uint16_t kFirstEphemeralPort = 32768;
  constexpr std::uint16_t kEphemeralPortCount = 28232;
  const std::uint64_t start = random().below(kEphemeralPortCount);
  for (unsigned i = 0; i < kEphemeralPortCount; ++i) {
    local.port = static_cast<std::uint16_t>(kFirstEphemeralPort + (start + i) % kEphemeralPortCount);
    if (!is_port_taken(id, local, /*may_share=*/false)) return local.port;
  }
  throw nic::CommandError(EADDRNOTAVAIL, "all ephemeral ports are in use");
}

void Manager::bind(Id& id, Endpoint local) {
  require(id.state == IdState::kIdle, EINVAL, "the id is already bound");
  nic::Nic* const nic = find_nic(local.address);
  const bool is_on_this_host = nic != nullptr && host_of(*nic) == id.channel->host();
  require(local.is_wildcard() || local.is_loopback() || is_on_this_host, EADDRNOTAVAIL,
          "this host does not have that address");
  if (local.port == 0) {
    local.port = choose_ephemeral_port(id, local);
  } else {
    require(!is_port_taken(id, local, id.reuses_address), EADDRINUSE, "the port is in use");
  }
  id.local = local;
  id.nic = nic;
  id.state = IdState::kBound;
}

void Manager::listen(Id& id) {
  if (id.state == IdState::kIdle) bind(id, Endpoint::wildcard(IpFamily::kIpv4));
  require(id.state == IdState::kBound, EINVAL, "the id is already in use");
  require(!is_port_taken(id, id.local, /*may_share=*/false), EADDRINUSE, "the port is in use");
  id.state = IdState::kListening;
}

Id* Manager::find_listener(std::optional<std::uint32_t> host, std::uint16_t port_space,
                           const Endpoint& destination) {
  for (auto& [number, id] : ids_) {
    if (id.state != IdState::kListening || (host && id.channel->host() != *host)) continue;
    if (id.port_space == port_space && id.local.port == destination.port &&
        address_matches(id, id.local, destination))
      return &id;
  }
  return nullptr;
}

void Manager::set_path(Id& id, fabric::HostId peer_nic, bool is_ipv4) {
  constexpr std::uint8_t kDefaultHopLimit = 64;
  nic::Path& path = id.path;
  if (id.nic->is_infiniband()) {
    path.is_global = false;
    path.remote_gid = nic::gid_of(peer_nic, /*ipv4=*/false);
    path.remote_lid = nic::lid_of(peer_nic);
    return;
  }
  path.is_global = true;
  path.remote_gid = nic::gid_of(peer_nic, is_ipv4);
  path.remote_lid = 0;
  const nic::GidKind source_kind = is_ipv4 ? nic::GidKind::kIpv4V2 : nic::GidKind::kLinkLocalV2;
  // If the port lacks such a GID, the index is left out of range, so that the path cannot be used.
  path.gid_index = id.nic->gids().find(source_kind).value_or(nic::kGidTableSize);
  path.hop_limit = kDefaultHopLimit;
  // As in Linux, the top three bits of the type of service give the service level, and a hash of the two
  // ports gives the flow label. The passive end takes its label from the request instead.
  path.service_level = path.traffic_class >> 5;
  if (!id.is_passive) {
    const std::uint16_t remote_port = id.remote ? id.remote->port : 0;
    path.flow_label = (id.local.port * 31U + remote_port) & kFlowLabelMask;
  }
  path.udp_source_port = ibv_flow_label_to_udp_sport(path.flow_label);
}

// All emulated hosts share the real machine's loopback interface. So a loopback address means whichever host
// listens on the port, and the caller's own host has priority.
std::uint32_t Manager::host_for_loopback(const Id& id, const Endpoint& destination) {
  const std::uint32_t own_host = id.channel->host();
  if (find_listener(own_host, id.port_space, destination) != nullptr) return own_host;
  const Id* const listener = find_listener(std::nullopt, id.port_space, destination);
  return listener != nullptr ? listener->channel->host() : own_host;
}

void Manager::resolve_address(Id& id, const Endpoint& local, Endpoint remote) {
  require(id.state == IdState::kIdle || id.state == IdState::kBound, EINVAL, "the id is already in use");
  const Endpoint& source = id.state == IdState::kBound ? id.local : local;
  require(source.family() == remote.family(), EINVAL, "the two addresses are of different families");
  if (id.state == IdState::kIdle) bind(id, local);
  if (remote.is_wildcard()) remote.address = Endpoint::loopback(remote.family()).address;

  // An id that is not bound to a NIC takes the one on the peer's rail, which has the same index in its host.
  const nic::Nic* peer = find_nic(remote.address);
  const nic::Nic* const rail_nic = id.nic != nullptr ? id.nic : peer;
  const std::uint32_t rail = rail_nic != nullptr ? index_in_host(*rail_nic) : 0;
  const std::uint32_t nics_per_host = cluster_.host_spec().nics;
  if (remote.is_loopback()) peer = &cluster_.nic(host_for_loopback(id, remote) * nics_per_host + rail);
  nic::Nic* const own = find_nic(nic::gid_of(id.channel->host() * nics_per_host + rail, remote.is_ipv4()));

  if (own == nullptr) return report_event(id, EventType::kAddressError, -ENODEV);
  if (peer == nullptr && !nic::is_multicast(remote.address)) {
    // An unused address in the NICs' subnet would get no answer to ARP. No NIC leads to any other address.
    const bool is_in_emulated_network = nic::host_of(remote.address) != fabric::kNoHost;
    return report_event(id, EventType::kAddressError, is_in_emulated_network ? -ETIMEDOUT : -ENODEV);
  }
  id.nic = own;
  id.remote = remote;
  if (id.local.is_wildcard())
    id.local.address = remote.is_loopback() ? remote.address : nic::gid_of(own->id(), remote.is_ipv4());
  set_path(id, peer != nullptr ? peer->id() : own->id(), remote.is_ipv4());
  id.state = IdState::kAddressResolved;
  report_event(id, EventType::kAddressResolved);
}

void Manager::resolve_route(Id& id) {
  require(id.state == IdState::kAddressResolved, EINVAL, "the address has not been resolved");
  // The process may have set the type of service since the address was resolved.
  set_path(id, nic::host_of(id.path.remote_gid), id.local.is_ipv4());
  id.mtu_code = mtu_bytes_to_code(id.nic->spec().mtu);
  id.state = IdState::kRouteResolved;
  report_event(id, EventType::kRouteResolved);
}

// This only gives the process the group's address. The fabric learns of a member when its QP is attached.
std::uint32_t Manager::join_multicast(Id& id, const Endpoint& group, std::uint64_t user_handle) {
  if (!id.is_datagram() || id.nic == nullptr)
    throw nic::CommandError(EINVAL, "only a datagram id that is bound to a device can join a group");
  require(nic::is_multicast(group.address), EINVAL, "the address is not a multicast address");
  Id sender = id;  // a copy, so that the id's own path stays as it is
  set_path(sender, id.nic->id(), group.is_ipv4());
  nic::Path& path = sender.path;
  path.is_global = true;
  if (id.nic->is_infiniband()) {
    path.remote_gid = infiniband_multicast_gid(group);
    path.remote_lid = nic::lid_of(id.nic->groups().destination_of(path.remote_gid));
  } else {
    path.remote_gid = group.address;
  }

  const std::uint32_t membership = next_number_++;
  id.membership_events_reported[membership] = 0;
  rdma_ucm_event_resp response{};
  response.uid = user_handle;
  response.id = id.number;
  response.event = static_cast<std::uint32_t>(EventType::kMulticastJoin);
  response.param.ud = {};
  response.param.ud.qp_num = nic::kMulticastQp;
  response.param.ud.qkey = kUdpQkey;
  response.param.ud.ah_attr = to_ah_attr(path);
  id.channel->enqueue_event({.owner_id = id.number, .membership = membership, .response = response});
  return membership;
}

std::uint32_t Manager::leave_multicast(const Channel& channel, std::uint32_t membership) {
  for (auto& [number, id] : ids_) {
    if (id.channel == &channel && id.membership_events_reported.contains(membership))
      return id.membership_events_reported.extract(membership).mapped();
  }
  throw nic::CommandError(ENOENT, "the membership is unknown");
}

}  // namespace verbatim::kernel::cm
