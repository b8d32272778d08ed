// Inspects a program's file to find out whether Verbatim's libraries can be preloaded into it.
#pragma once

#include <filesystem>
#include <string>

namespace verbatim::supervisor {

// Returns the interpreter that a script's "#!" line names, or an empty string if the file is not a script.
std::string read_interpreter(const std::filesystem::path& program);
// Returns why LD_PRELOAD has no effect on an ELF program, with the remedy. The result is empty if LD_PRELOAD
// works, or if the file is not ELF.
std::string why_preload_is_ignored(const std::filesystem::path& program);

}  // namespace verbatim::supervisor
