#include "emu/check/stalls.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verbatim::check {
namespace {

using fabric::Topology;

constexpr std::size_t kMaxListedQueues = 12;

fabric::NodeId upstream_node(const fabric::Queue& queue) { return queue.port->node().id(); }
fabric::NodeId downstream_node(const fabric::Queue& queue) { return queue.port->peer().node().id(); }

std::string queue_name(const Topology& topology, const fabric::Queue& queue) {
  return fmt::format("{}'s queue to {} ({} {})", topology.name(upstream_node(queue)),
                     topology.name(downstream_node(queue)), queue.port->uses_credits() ? "lane" : "priority",
                     queue.priority);
}

}  // namespace

std::string describe(const Topology& topology, const fabric::Queue& queue) {
  return fmt::format("{} holds {} bytes and {}", queue_name(topology, queue), queue.bytes,
                     queue.port->uses_credits() ? "has no credits" : "is paused");
}

Finding explain_deadlock(const Topology& topology, std::span<const fabric::Queue> cycle) {
  const bool uses_credits = cycle.front().port->uses_credits();
  Finding finding{
      .rule = rule::kDeadlock,
      .message = uses_credits ? "the fabric has a credit loop:" : "the fabric has a PFC deadlock:"};
  for (const fabric::Queue& queue : cycle) {
    finding.message += fmt::format(" {} ->", topology.name(upstream_node(queue)));
    finding.related.push_back(describe(topology, queue));
  }
  finding.message += " " + topology.name(upstream_node(cycle.front()));
  finding.related.push_back(
      fmt::format("each queue waits for buffer space that the next one occupies. Change the routes so that "
                  "they form no cycle{}",
                  uses_credits ? "" : ", or set fabric.pfc.watchdog"));
  return finding;
}

Finding explain_watchdog(const Topology& topology, const fabric::Queue& queue) {
  return {.rule = rule::kPauseStorm,
          .message = fmt::format("the PFC watchdog emptied {}, which had been paused for too long",
                                 queue_name(topology, queue))};
}

Finding explain_stuck_receiver(const Topology& topology, fabric::HostId nic,
                               std::span<const fabric::Queue> stalled) {
  Finding finding{
      .rule = rule::kPauseStorm,
      .message = fmt::format("{} takes no packets, and the back pressure has stalled the queues that "
                             "lead to it",
                             topology.name(nic))};
  // A breadth-first search upstream from the NIC lists the nearest queues first.
  std::vector<fabric::NodeId> reached{nic};
  for (std::size_t index = 0; index < reached.size(); ++index) {
    for (const fabric::Queue& queue : stalled) {
      if (downstream_node(queue) != reached[index]) continue;
      finding.related.push_back(describe(topology, queue));
      if (std::ranges::count(reached, upstream_node(queue)) == 0) reached.push_back(upstream_node(queue));
    }
  }
  if (const std::size_t count = finding.related.size(); count > kMaxListedQueues) {
    finding.related.resize(kMaxListedQueues);
    finding.related.push_back(fmt::format("and {} more queues", count - kMaxListedQueues));
  }
  return finding;
}

}  // namespace verbatim::check
