#include "emu/fabric/routing/routing_policy.hpp"

namespace verbatim::fabric {

// The build writes policies.inc, with one VERBATIM_ENTRY for each source in policies/.
#define VERBATIM_ENTRY(name) RoutingKind name##_kind();
#include "emu/fabric/routing/policies.inc"
#undef VERBATIM_ENTRY

std::vector<RoutingKind> routing_kinds() {
#define VERBATIM_ENTRY(name) name##_kind(),
  return {
#include "emu/fabric/routing/policies.inc"
  };
#undef VERBATIM_ENTRY
}

}  // namespace verbatim::fabric
