// How a switch chooses among equal paths for the packets that may be reordered.
//
// To add a policy, write policies/NAME.cpp with a function `RoutingKind NAME_kind()`. The build finds it, and
// scenarios can then say `routing: NAME` and set its parameters.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "emu/fabric/spec.hpp"
#include "emu/sim/parameters.hpp"

namespace verbatim::fabric {

class Switch;

// The state of one switch.
class Router {
 public:
  virtual ~Router() = default;
  // One of `ports`, which are two or more.
  virtual std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) = 0;
  // For reports: the port that the route took last, if the router remembers.
  virtual std::optional<std::uint32_t> recall(const Route& /*route*/) const { return std::nullopt; }
};

class RoutingPolicy {
 public:
  virtual ~RoutingPolicy() = default;
  virtual std::unique_ptr<Router> make_router(Switch& at) const = 0;
};

struct RoutingKind {
  std::string_view name;
  std::shared_ptr<const RoutingPolicy> (*make)(sim::Parameters& parameters, Kind fabric);
};

std::vector<RoutingKind> routing_kinds();

}  // namespace verbatim::fabric
