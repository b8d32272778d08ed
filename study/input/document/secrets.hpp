// Results and reports are made to be uploaded, and a variable under `env` may hold a token. So they keep its
// name, and its value only if it configures a library under test. A name with no value is taken from the
// environment.
#pragma once

#include <string>

#include "study/scenario.hpp"

namespace verbatim::study {

Node without_secrets(Node scenario);
// The same for KEY=VALUE, as --set takes it.
std::string setting_without_secrets(const std::string& setting);
// Throws InputError, which names all variables that commands were to take from the environment and that it
// lacks.
void require_variables(const Scenario& scenario);

}  // namespace verbatim::study
