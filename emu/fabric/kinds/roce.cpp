// RDMA over Converged Ethernet: shared-buffer switches with PFC and ECN.
#include "emu/fabric/kind.hpp"
#include "emu/fabric/switches/ethernet_switch.hpp"

namespace verbatim::fabric {

Kind roce_kind() {
  return {
      .name = "roce",
      .title = "RoCE",
      .make_switch_factory = make_simple_factory<EthernetSwitch>,
      .has_shared_buffer = true,
      .default_flowlet_gap = 16us,  // an estimate: a few round trips
      .congestion_control = "dcqcn",
      .is_congestion_control_on_by_default = true,
  };
}

}  // namespace verbatim::fabric
