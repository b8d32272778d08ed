// `verbatim build -- COMMAND`: runs a build so that the CUDA programs it makes can run on the virtual GPU.
#pragma once

#include <string>
#include <vector>

namespace verbatim::cli {

// Replaces this process with `command`, and has the library from emu/preload/toolchain preloaded into every
// process of the build. It returns only if the command cannot be started, with the status that a shell would
// give.
int exec_build(std::vector<std::string> command);

}  // namespace verbatim::cli
