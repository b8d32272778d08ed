// The switches and cables of a topology, between the hosts' ports.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emu/fabric/routing.hpp"
#include "emu/fabric/switch.hpp"
#include "emu/fabric/topology.hpp"

namespace verbatim::fabric {

class Fabric {
 public:
  Fabric(Medium& medium, const Topology& topology, const SwitchSpec& spec, std::span<Port* const> hosts);

  // Links are indexes into the topology's. Routes follow a change at once.
  void begin_outage(std::size_t link);
  void end_outage(std::size_t link);
  double loss(std::size_t link) const { return links_[link]->link().loss; }
  void set_loss(std::size_t link, double probability);
  // Counts changes to the routes, so that a caller knows when a path may have moved.
  std::uint32_t route_changes() const { return route_changes_; }

  // The switches that a packet would cross now, as far as it would get.
  std::vector<NodeId> path(const Route& route);
  Counters counters() const;

 private:
  void reroute(std::size_t link);

  Routing routing_;
  std::vector<Port*> hosts_;
  std::vector<std::unique_ptr<Switch>> switches_;
  std::vector<Port*> links_;  // one end of each
  std::uint32_t route_changes_ = 0;
};

}  // namespace verbatim::fabric
