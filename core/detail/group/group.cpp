#include "core/group.hpp"

#include <algorithm>

#include "core/detail/group/group_parts.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki {
namespace {

using detail::GroupParts;
using detail::Peer;

// What one end of a lane tells the other.
struct Offer {
  Endpoint endpoint;
  detail::SharedBlock rings;
};

// Returns the number of rails that all ranks with NICs have.
std::uint32_t agree_on_shape(const GroupParts& group, const GroupOptions& options, std::size_t nics) {
  struct Shape {
    std::array<std::uint32_t, 4> options;
    std::size_t nics;
  };
  if (options.rails == 0 || options.queues_per_rail == 0)
    throw Error("a group needs at least one rail, and one queue on each");
  const Shape mine{{options.rails, options.queues_per_rail, options.queue.depth, options.queue.receive_depth},
                   nics};
  std::size_t rails = SIZE_MAX;
  for (const Shape& theirs : group.world.all_gather(mine)) {
    if (theirs.options != mine.options)
      throw Error("the ranks of a group differ in rails, queues_per_rail, depth or receive_depth");
    if (theirs.nics > 0) rails = std::min({rails, theirs.nics, std::size_t{options.rails}});
  }
  return rails == SIZE_MAX ? 1 : static_cast<std::uint32_t>(rails);
}

// Opens the NICs too, if any is needed. They may need windows to be staged, which CUDA cannot share with a
// peer; that pair then needs NICs in its turn.
std::vector<detail::Choice> settle_transports(GroupParts& group, detail::Means& means, std::size_t rails) {
  while (true) {
    std::vector<detail::Choice> choices = detail::choose_transports(group.world, means);
    const bool uses_nics = std::ranges::any_of(choices, detail::uses_nic, &detail::Choice::transport);
    while (uses_nics && group.devices.size() < std::min(rails, means.nics.size())) {
      const Device& device = group.devices.emplace_back(means.nics[group.devices.size()]);
      group.windows_at = detail::placement(device, group.windows_at);
    }
    const std::uint8_t withdraws =
        group.windows_at == Location::kPinned &&
        std::ranges::count(choices, Transport::kPeer, &detail::Choice::transport) > 0;
    if (withdraws != 0)
      means.refusals[static_cast<std::size_t>(Transport::kPeer)] =
          "windows are staged through the host, for the NIC";
    if (std::ranges::count(group.world.all_gather(withdraws), 1) == 0) return choices;
  }
}

Offer open_lane(GroupParts& group, Peer& peer, std::uint32_t lane, const QueueOptions& options) {
  if (detail::uses_nic(peer.choice.transport)) {
    peer.queues.emplace_back(group.devices[lane % group.rails], group.location, options,
                             peer.choice.transport);
    return {peer.queues.back().endpoint(), {}};
  }
  if (lane == 0) peer.mappings = detail::table_of(group.location, std::vector<Mapping>(kMostMappings));
  const auto& memory = peer.mapped_queues.emplace_back(detail::home_of(group.location), options);
  if (options.receive_depth == 0) return {};
  return {{}, {memory.rings, peer.choice.transport}};
}

QueuePair* connect_lane(Peer& peer, std::uint32_t lane, const Offer& offer, const ConnectOptions& options) {
  if (detail::uses_nic(peer.choice.transport)) {
    peer.queues[lane].connect(offer.endpoint, options);
    return peer.queues[lane].handle();
  }
  const detail::QueueMemory& memory = peer.mapped_queues[lane];
  QueuePair state = memory.describe();
  WorkQueue theirs{};
  if (memory.layout.receive_depth > 0)
    theirs = describe_receives(memory.layout,
                               peer.their_rings.emplace_back(offer.rings.open(peer.choice.transport)).get());
  static_cast<WorkQueue&>(state) = theirs;
  state.traits = kMapped | kSystemFences;
  state.mappings = place<Mapping>(peer.mappings.data(), 0);
  memory.publish(state);
  return memory.handle();
}

const Peer& peer_of(const GroupParts& group, std::uint32_t rank) {
  if (rank >= group.peers.size())
    throw Error("there is no rank " + std::to_string(rank) + " among " + std::to_string(group.peers.size()));
  return group.peers[rank];
}

}  // namespace

detail::SharedBlock::SharedBlock(const Block& block, Transport transport)
    : data(block.data()),
      size(block.size()),
      offset(static_cast<std::size_t>(data - static_cast<std::byte*>(block.base()))) {
  if (transport == Transport::kPeer) handle = gpu::share(block.base());
}

std::shared_ptr<std::byte> detail::SharedBlock::open(Transport transport) const {
  if (transport != Transport::kPeer) return {std::shared_ptr<void>(), data};
  const std::shared_ptr<void> base = gpu::open(handle);
  return {base, static_cast<std::byte*>(base.get()) + offset};
}

Group::Group(const Bootstrap& world, Location location, const GroupOptions& options)
    : parts_(std::make_shared<GroupParts>(GroupParts{world, location})) {
  GroupParts& group = *parts_;
  detail::Means means(location);
  for (detail::Choice& choice : settle_transports(group, means, options.rails))
    group.peers.push_back({std::move(choice)});
  group.rails = agree_on_shape(group, options, group.devices.size());
  group.lanes = group.rails * options.queues_per_rail;
  while (group.devices.size() > group.rails) group.devices.pop_back();

  std::vector<Offer> offers;
  for (Peer& peer : group.peers) {
    for (std::uint32_t lane = 0; lane < group.lanes; ++lane)
      offers.push_back(open_lane(group, peer, lane, options.queue));
  }
  std::vector<QueuePair*> handles;
  for (const Offer& offer : world.all_to_all(offers)) {
    const auto index = static_cast<std::uint32_t>(handles.size());
    handles.push_back(
        connect_lane(group.peers[index / group.lanes], index % group.lanes, offer, options.connect));
  }
  group.handles = detail::table_of(location, handles);
  world.barrier();
}

GroupHandle Group::handle() const {
  return {parts_->world.rank(), parts_->world.size(), parts_->lanes, parts_->rails,
          place<QueuePair*>(parts_->handles.data(), 0)};
}

Transport Group::transport(std::uint32_t peer) const { return peer_of(*parts_, peer).choice.transport; }

std::string Group::explain(std::uint32_t peer) const {
  const Peer& chosen = peer_of(*parts_, peer);
  std::string text = name(chosen.choice.transport);
  for (std::uint32_t rail = 0; !chosen.queues.empty() && rail < parts_->rails; ++rail) {
    const Queue& queue = chosen.queues[rail];
    text += (rail == 0 ? " on " : ", ") + parts_->devices[rail].name() + " (" + name(queue.doorbell()) +
            " doorbell: " + queue.doorbell_reason() + ")";
  }
  return text + chosen.choice.passed_over;
}

}  // namespace gdaki
