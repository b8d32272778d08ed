#include "cli/build.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "emu/supervisor/launch/installation.hpp"

namespace verbatim::cli {
namespace {

// The exit statuses that shells use.
constexpr int kCommandNotExecutable = 126;
constexpr int kCommandNotFound = 127;

// For a variable whose entries are separated by colons.
void append_to_variable(const char* name, const std::string& entry) {
  const char* old_value = std::getenv(name);
  const bool is_empty = old_value == nullptr || *old_value == '\0';
  const std::string new_value = is_empty ? entry : old_value + (":" + entry);
  setenv(name, new_value.c_str(), /*replace=*/1);
}

void preload(const std::filesystem::path& library) {
  if (library.native().find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(fmt::format(
        "the dynamic loader cannot preload {}. Install Verbatim where the path has no colon or semicolon",
        library.string()));
  }
  if (library.native().find(' ') == std::string::npos) {
    append_to_variable("LD_PRELOAD", library);
  } else {
    // A path in LD_PRELOAD cannot contain a space, but one in LD_LIBRARY_PATH can.
    append_to_variable("LD_LIBRARY_PATH", library.parent_path());
    append_to_variable("LD_PRELOAD", library.filename());
  }
}

}  // namespace

int exec_build(std::vector<std::string> command) {
  preload(supervisor::Installation().toolchain_library());
  // A build may compile a tool with AddressSanitizer and then run it. By default, such a tool refuses to
  // start when another library is preloaded.
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  // A compiler cache must not supply objects from an ordinary build, because those lack the PTX.
  append_to_variable("CCACHE_NAMESPACE", "verbatim-build");
  append_to_variable("SCCACHE_C_CUSTOM_CACHE_BUSTER", "verbatim-build");

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  const int error = errno;
  fmt::print(stderr, "verbatim: cannot run {}: {}\n", command[0], std::strerror(error));
  return error == ENOENT ? kCommandNotFound : kCommandNotExecutable;
}

}  // namespace verbatim::cli
