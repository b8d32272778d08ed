#include "emu/check/stalls.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::check {
namespace {

using fabric::Topology;

constexpr std::size_t kMostListed = 12;

std::string name_of(const Topology& topology, const fabric::Queue& queue) {
  return fmt::format("{}'s queue to {} ({} {})", topology.name(queue.port->node().id()),
                     topology.name(queue.port->peer().node().id()),
                     queue.port->uses_credits() ? "lane" : "priority", queue.priority);
}

}  // namespace

std::string describe(const Topology& topology, const fabric::Queue& queue) {
  return fmt::format("{} holds {} bytes and {}", name_of(topology, queue), queue.bytes,
                     queue.port->uses_credits() ? "has no credits" : "is paused");
}

Finding explain_deadlock(const Topology& topology, std::span<const fabric::Queue> cycle) {
  const bool credits = cycle.front().port->uses_credits();
  Finding finding{rule::kDeadlock, credits ? "a credit loop:" : "a PFC deadlock:"};
  for (const fabric::Queue& queue : cycle) {
    finding.message += fmt::format(" {} ->", topology.name(queue.port->node().id()));
    finding.related.push_back(describe(topology, queue));
  }
  finding.message += " " + topology.name(cycle.front().port->node().id());
  finding.related.push_back(fmt::format(
      "each waits for room that the next one holds. Change the routes so that they form no cycle{}",
      credits ? "" : ", or set fabric.pfc.watchdog"));
  return finding;
}

Finding explain_watchdog(const Topology& topology, const fabric::Queue& queue) {
  return {rule::kPauseStorm,
          fmt::format("the PFC watchdog emptied {}, which had stood paused", name_of(topology, queue))};
}

Finding explain_stuck_receiver(const Topology& topology, fabric::HostId nic,
                               std::span<const fabric::Queue> stalled) {
  Finding finding{rule::kPauseStorm,
                  fmt::format("{} takes no packets, and holds up the fabric behind it", topology.name(nic))};
  // From the root outwards.
  std::vector<fabric::NodeId> reached{nic};
  for (std::size_t at = 0; at < reached.size(); ++at) {
    for (const fabric::Queue& queue : stalled) {
      if (queue.port->peer().node().id() != reached[at]) continue;
      finding.related.push_back(describe(topology, queue));
      if (std::ranges::count(reached, queue.port->node().id()) == 0)
        reached.push_back(queue.port->node().id());
    }
  }
  if (const std::size_t count = finding.related.size(); count > kMostListed) {
    finding.related.resize(kMostListed);
    finding.related.push_back(fmt::format("and {} more queues", count - kMostListed));
  }
  return finding;
}

}  // namespace verbatim::check
