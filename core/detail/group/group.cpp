// Builds a Group. The ranks choose a transport for each pair, agree on the number of rails, create their
// queues, exchange what the other ends need, and connect.
//
// A rail is one of a rank's NICs, and a lane is one of the queues to a peer. The mapped transports, `self`
// and `peer`, use loads and stores in place of a NIC. See Transport in core/queue.hpp.
#include "core/group.hpp"

#include <algorithm>

#include "core/detail/group/group_state.hpp"
#include "core/error.hpp"
#include "core/names.hpp"

namespace gdaki {
namespace {

using detail::GroupState;
using detail::Peer;
using detail::TransportChoice;

// What one end of a lane sends to the other end.
struct LaneInfo {
  Endpoint endpoint{};            // For a transport with a NIC.
  detail::ExportedBlock rings{};  // For a mapped transport, if the queue has receives.
};

// Checks that all ranks passed the same options. Returns the number of rails, which is limited by the rank
// that has opened the fewest NICs. Ranks that need no NIC do not count.
std::uint32_t agree_on_rails(const GroupState& group, const GroupOptions& options) {
  struct RankSettings {
    std::array<std::uint32_t, 4> options;
    std::size_t nic_count;
  };
  if (options.rails == 0 || options.queues_per_rail == 0)
    throw Error("a group needs at least one rail, and one queue on each");
  const RankSettings local{
      .options = {options.rails, options.queues_per_rail, options.queue.depth, options.queue.receive_depth},
      .nic_count = group.devices.size()};
  std::size_t rails = SIZE_MAX;
  for (const RankSettings& remote : group.world.all_gather(local)) {
    if (remote.options != local.options)
      throw Error("the ranks of a group differ in rails, queues_per_rail, depth or receive_depth");
    if (remote.nic_count > 0) rails = std::min({rails, remote.nic_count, std::size_t{options.rails}});
  }
  return rails == SIZE_MAX ? 1 : static_cast<std::uint32_t>(rails);
}

// Chooses the transport to each peer, and opens up to `rails` NICs if some peer needs them.
//
// A NIC that cannot access GPU memory forces the windows into pinned host memory, which CUDA IPC cannot
// share. The rank must then give up the transport `peer`. That can make other ranks need NICs too, so all
// ranks repeat the choice until none gives up.
std::vector<TransportChoice> choose_transports_and_open_nics(GroupState& group,
                                                             detail::Capabilities& capabilities,
                                                             std::size_t rails) {
  while (true) {
    std::vector<TransportChoice> choices = detail::choose_transports(group.world, capabilities);
    const bool needs_nics = std::ranges::any_of(choices, detail::uses_nic, &TransportChoice::transport);
    while (needs_nics && group.devices.size() < std::min(rails, capabilities.nic_names.size())) {
      const Device& device = group.devices.emplace_back(capabilities.nic_names[group.devices.size()]);
      group.window_location = detail::registrable_location(device, group.window_location);
    }
    const bool uses_peer = std::ranges::count(choices, Transport::kPeer, &TransportChoice::transport) > 0;
    const bool gives_up_peer = uses_peer && group.window_location == Location::kPinned;
    if (gives_up_peer)
      capabilities.unusable_reasons[Transport::kPeer] = "windows are staged through the host, for the NIC";
    const std::vector<std::uint8_t> ranks_giving_up =
        group.world.all_gather(static_cast<std::uint8_t>(gives_up_peer));
    if (std::ranges::count(ranks_giving_up, 1) == 0) return choices;
  }
}

// Creates this rank's end of a lane, and returns what the peer needs to connect to that end.
LaneInfo create_lane(GroupState& group, Peer& peer, std::uint32_t lane, const QueueOptions& options) {
  const Transport transport = peer.choice.transport;
  if (detail::uses_nic(transport)) {
    const Queue& queue = peer.nic_queues.emplace_back(group.devices[lane % group.rails], group.ring_location,
                                                      options, transport);
    return {.endpoint = queue.endpoint()};
  }
  if (lane == 0)
    peer.mapping_table = detail::upload_table(group.ring_location, std::vector<Mapping>(kMaxMappings));
  const auto& memory = peer.mapped_queues.emplace_back(detail::state_location(group.ring_location), options);
  if (options.receive_depth == 0) return {};
  return {.rings = detail::ExportedBlock(memory.rings, transport)};
}

// Connects this rank's end of a lane, and returns its handle.
QueuePair* connect_lane(Peer& peer, std::uint32_t lane, const LaneInfo& remote,
                        const ConnectOptions& options) {
  if (detail::uses_nic(peer.choice.transport)) {
    peer.nic_queues[lane].connect(remote.endpoint, options);
    return peer.nic_queues[lane].handle();
  }
  const detail::QueueMemory& memory = peer.mapped_queues[lane];
  WorkQueue peer_receives{};
  if (memory.layout.receive_depth > 0) {
    const auto& rings = peer.peer_rings.emplace_back(remote.rings.map(peer.choice.transport));
    peer_receives = make_receive_queue(memory.layout, rings.get());
  }
  QueuePair qp = memory.initial_state();
  // A mapped queue has no send queue. Those fields describe the peer's receive queue instead: see kIsMapped.
  static_cast<WorkQueue&>(qp) = peer_receives;
  qp.flags = kIsMapped | kNeedsSystemFences;
  qp.mappings = pointer_at<Mapping>(peer.mapping_table.data());
  memory.write_state(qp);
  return memory.handle();
}

const Peer& peer_at(const GroupState& group, std::uint32_t rank) {
  if (rank >= group.peers.size())
    throw Error("there is no rank " + std::to_string(rank) + " among " + std::to_string(group.peers.size()));
  return group.peers[rank];
}

}  // namespace

Group::Group(const Bootstrap& world, Location location, const GroupOptions& options)
    : state_(std::make_shared<GroupState>(GroupState{.world = world, .ring_location = location})) {
  GroupState& group = *state_;
  detail::Capabilities capabilities(location);
  for (TransportChoice& choice : choose_transports_and_open_nics(group, capabilities, options.rails))
    group.peers.push_back({.choice = std::move(choice)});
  group.rails = agree_on_rails(group, options);
  group.lanes = group.rails * options.queues_per_rail;
  while (group.devices.size() > group.rails) group.devices.pop_back();

  std::vector<LaneInfo> local_ends;
  for (Peer& peer : group.peers) {
    for (std::uint32_t lane = 0; lane < group.lanes; ++lane)
      local_ends.push_back(create_lane(group, peer, lane, options.queue));
  }
  const std::vector<LaneInfo> remote_ends = world.all_to_all(local_ends);
  std::vector<QueuePair*> handles;
  for (Peer& peer : group.peers) {
    for (std::uint32_t lane = 0; lane < group.lanes; ++lane)
      handles.push_back(connect_lane(peer, lane, remote_ends[handles.size()], options.connect));
  }
  group.queue_table = detail::upload_table(location, handles);
  world.barrier();  // No rank may send before all ranks have connected.
}

GroupHandle Group::handle() const {
  return {.rank = state_->world.rank(),
          .size = state_->world.size(),
          .lanes = state_->lanes,
          .rails = state_->rails,
          .queues = pointer_at<QueuePair*>(state_->queue_table.data())};
}

Transport Group::transport(std::uint32_t peer) const { return peer_at(*state_, peer).choice.transport; }

std::string Group::explain(std::uint32_t peer) const {
  const Peer& remote = peer_at(*state_, peer);
  std::string text = name(remote.choice.transport);
  if (detail::uses_nic(remote.choice.transport)) {
    for (std::uint32_t rail = 0; rail < state_->rails; ++rail) {
      const Queue& queue = remote.nic_queues[rail];
      text += (rail == 0 ? " on " : ", ") + state_->devices[rail].name() + " (" + name(queue.doorbell()) +
              " doorbell: " + queue.doorbell_reason() + ")";
    }
  }
  return text + remote.choice.rejected_transports;
}

}  // namespace gdaki
