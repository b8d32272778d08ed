// A scheduled fabric: Ethernet towards the hosts, virtual output queues at the ingress, and fixed-size cells
// between the switches. switches/scheduled_switch.hpp describes how it works.
#include <algorithm>

#include "emu/fabric/kind.hpp"
#include "emu/fabric/switches/scheduled_switch.hpp"

namespace verbatim::fabric {
namespace {

class ScheduledSwitchFactory final : public SwitchFactory {
 public:
  explicit ScheduledSwitchFactory(const SwitchEnvironment& environment) : environment_(environment) {
    const NodeId first_leaf = environment.routing.switch_of(0);
    if (const bool has_switches = first_leaf >= environment.hosts; !has_switches) return;
    const std::uint32_t longest_path = std::max(environment.routing.links_to_furthest_leaf(first_leaf), 1U);
    chassis_.round_trip = 2 * longest_path * (environment.longest_link_delay + environment.spec.latency);
  }

  std::unique_ptr<Switch> make_switch(Context& context, NodeId id) override {
    return std::make_unique<ScheduledSwitch>(context, id, environment_, chassis_);
  }

  LinkSpec link_between_switches(const LinkSpec& link) const override {
    LinkSpec faster = link;
    faster.rate = Rate(link.rate.bits_per_second() * environment_.spec.voq.speedup);
    return faster;
  }

 private:
  SwitchEnvironment environment_;
  ScheduledSwitch::Chassis chassis_;
};

}  // namespace

Kind voq_kind() {
  return {
      .name = "voq",
      .title = "a scheduled fabric",
      .make_switch_factory = [](const SwitchEnvironment& environment) -> std::unique_ptr<SwitchFactory> {
        return std::make_unique<ScheduledSwitchFactory>(environment);
      },
      .has_voqs = true,
      .can_be_partitioned = false,  // two switches share the state of each queue
      .default_routing = "",
      .congestion_control = "dcqcn",
      .default_reduction_slots = 0,
  };
}

}  // namespace verbatim::fabric
