// The switches and cables of a topology, between the hosts' ports.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "emu/fabric/routing/routing.hpp"
#include "emu/fabric/switches/scheduled_switch.hpp"
#include "emu/fabric/topology/topology.hpp"

namespace verbatim::fabric {

class Fabric {
 public:
  // In a partitioned fabric, `media` has each node's, and `medium` is the root's.
  Fabric(Medium& medium, const Topology& topology, SwitchSpec spec, std::span<Port* const> hosts,
         std::span<Medium* const> media = {});
  // Call before switches run on several threads.
  void build_routes() { routing_.build_all(); }

  // Links are indexes into the topology's. Routes follow a change after the spec's delay.
  void begin_outage(std::size_t link);
  void end_outage(std::size_t link);
  const LinkSpec& link(std::size_t link) const { return links_[link]->link(); }
  // The delay must stay as it is.
  void set_link(std::size_t link, const LinkSpec& spec);
  // Adds or removes a static route, by which a switch sends a host's packets over one of its links.
  void set_static_route(NodeId at, HostId destination, std::size_t link, bool present);
  // Grows whenever a path may have moved.
  std::uint64_t route_changes() { return spec_.routing ? ++route_changes_ : route_changes_; }

  // The switches that a packet would cross now, as far as it would get.
  std::vector<NodeId> path(const Route& route);
  Kind kind() const { return spec_.kind; }
  Counters counters() const;
  std::span<const std::unique_ptr<Switch>> switches() const { return switches_; }
  // Tells the observer of each cycle of queues that has stood still for long, or can never move again.
  void report_deadlocks();
  // The queues of which that is true, in a cycle or not.
  std::vector<Queue> stalled() const;

 private:
  std::unique_ptr<Switch> make_switch(Medium& medium, NodeId id);
  Time stall_age() const;
  void set_cut_through(const Node& node);
  void void_itineraries();
  void link_changed(std::size_t link);
  void reroute(std::uint64_t link_and_state);

  Medium& medium_;
  std::set<Medium*> media_;  // of the partitions
  SwitchSpec spec_;
  Routing routing_;
  ScheduledSwitch::Chassis chassis_;
  std::vector<Port*> hosts_;
  std::vector<std::unique_ptr<Switch>> switches_;
  std::vector<Port*> links_;  // one end of each
  Time longest_delay_{};
  std::uint64_t route_changes_ = 0;
  std::optional<sim::Component> manager_;  // the subnet manager, or the routing protocol
  sim::Callback<Fabric, &Fabric::reroute> reroute_{*this};
};

}  // namespace verbatim::fabric
