// The entry point of libverbatim-toolchain.so, which `verbatim build` preloads into every process of a build,
// and the functions that its steps share. See steps.hpp.
#include "emu/preload/toolchain/steps.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

namespace verbatim::preload::toolchain {
namespace {

// Matches names such as ld, ld.gold and x86_64-linux-gnu-ld.
bool is_linker(std::string_view name) {
  // This drops everything up to the last dash. Without a dash, npos + 1 wraps around to 0.
  name.remove_prefix(name.rfind('-') + 1);
  return name == "ld" || name.starts_with("ld.") || name == "mold";
}

// glibc gives a constructor the program's arguments.
__attribute__((constructor)) void dispatch_on_program_name(int count, char** arguments) {
  const std::string_view name = program_invocation_short_name;
  if (name == "nvcc") before_nvcc();
  if (name == "cicc") before_cicc({arguments, arguments + count});
  if (is_linker(name)) before_linker({arguments, arguments + count});
}

}  // namespace

void fail(const std::string& action) {
  std::fprintf(stderr, "verbatim build: cannot %s: %s\n", action.c_str(), std::strerror(errno));
  _exit(1);
}

std::string write_memory_file(std::string_view content) {
  const int file = memfd_create("verbatim-build", 0);
  while (!content.empty()) {
    const ssize_t written = write(file, content.data(), content.size());
    if (written < 0) fail("write a file for the linker");
    content.remove_prefix(static_cast<std::size_t>(written));
  }
  return "/proc/self/fd/" + std::to_string(file);
}

void restart(const CommandLine& command) {
  std::vector<char*> arguments;
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execv("/proc/self/exe", arguments.data());
  fail("start " + command[0]);
}

}  // namespace verbatim::preload::toolchain
