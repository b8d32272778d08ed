#pragma once

#include <filesystem>
#include <vector>

#include "emu/supervisor/launch/children.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// The files that a command names: its program, found on PATH if need be, its arguments and its PTX.
std::vector<std::filesystem::path> inputs_of(const supervisor::Command& command);
// Those of all its commands, and the tables that it has read.
std::vector<std::filesystem::path> inputs_of(const Scenario& scenario);

}  // namespace verbatim::study
