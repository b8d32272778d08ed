#pragma once

#include <string>
#include <vector>

namespace verbatim::cli {

// Becomes the command, with the library of emu/preload/toolchain in all its processes. If that fails it
// returns a shell's status for it.
int build(std::vector<std::string> command);

}  // namespace verbatim::cli
