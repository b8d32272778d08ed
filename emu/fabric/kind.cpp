#include "emu/fabric/kind.hpp"

#include <algorithm>
#include <array>

namespace verbatim::fabric {

// The build writes kinds.inc, with one VERBATIM_ENTRY for each source in kinds/.
#define VERBATIM_ENTRY(name) Kind name##_kind();
#include "emu/fabric/kinds.inc"
#undef VERBATIM_ENTRY

std::span<const Kind> kinds() {
#define VERBATIM_ENTRY(name) name##_kind(),
  static const std::array all_kinds{
#include "emu/fabric/kinds.inc"
  };
#undef VERBATIM_ENTRY
  return all_kinds;
}

const Kind& kind_named(std::string_view name) {
  const std::span<const Kind> all_kinds = kinds();
  const auto found = std::ranges::find(all_kinds, name, &Kind::name);
  ensure(found != all_kinds.end(), "the kind of fabric exists");
  return *found;
}

}  // namespace verbatim::fabric
