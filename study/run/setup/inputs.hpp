// Lists the files that a run is known to read before it starts. The command line uses the list to avoid
// overwriting an input with an output, and a sweep uses it to tell whether a stored result is still valid.
#pragma once

#include <filesystem>
#include <vector>

#include "emu/supervisor/launch/children.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Returns the command's program (searched for on PATH if necessary), the existing files that its arguments
// name, and its PTX files.
std::vector<std::filesystem::path> inputs_of(const supervisor::Command& command);
// Returns the input files of all the scenario's commands, and the files that were read with the scenario.
std::vector<std::filesystem::path> inputs_of(const Scenario& scenario);

}  // namespace verbatim::study
