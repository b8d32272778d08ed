// The --seeds flag of `run` and `exec`: repeats one run for a range of seeds, each in a child process.
#pragma once

#include <string>

#include "cli/arguments.hpp"

namespace verbatim::cli {

// Prints one line for each seed, in order of seed. For the first seed that fails, it also prints that run's
// output and the command that repeats it. It returns that seed's exit status, so the result is the same for
// any value of --jobs. `program_name` is argv[0] of this process.
//
// An output file whose path has no {seed} gets the output of the first failing seed, or else of the last
// seed.
int run_seeds(const std::string& program_name, const Arguments& arguments);

}  // namespace verbatim::cli
