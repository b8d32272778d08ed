// InfiniBand: cut-through switches with credits, routed as a subnet manager would route them.
#include "emu/fabric/kind.hpp"
#include "emu/fabric/switches/credit_switch.hpp"

namespace verbatim::fabric {

Kind infiniband_kind() {
  return {
      .name = "infiniband",
      .title = "InfiniBand",
      .make_switch_factory = make_simple_factory<CreditSwitch>,
      .link_layer = LinkLayer::kInfiniBand,
      .max_endpoints = 0xbfff,
      .endpoint_limit_reason = "an InfiniBand subnet has no more unicast LIDs",
      .uses_credits = true,
      .default_switch_latency = 130ns,  // as claimed for a QM8790
      .congestion_control = "ibcc",
  };
}

}  // namespace verbatim::fabric
