#pragma once

#include <string>

#include "study/input/document/document.hpp"

namespace verbatim::study {

// Applies KEY=VALUE from the command line. A key is a dotted path, with a list's item by name or index, and
// the value is YAML. variant=NAME applies one of the scenario's variants.
void apply_setting(Node& scenario, const std::string& setting);

}  // namespace verbatim::study
