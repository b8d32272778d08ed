#include "emu/kernel/cm/manager.hpp"

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "emu/kernel/cm/channel.hpp"

namespace verbatim::kernel::cm {
namespace {

using nic::require;
using State = Id::State;

// An IPv6 wildcard takes IPv4 too, unless told not to.
bool covers(const Id& id, const Endpoint& local, const Endpoint& wanted) {
  return local.address == wanted.address ||
         (local.is_any() && (local.ipv4() == wanted.ipv4() || (!local.ipv4() && !id.one_family)));
}

// RFC 4391, section 4, with the signature that Linux uses for its own port spaces.
nic::Gid infiniband_group(const Endpoint& group) {
  nic::Gid gid{0xff, 0x12, group.ipv4() ? std::uint8_t{0x40} : std::uint8_t{0x60}, 0x1b, 0xff, 0xff, 0, 1};
  std::copy(group.address.begin() + 12, group.address.end(), gid.begin() + 12);
  if (group.ipv4()) gid[12] &= 0x0f;
  return gid;
}

}  // namespace

ib_uverbs_ah_attr address_vector(const nic::Path& path) {
  ib_uverbs_ah_attr vector{{{}, path.flow_label, path.gid_index, path.hop_limit, path.traffic_class, 0},
                           path.remote_lid,
                           path.service_level,
                           0,
                           0,
                           static_cast<std::uint8_t>(path.global),
                           1,
                           0};
  std::ranges::copy(path.remote_gid, vector.grh.dgid);
  return vector;
}

Manager::Manager(machine::Cluster& cluster, const bool& loose)
    : Component(cluster.scheduler()), cluster_(cluster), loose_(loose) {
  for (fabric::HostId id = 0; id < cluster.nics(); ++id) cluster.nic(id).set_agent(this);
}

Manager::~Manager() {
  for (fabric::HostId id = 0; id < cluster_.nics(); ++id) cluster_.nic(id).set_agent(nullptr);
}

Id& Manager::create(Channel& channel, std::uint16_t port_space, fabric::Service service) {
  const std::uint32_t number = next_number_++;
  return ids_[number] = {.number = number,
                         .channel = &channel,
                         .port_space = port_space,
                         .service = service,
                         .receive_psn = static_cast<std::uint32_t>(random().below(1U << 24))};
}

Id& Manager::get(std::uint32_t number) {
  const auto found = ids_.find(number);
  require(found != ids_.end(), ENOENT, "no such identifier");
  return found->second;
}

void Manager::close(const Channel& channel) {
  for (auto next = ids_.begin(); next != ids_.end();) {
    if (Id& id = (next++)->second; id.channel == &channel) destroy(id);
  }
}

void Manager::raise(Id& id, EventType type, int status, rdma_ucm_event_resp fields) {
  if (id.user_handle == 0) return;
  fields.uid = id.user_handle;
  fields.id = id.number;
  fields.event = static_cast<std::uint32_t>(type);
  fields.status = static_cast<std::uint32_t>(status);
  id.channel->raise({id.number, 0, fields});
}

nic::Nic* Manager::owner_of(const nic::Gid& address) {
  const fabric::HostId owner = nic::host_of(address);
  if (owner >= cluster_.nics()) return nullptr;
  nic::Nic& nic = cluster_.nic(owner);
  return !nic::is_ipv4(address) || nic.is_infiniband() || nic.gids().find(nic::GidKind::kIpv4V2) ? &nic
                                                                                                 : nullptr;
}

bool Manager::port_is_taken(const Id& id, const Endpoint& local, bool to_listen) const {
  return std::ranges::any_of(ids_, [&](const auto& entry) {
    const Id& other = entry.second;
    return &other != &id && other.state != State::kIdle && !other.passive && other.local.port == local.port &&
           other.port_space == id.port_space && other.channel->host() == id.channel->host() &&
           (covers(id, local, other.local) || covers(other, other.local, local)) &&
           (to_listen || !id.reuses_address || !other.reuses_address || other.state == State::kListening);
  });
}

void Manager::bind(Id& id, Endpoint local) {
  constexpr std::uint16_t kFirstFreePort = 32768;  // Linux's default range
  constexpr std::uint16_t kFreePorts = 28232;
  require(id.state == State::kIdle, EINVAL, "the identifier is bound already");
  nic::Nic* const owner = owner_of(local.address);
  require(
      local.is_any() || local.is_loopback() || (owner != nullptr && host_of(*owner) == id.channel->host()),
      EADDRNOTAVAIL, "this host has no such address");
  if (local.port != 0) {
    require(!port_is_taken(id, local, false), EADDRINUSE, "the port is taken");
  } else {
    const std::uint64_t start = random().below(kFreePorts);
    for (unsigned tried = 0; tried == 0 || port_is_taken(id, local, true); ++tried) {
      require(tried < kFreePorts, EADDRNOTAVAIL, "no port is left");
      local.port = static_cast<std::uint16_t>(kFirstFreePort + (start + tried) % kFreePorts);
    }
  }
  id.local = local;
  id.nic = owner;
  id.state = State::kBound;
}

void Manager::listen(Id& id) {
  if (id.state == State::kIdle) bind(id, Endpoint::any(true));
  require(id.state == State::kBound, EINVAL, "the identifier is in use");
  require(!port_is_taken(id, id.local, true), EADDRINUSE, "the port is taken");
  id.state = State::kListening;
}

Id* Manager::find_listener(std::optional<std::uint32_t> host, std::uint16_t port_space,
                           const Endpoint& wanted) {
  const auto found = std::ranges::find_if(ids_, [&](const auto& entry) {
    const Id& id = entry.second;
    return id.state == State::kListening && id.port_space == port_space && id.local.port == wanted.port &&
           id.channel->host() == host.value_or(id.channel->host()) && covers(id, id.local, wanted);
  });
  return found != ids_.end() ? &found->second : nullptr;
}

// Linux takes the flow label from the two ports, and the service level of RoCE from the type of service.
void Manager::aim(Id& id, fabric::HostId peer, bool ipv4) {
  nic::Path& path = id.path;
  path.global = !id.nic->is_infiniband();
  path.remote_gid = nic::gid_of(peer, ipv4 && path.global);
  path.remote_lid = path.global ? 0 : nic::lid_of(peer);
  if (!path.global) return;
  path.gid_index = id.nic->gids()
                       .find(ipv4 ? nic::GidKind::kIpv4V2 : nic::GidKind::kLinkLocalV2)
                       .value_or(nic::kGidTableSize);
  path.hop_limit = 64;
  path.service_level = path.traffic_class >> 5;
  if (!id.passive) path.flow_label = (id.local.port * 31U + id.remote.value_or(Endpoint{}).port) & 0xfffff;
  path.udp_source_port = ibv_flow_label_to_udp_sport(path.flow_label);
}

// All hosts share the real loopback interface, so its address means whichever of them listens: this one
// first.
void Manager::resolve_address(Id& id, const Endpoint& local, Endpoint remote) {
  require(id.state == State::kIdle || id.state == State::kBound, EINVAL, "the identifier is in use");
  require((id.state == State::kBound ? id.local : local).ipv4() == remote.ipv4(), EINVAL,
          "the two families differ");
  if (id.state == State::kIdle) bind(id, local);
  const std::uint32_t host = id.channel->host();
  const std::uint32_t nics = cluster_.host().nics;
  if (remote.is_any())
    remote.address = remote.ipv4() ? nic::Gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}
                                   : std::bit_cast<nic::Gid>(in6addr_loopback);
  const nic::Nic* peer = owner_of(remote.address);
  const std::uint32_t rail = id.nic != nullptr ? index_of(*id.nic) : (peer != nullptr ? index_of(*peer) : 0);
  if (remote.is_loopback()) {
    const Id* listener = find_listener(host, id.port_space, remote);
    if (listener == nullptr) listener = find_listener(std::nullopt, id.port_space, remote);
    peer = &cluster_.nic((listener != nullptr ? listener->channel->host() : host) * nics + rail);
  }
  nic::Nic* const own = owner_of(nic::gid_of(host * nics + rail, remote.ipv4()));
  if (own == nullptr || (peer == nullptr && !nic::is_multicast(remote.address)))
    return raise(id, EventType::kAddressError,
                 own != nullptr && nic::host_of(remote.address) != fabric::kNoHost ? -ETIMEDOUT : -ENODEV);
  id.nic = own;
  id.remote = remote;
  if (id.local.is_any())
    id.local.address = remote.is_loopback() ? remote.address : nic::gid_of(own->id(), remote.ipv4());
  aim(id, (peer != nullptr ? peer : own)->id(), remote.ipv4());
  id.state = State::kAddressResolved;
  raise(id, EventType::kAddressResolved);
}

