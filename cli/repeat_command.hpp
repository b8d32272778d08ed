// Builds the shell command lines that reports print so that the reader can repeat a run or a sweep. Values
// that may be secrets are left out. `program_name` is argv[0] of this process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "study/sweep/grid.hpp"

namespace verbatim::cli {

// Adds quotes only if a shell needs them.
std::string shell_quote(const std::string& word);
std::string command_to_repeat_run(const std::string& program_name, const Arguments& arguments,
                                  std::uint64_t seed);
std::string command_to_repeat_sweep(const std::string& program_name, const Arguments& arguments,
                                    const std::vector<study::Axis>& axes);

}  // namespace verbatim::cli
