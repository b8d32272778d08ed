// A routing policy says how a switch chooses among equal-cost ports, for packets that may be reordered.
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

// A policy's state at one switch.
class Router {
 public:
  virtual ~Router() = default;
  // Returns one of `ports`, of which there are at least two.
  virtual std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) = 0;
  // For reports: the port that the route took last, if the router remembers.
  virtual std::optional<std::uint32_t> last_port(const Route& /*route*/) const { return std::nullopt; }
};

class RoutingPolicy {
 public:
  virtual ~RoutingPolicy() = default;
  virtual std::unique_ptr<Router> make_router(Switch& owner) const = 0;
};

// A policy as scenarios know it. `make` reads its parameters, and may return null for plain ECMP.
struct RoutingKind {
  std::string_view name;
  std::shared_ptr<const RoutingPolicy> (*make)(sim::Parameters& parameters, const Kind& fabric);
};

std::vector<RoutingKind> routing_kinds();

}  // namespace verbatim::fabric
