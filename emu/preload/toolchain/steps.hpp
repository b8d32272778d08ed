// The internals of libverbatim-toolchain.so, which `verbatim build` preloads into every process of a build.
// The library embeds PTX in each object file, and makes programs link the shared CUDA runtime. It acts in
// three programs, before their main functions run: nvcc, nvcc's PTX generator cicc, and the linker.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::preload::toolchain {

using CommandLine = std::vector<std::string>;

// Executes the running program again, with another command line.
[[noreturn]] void restart(const CommandLine& command);
// Prints "cannot ACTION" with the reason from errno, and exits.
[[noreturn]] void fail(const std::string& action);
// Returns the path of a new in-memory file, which stays valid after a restart.
std::string write_memory_file(std::string_view content);

using FunctionNames = std::set<std::string, std::less<>>;
// Returns the functions that a shared library exports and whose names start with "cuda".
FunctionNames exported_cuda_functions(const std::string& library);
// If an object file or archive has weak definitions of any of the functions in `runtime`, returns the path of
// a copy without them.
std::optional<std::string> copy_without_weak_stubs(const std::string& input, const FunctionNames& runtime);

// One of these runs at the start of the program that it names.
void before_nvcc();
void before_cicc(CommandLine command);
void before_linker(const CommandLine& command);

}  // namespace verbatim::preload::toolchain
