#include "emu/fabric/switches/deadlock.hpp"

#include <map>
#include <set>
#include <tuple>

namespace verbatim::fabric {
namespace {

// Node, port and priority, so that reports do not depend on addresses.
using Place = std::tuple<NodeId, std::uint32_t, unsigned>;

Place place_of(const Port& port, unsigned priority) { return {port.node().id(), port.index(), priority}; }

}  // namespace

std::vector<Queue> stalled_queues(std::span<const std::unique_ptr<Switch>> switches, Time age) {
  std::vector<Queue> stalled;
  for (const auto& node : switches) {
    node->for_each_waiting([&](const Port& port, Time since, const Packet& packet) {
      const unsigned priority = packet.route.priority;
      if (!port.blocked(priority) || node->now() - since < age) return;
      if (stalled.empty() || stalled.back().port != &port || stalled.back().priority != priority)
        stalled.push_back({&port, priority, 0});
      stalled.back().bytes += packet.frame_bytes();
    });
  }
  return stalled;
}

std::vector<std::vector<Queue>> find_deadlocks(std::span<const std::unique_ptr<Switch>> switches, Time age) {
  std::map<Place, Queue> stuck;
  for (const Queue& queue : stalled_queues(switches, age))
    stuck.emplace(place_of(*queue.port, queue.priority), queue);
  if (stuck.empty()) return {};
  // A queue waits for those of the next switch in which its earlier packets lie.
  std::map<Place, std::set<Place>> waits_for;
  for (const auto& node : switches) {
    node->for_each_waiting([&](const Port& port, Time /*since*/, const Packet& packet) {
      if (packet.is_cell && packet.creditor == nullptr) return;  // it was made here
      const unsigned priority = packet.route.priority;
      waits_for[place_of(node->port(packet.ingress_port).peer(), priority)].insert(place_of(port, priority));
    });
  }
  // One that waits for a host, or for any queue that may move, may move too.
  const auto may_move = [&](const auto& entry) {
    const std::set<Place>& others = waits_for[entry.first];
    return others.empty() ||
           !std::ranges::all_of(others, [&](const Place& other) { return stuck.contains(other); });
  };
  while (std::erase_if(stuck, may_move) > 0) {
  }

  std::vector<std::vector<Queue>> cycles;
  std::set<Place> seen;
  for (const auto& [start, unused] : stuck) {
    std::vector<Place> walk;
    Place at = start;
    for (; seen.insert(at).second; at = *waits_for[at].begin()) walk.push_back(at);
    walk.erase(walk.begin(), std::ranges::find(walk, at));
    if (walk.empty()) continue;
    std::ranges::rotate(walk, std::ranges::min_element(walk));
    std::vector<Queue>& cycle = cycles.emplace_back();
    for (const Place& place : walk) cycle.push_back(stuck.at(place));
  }
  return cycles;
}

}  // namespace verbatim::fabric
