#include "emu/nic/congestion/congestion_control.hpp"

namespace verbatim::nic {

// The build writes controls.inc, with one VERBATIM_ENTRY for each source in controls/.
#define VERBATIM_ENTRY(name) CongestionControlKind name##_kind();
#include "emu/nic/congestion/controls.inc"
#undef VERBATIM_ENTRY

std::vector<CongestionControlKind> congestion_control_kinds() {
#define VERBATIM_ENTRY(name) name##_kind(),
  return {
#include "emu/nic/congestion/controls.inc"
  };
#undef VERBATIM_ENTRY
}

}  // namespace verbatim::nic
