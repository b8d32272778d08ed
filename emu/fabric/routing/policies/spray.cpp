// Packet spraying: each connection's packets take the equal-cost ports in turn, whatever their load.
#include <unordered_map>

#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

// Each connection has its own counter. With one counter for the whole switch, connections whose packets
// arrive in step would each keep one port.
class Sprayer final : public Router {
 public:
  explicit Sprayer(const Switch& owner) : switch_(owner) {}

  std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) override {
    const std::uint64_t hash = switch_.hash(packet.route);
    const std::uint64_t random_start = hash >> 32;
    std::uint64_t& counter = counters_.try_emplace(hash, random_start).first->second;
    return ports[counter++ % ports.size()];
  }

 private:
  const Switch& switch_;
  std::unordered_map<std::uint64_t, std::uint64_t> counters_;  // by the hash of the route
};

class Spray final : public RoutingPolicy {
  std::unique_ptr<Router> make_router(Switch& owner) const override {
    return std::make_unique<Sprayer>(owner);
  }
};

std::shared_ptr<const RoutingPolicy> make_spray(sim::Parameters& /*parameters*/, const Kind& /*fabric*/) {
  return std::make_shared<Spray>();
}

}  // namespace

RoutingKind spray_kind() { return {.name = "spray", .make = make_spray}; }

}  // namespace verbatim::fabric
