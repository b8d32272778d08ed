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
      .max_endpoints = 0xbfff,  // the last unicast LID
      .endpoint_limit_phrase = "an InfiniBand subnet has LIDs for",
      .uses_credits = true,
      .default_switch_latency = 130ns,  // as claimed for a QM8790
      .congestion_control = "ibcc",
  };
}

}  // namespace verbatim::fabric
