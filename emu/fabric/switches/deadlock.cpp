#include "emu/fabric/switches/deadlock.hpp"

#include <map>
#include <set>

namespace verbatim::fabric {
namespace {

// Names a queue by numbers, so that the order of a report does not depend on addresses.
struct QueueId {
  QueueId(const Port& egress, unsigned queue_priority)
      : node(egress.node().id()), port(egress.index()), priority(queue_priority) {}
  auto operator<=>(const QueueId&) const = default;

  NodeId node;
  std::uint32_t port;
  unsigned priority;
};

using WaitGraph = std::map<QueueId, std::set<QueueId>>;

// A queue waits for those queues of the next switch that hold its earlier packets.
WaitGraph make_wait_graph(std::span<const std::unique_ptr<Switch>> switches) {
  WaitGraph waits_for;
  for (const auto& node : switches) {
    node->for_each_waiting([&](const Port& egress, Time /*last_moved*/, const Packet& packet) {
      // A scheduled switch's own cell has crossed no link yet, so no queue upstream waits for it.
      if (const bool was_made_here = packet.is_cell() && packet.credit_owner == nullptr; was_made_here)
        return;
      const unsigned priority = packet.route.priority;
      const Port& upstream = node->port(packet.ingress_port).peer();
      waits_for[QueueId(upstream, priority)].emplace(egress, priority);
    });
  }
  return waits_for;
}

}  // namespace

std::vector<Queue> find_stalled_queues(std::span<const std::unique_ptr<Switch>> switches, Time threshold) {
  std::vector<Queue> stalled;
  for (const auto& node : switches) {
    node->for_each_waiting([&](const Port& egress, Time last_moved, const Packet& packet) {
      const unsigned priority = packet.route.priority;
      if (!egress.is_blocked(priority) || node->now() - last_moved < threshold) return;
      if (stalled.empty() || stalled.back().port != &egress || stalled.back().priority != priority)
        stalled.push_back({.port = &egress, .priority = priority, .bytes = 0});
      stalled.back().bytes += packet.frame_bytes();
    });
  }
  return stalled;
}

std::vector<std::vector<Queue>> find_deadlocks(std::span<const std::unique_ptr<Switch>> switches,
                                               Time threshold) {
  std::map<QueueId, Queue> stuck;
  for (const Queue& queue : find_stalled_queues(switches, threshold))
    stuck.emplace(QueueId(*queue.port, queue.priority), queue);
  if (stuck.empty()) return {};
  WaitGraph waits_for = make_wait_graph(switches);

  // A queue that waits for a host, or for any queue that may still move, may move too.
  const auto may_move = [&](const auto& entry) {
    const std::set<QueueId>& awaited = waits_for[entry.first];
    return awaited.empty() ||
           !std::ranges::all_of(awaited, [&](const QueueId& id) { return stuck.contains(id); });
  };
  while (std::erase_if(stuck, may_move) > 0) {
  }

  // Every queue that is left waits for another, so a walk from it ends in a cycle.
  std::vector<std::vector<Queue>> cycles;
  std::set<QueueId> visited;
  for (const auto& [start, queue] : stuck) {
    std::vector<QueueId> walk;
    QueueId current = start;
    for (; visited.insert(current).second; current = *waits_for[current].begin()) walk.push_back(current);
    walk.erase(walk.begin(), std::ranges::find(walk, current));
    if (walk.empty()) continue;  // it led into a cycle that was found before
    std::ranges::rotate(walk, std::ranges::min_element(walk));
    std::vector<Queue>& cycle = cycles.emplace_back();
    for (const QueueId& id : walk) cycle.push_back(stuck.at(id));
  }
  return cycles;
}

}  // namespace verbatim::fabric
