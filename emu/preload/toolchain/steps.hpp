// `verbatim build` preloads this library into every process of a build. It acts in three of them, before
// their main functions: nvcc, its PTX generator cicc, and the linker.
#pragma once

#include <string>
#include <vector>

namespace verbatim::preload::toolchain {

using CommandLine = std::vector<std::string>;

// Starts the running program again, with other arguments.
[[noreturn]] void restart(const CommandLine& command);
[[noreturn]] void fail(const std::string& what);

void enter_nvcc();
void enter_cicc(CommandLine command);
void enter_linker(const CommandLine& command);

}  // namespace verbatim::preload::toolchain
