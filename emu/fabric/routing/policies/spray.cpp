// Packet spraying: each connection's packets take the equal ports in turn, whatever their load.
#include <unordered_map>

#include "emu/fabric/routing/routing_policy.hpp"
#include "emu/fabric/switches/switch.hpp"

namespace verbatim::fabric {
namespace {

// One turn for the whole switch would not do: connections that arrive in step would each keep one port.
class Sprayer final : public Router {
 public:
  explicit Sprayer(const Switch& at) : switch_(at) {}

  std::uint32_t choose(const Packet& packet, std::span<const std::uint32_t> ports) override {
    const std::uint64_t hash = switch_.hash(packet.route);
    return ports[turns_.try_emplace(hash, hash >> 32).first->second++ % ports.size()];
  }

 private:
  const Switch& switch_;
  std::unordered_map<std::uint64_t, std::uint64_t> turns_;
};

class Spray final : public RoutingPolicy {
  std::unique_ptr<Router> make_router(Switch& at) const override { return std::make_unique<Sprayer>(at); }
};

}  // namespace

RoutingKind spray_kind() {
  return {"spray",
          [](sim::Parameters& /*parameters*/, Kind /*fabric*/) -> std::shared_ptr<const RoutingPolicy> {
            return std::make_shared<Spray>();
          }};
}

}  // namespace verbatim::fabric