void Manager::resolve_route(Id& id) {
  require(id.state == State::kAddressResolved, EINVAL, "the address is not resolved");
  aim(id, nic::host_of(id.path.remote_gid), id.local.ipv4());
  id.mtu = static_cast<std::uint8_t>(std::countr_zero(id.nic->spec().mtu / 128));
  id.state = State::kRouteResolved;
  raise(id, EventType::kRouteResolved);
}

// The fabric learns of a member when its QP is attached.
std::uint32_t Manager::join(Id& id, const Endpoint& group, std::uint64_t user_handle) {
  if (!id.is_datagram() || id.nic == nullptr || !nic::is_multicast(group.address))
    throw nic::CommandError(EINVAL, "only a UD identifier with a device joins, and only a multicast address");
  Id sender = id;
  aim(sender, id.nic->id(), group.ipv4());
  nic::Path& path = sender.path;
  path.remote_gid = id.nic->is_infiniband() ? infiniband_group(group) : group.address;
  if (!std::exchange(path.global, true))
    path.remote_lid = nic::lid_of(id.nic->groups().destination_of(path.remote_gid));
  const std::uint32_t membership = next_number_++;
  id.memberships[membership] = 0;
  rdma_ucm_event_resp fields{};
  fields.uid = user_handle;
  fields.id = id.number;
  fields.event = static_cast<std::uint32_t>(EventType::kMulticastJoin);
  fields.param.ud = {nic::kMulticastQp, kUdpQkey, address_vector(path), {}, 0, {}};
  id.channel->raise({id.number, membership, fields});
  return membership;
}

std::uint32_t Manager::leave(const Channel& channel, std::uint32_t membership) {
  for (auto& [number, id] : ids_) {
    if (id.channel == &channel && id.memberships.contains(membership))
      return id.memberships.extract(membership).mapped();
  }
  throw nic::CommandError(ENOENT, "no such membership");
}

}  // namespace verbatim::kernel::cm
