// `verbatim sweep`: plans a sweep from the command line, runs it, and writes its reports. The machinery is in
// study/sweep/.
#pragma once

#include <string>

#include "cli/arguments.hpp"

namespace verbatim::cli {

// Returns the exit status. `program_name` is argv[0] of this process.
int run_sweep(const std::string& program_name, const Arguments& arguments);

}  // namespace verbatim::cli
