// `verbatim build` preloads this library into every process of a build. It acts in three of them, before
// their main functions: nvcc, its PTX generator cicc, and the linker.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::preload::toolchain {

using CommandLine = std::vector<std::string>;

// Starts the running program again, with other arguments.
[[noreturn]] void restart(const CommandLine& command);
[[noreturn]] void fail(const std::string& what);
// The path of a file in memory, which outlives a restart.
std::string as_file(std::string_view content);

using Functions = std::set<std::string, std::less<>>;
Functions exported_by(const std::string& library);
// A copy of an object or an archive, if it has weak stubs for any of the runtime's functions.
std::optional<std::string> without_weak_stubs(const std::string& input, const Functions& runtime);

void enter_nvcc();
void enter_cicc(CommandLine command);
void enter_linker(const CommandLine& command);

}  // namespace verbatim::preload::toolchain
