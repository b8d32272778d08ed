// Adaptive routing by flowlets (Kandula et al., 2007). A flowlet is a burst of one connection's packets,
// which stay on one port. A connection that has been quiet for `flowlet_gap` moves to the least loaded port.
// With a gap of 0 each packet chooses for itself, as on InfiniBand. A switch knows only the load of its own
// ports.
#include <cmath>
#include <unordered_map>

#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

class FlowletRouter final : public Router {
 public:
  FlowletRouter(Switch& owner, Time gap) : switch_(owner), gap_(gap) {}

  std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) override {
    const Time now = switch_.now();
    const auto [entry, is_new] = flowlets_.try_emplace(switch_.hash(packet.route));
    Flowlet& flowlet = entry->second;
    const bool is_port_usable = std::ranges::find(ports, flowlet.port) != ports.end();
    if (is_new || now - flowlet.last_packet >= gap_ || !is_port_usable) flowlet.port = least_loaded(ports);
    flowlet.last_packet = now;
    if (gap_ > Time{}) recent_bytes(flowlet.port) += packet.wire_bytes;
    return flowlet.port;
  }

  std::optional<std::uint32_t> last_port(const Route& route) const override {
    const auto found = flowlets_.find(switch_.hash(route));
    return found != flowlets_.end() ? std::optional(found->second.port) : std::nullopt;
  }

 private:
  struct Flowlet {
    std::uint32_t port = 0;
    Time last_packet{};
  };
  struct Usage {
    double bytes = 0;
    Time updated_at{};
  };

  // Updates and returns the count of the bytes that a port has sent recently. The count decays by a factor of
  // e in each gap, as in CONGA's rate estimator (Alizadeh et al., 2014). Queue length alone would not do: a
  // port that one flowlet fills has no queue, yet has no room for another.
  double& recent_bytes(std::uint32_t port) {
    if (port >= usage_.size()) usage_.resize(port + 1);
    Usage& usage = usage_[port];
    usage.bytes *= std::exp(nanoseconds(usage.updated_at - switch_.now()) / nanoseconds(gap_));
    usage.updated_at = switch_.now();
    return usage.bytes;
  }

  std::uint32_t least_loaded(std::span<const std::uint32_t> ports) {
    const std::size_t start = switch_.random().below(ports.size());  // breaks ties at random
    std::uint32_t best_port = 0;
    Time best_load = kNever;
    for (std::size_t index = 0; index < ports.size(); ++index) {
      const std::uint32_t port = ports[(start + index) % ports.size()];
      const std::uint64_t recent = gap_ > Time{} ? static_cast<std::uint64_t>(recent_bytes(port)) : 0;
      const Time load = switch_.backlog(port, recent);
      if (load >= best_load) continue;
      best_load = load;
      best_port = port;
    }
    return best_port;
  }

  Switch& switch_;
  Time gap_;
  std::unordered_map<std::uint64_t, Flowlet> flowlets_;  // by the hash of the route
  std::vector<Usage> usage_;                             // by port
};

class Adaptive final : public RoutingPolicy {
 public:
  explicit Adaptive(Time gap) : gap_(gap) {}
  std::unique_ptr<Router> make_router(Switch& owner) const override {
    return std::make_unique<FlowletRouter>(owner, gap_);
  }

 private:
  Time gap_;
};

std::shared_ptr<const RoutingPolicy> make_adaptive(sim::Parameters& parameters, const Kind& fabric) {
  Time gap = fabric.default_flowlet_gap;
  parameters.time("flowlet_gap", gap, /*min=*/Time{});
  return std::make_shared<Adaptive>(gap);
}

}  // namespace

RoutingKind adaptive_kind() { return {.name = "adaptive", .make = make_adaptive}; }

}  // namespace verbatim::fabric
