// Builds the switches and links of a topology between the hosts' ports, and lets a run change them. In the
// fabric, a host is one endpoint, such as a NIC.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "emu/fabric/routing/routing.hpp"
#include "emu/fabric/switches/switch.hpp"
#include "emu/fabric/topology/topology.hpp"

namespace verbatim::fabric {

class Fabric {
 public:
  // A partitioned run (see emu/sim/partitions.hpp) has a Context for each partition. `context` then belongs
  // to the root scheduler, and `node_contexts` gives the Context of each node, by NodeId.
  Fabric(Context& context, const Topology& topology, SwitchSpec spec, std::span<Port* const> host_ports,
         std::span<Context* const> node_contexts = {});
  // Routes are normally built on first use. Call this before switches run on several threads.
  void build_routes() { routing_.build_all(); }

  // Each `link` is an index into the topology's links. Routes follow an outage after `reroute_delay`.
  void begin_outage(std::size_t link);
  void end_outage(std::size_t link);
  const LinkSpec& link(std::size_t link) const { return links_[link]->link(); }
  // The link's delay must not change.
  void set_link(std::size_t link, const LinkSpec& spec);
  // Adds or removes a static route, by which a switch sends a host's packets over one of its links.
  void set_static_route(NodeId switch_id, HostId destination, std::size_t link, bool is_present);
  // A number that changes whenever a path may have changed. A routing policy, such as spraying, can move a
  // path at any packet, so with one the number changes at every call.
  std::uint64_t route_version() { return spec_.routing ? ++route_version_ : route_version_; }

  // The switches that a packet would cross now, as far as it would get.
  std::vector<NodeId> path(const Route& route);
  const Kind& kind() const { return *spec_.kind; }
  Counters counters() const;
  std::span<const std::unique_ptr<Switch>> switches() const { return switches_; }
  // The queues that are blocked, and have not moved for a long time or can never move again.
  std::vector<Queue> stalled_queues() const;
  // Tells the observer of each cycle among those queues.
  void report_deadlocks();

 private:
  bool is_switch(NodeId node) const { return node >= host_ports_.size(); }
  Switch& switch_at(NodeId node) const { return *switches_[node - host_ports_.size()]; }
  void share_settings(std::span<Context* const> node_contexts);
  void add_link(const Topology::Link& link);
  Time stall_threshold() const;
  void invalidate_cached_paths();
  void link_changed(std::size_t link);
  void reroute(std::uint64_t link_and_is_up);

  Context& context_;
  std::set<Context*> partition_contexts_;
  SwitchSpec spec_;
  Routing routing_;
  std::vector<Port*> host_ports_;
  std::unique_ptr<SwitchFactory> factory_;
  std::vector<std::unique_ptr<Switch>> switches_;
  std::vector<Port*> links_;  // one end of each link, in the order of the topology
  Time longest_link_delay_{};
  std::uint64_t route_version_ = 0;
  std::optional<sim::Component> route_manager_;  // stands for the subnet manager, or the routing protocol
  sim::Callback<Fabric, &Fabric::reroute> reroute_{*this};
};

}  // namespace verbatim::fabric
