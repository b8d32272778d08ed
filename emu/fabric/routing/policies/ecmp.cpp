// Equal-cost multi-path routing: one path for each connection. It needs no policy object, because a switch
// does this anyway for all packets that must stay in order.
#include "emu/fabric/routing/routing_policy.hpp"

namespace verbatim::fabric {

RoutingKind ecmp_kind() {
  return {.name = "ecmp", .make = [](sim::Parameters& /*parameters*/, const Kind& /*fabric*/) {
            return std::shared_ptr<const RoutingPolicy>();
          }};
}

}  // namespace verbatim::fabric
