// Applies a setting, the KEY=VALUE argument of --set, to a scenario's YAML tree before the tree is read.
#pragma once

#include <string>

#include "study/input/document/document.hpp"

namespace verbatim::study {

// KEY is a dotted path, which selects a list's item by its name or its index, as in workloads.0.size. VALUE
// is YAML. The special setting variant=NAME applies all settings that the scenario lists under variants.NAME.
// Throws InputError.
void apply_setting(Node& scenario, const std::string& setting);

}  // namespace verbatim::study
