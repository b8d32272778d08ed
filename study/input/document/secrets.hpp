// Keeps secrets out of results, reports and messages, which users share and upload. A variable under a
// workload's `env` may hold a token, so those outputs keep only the variable's name. The value is kept as
// well if the variable configures a library under test, as NCCL_DEBUG does. When a result is run again, a
// variable with no value gets its value from the environment.
#pragma once

#include <string>

#include "study/scenario.hpp"

namespace verbatim::study {

// Returns the scenario with a null in place of each value that may be a secret.
Node without_secrets(Node scenario);
// Does the same for the KEY=VALUE argument of --set.
std::string setting_without_secrets(const std::string& setting);
// Checks that the environment has every variable that the scenario lists without a value. Throws an
// InputError that names all missing variables.
void check_inherited_variables(const Scenario& scenario);

}  // namespace verbatim::study
