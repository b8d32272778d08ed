// Adaptive routing by flowlets (Kandula et al., 2007): a connection that has been quiet for `flowlet_gap`
// moves to the least loaded port. With no gap each packet chooses for itself, as on InfiniBand. A switch
// knows only its own ports.
#include <cmath>
#include <unordered_map>

#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

class FlowletRouter final : public Router {
 public:
  FlowletRouter(Switch& at, Time gap) : switch_(at), gap_(gap) {}

  std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) override {
    const Time now = switch_.now();
    const auto [entry, is_new] = flowlets_.try_emplace(switch_.hash(packet.route));
    Flowlet& flowlet = entry->second;
    if (is_new || now - flowlet.last >= gap_ || std::ranges::find(ports, flowlet.port) == ports.end())
      flowlet.port = least_loaded(ports);
    flowlet.last = now;
    if (gap_ > Time{}) recent(flowlet.port) += packet.wire_bytes;
    return flowlet.port;
  }

  std::optional<std::uint32_t> recall(const Route& route) const override {
    const auto found = flowlets_.find(switch_.hash(route));
    return found != flowlets_.end() ? std::optional(found->second.port) : std::nullopt;
  }

 private:
  struct Flowlet {
    std::uint32_t port = 0;
    Time last{};
  };
  struct Usage {
    double bytes = 0;
    Time as_of{};
  };

  // Bytes that fade within about one gap, as in CONGA's rate estimator (Alizadeh et al., 2014). A port that
  // one flowlet fills has no queue, yet is no place for a second.
  double& recent(std::uint32_t port) {
    if (port >= usage_.size()) usage_.resize(port + 1);
    Usage& usage = usage_[port];
    usage.bytes *= std::exp(nanoseconds(usage.as_of - switch_.now()) / nanoseconds(gap_));
    usage.as_of = switch_.now();
    return usage.bytes;
  }

  std::uint32_t least_loaded(std::span<const std::uint32_t> ports) {
    const std::size_t first = switch_.random().below(ports.size());  // so that ties fall anywhere
    std::uint32_t best = 0;
    Time least = kNever;
    for (std::size_t at = 0; at < ports.size(); ++at) {
      const std::uint32_t port = ports[(first + at) % ports.size()];
      const Time load = switch_.backlog(port, gap_ > Time{} ? static_cast<std::uint64_t>(recent(port)) : 0);
      if (load >= least) continue;
      least = load;
      best = port;
    }
    return best;
  }

  Switch& switch_;
  Time gap_;
  std::unordered_map<std::uint64_t, Flowlet> flowlets_;
  std::vector<Usage> usage_;
};

class Adaptive final : public RoutingPolicy {
 public:
  explicit Adaptive(Time gap) : gap_(gap) {}
  std::unique_ptr<Router> make_router(Switch& at) const override {
    return std::make_unique<FlowletRouter>(at, gap_);
  }

 private:
  Time gap_;
};

}  // namespace

RoutingKind adaptive_kind() {
  return {"adaptive", [](sim::Parameters& parameters, Kind fabric) -> std::shared_ptr<const RoutingPolicy> {
            Time gap = fabric == Kind::kRoce ? 16us : 0us;  // an estimate: a few round trips
            parameters.time("flowlet_gap", gap, {});
            return std::make_shared<Adaptive>(gap);
          }};
}

}  // namespace verbatim::fabric
