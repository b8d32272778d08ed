#pragma once

#include <string>

#include "cli/arguments.hpp"

namespace verbatim::cli {

// Returns the exit status. `self` is how this program was called.
int sweep(const std::string& self, const Arguments& arguments);

}  // namespace verbatim::cli
