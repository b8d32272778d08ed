#include "emu/nic/transport/transport.hpp"

#include <algorithm>
#include <array>

#include "emu/sim/ensure.hpp"

namespace verbatim::nic {

// The build writes kinds.inc, with one VERBATIM_ENTRY for each source in kinds/.
#define VERBATIM_ENTRY(name) TransportKind name##_transport();
#include "emu/nic/transport/kinds.inc"
#undef VERBATIM_ENTRY

const TransportKind& transport_kind(fabric::Service service) {
#define VERBATIM_ENTRY(name) name##_transport(),
  static const std::array all_kinds{
#include "emu/nic/transport/kinds.inc"
  };
#undef VERBATIM_ENTRY
  const auto* const found = std::ranges::find(all_kinds, service, &TransportKind::service);
  ensure(found != all_kinds.end(), "every service has a transport");
  return *found;
}

}  // namespace verbatim::nic
