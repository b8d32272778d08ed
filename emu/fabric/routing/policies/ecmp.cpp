// One path for each connection. That needs no router: it is what a switch does for all packets that must stay
// in order.
#include "emu/fabric/routing/routing_policy.hpp"

namespace verbatim::fabric {

RoutingKind ecmp_kind() {
  return {"ecmp", [](sim::Parameters& /*parameters*/, Kind /*fabric*/) {
            return std::shared_ptr<const RoutingPolicy>();
          }};
}

}  // namespace verbatim::fabric
