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

void append_to_variable(const char* name, const std::string& entry) {
  const char* before = std::getenv(name);
  setenv(name, (before != nullptr && *before != '\0' ? before + (":" + entry) : entry).c_str(), 1);
}

}  // namespace

int build(std::vector<std::string> command) {
  const std::filesystem::path library = supervisor::Installation().toolchain_library();
  if (library.native().find_first_of(":;") != std::string::npos)
    throw std::runtime_error(
        fmt::format("the loader cannot take {}. Install Verbatim where the path has no colon or semicolon",
                    library.string()));
  // LD_PRELOAD cannot hold a space, but the loader's search path can.
  const bool plain = library.native().find(' ') == std::string::npos;
  if (!plain) append_to_variable("LD_LIBRARY_PATH", library.parent_path());
  append_to_variable("LD_PRELOAD", plain ? library : library.filename());
  // For tools that a build makes under AddressSanitizer, and then runs.
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  // An object that a compiler cache has from another build lacks its PTX.
  append_to_variable("CCACHE_NAMESPACE", "verbatim-build");
  append_to_variable("SCCACHE_C_CUSTOM_CACHE_BUSTER", "verbatim-build");

  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  fmt::print(stderr, "verbatim: cannot run {}: {}\n", command[0], std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace verbatim::cli
