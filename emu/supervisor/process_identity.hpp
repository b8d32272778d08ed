// Says which Linux process is calling the simulator, and where in the emulated cluster it runs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <vector>

namespace verbatim::supervisor {

struct ProcessIdentity {
  pid_t pid;
  std::uint64_t host;  // as the process claims it, so it may be out of range
  std::uint32_t rank;
  std::uint32_t job;  // the launched command from which the process descends
  bool is_built_in;   // Verbatim's own rank program, rather than a user's program
  std::vector<std::filesystem::path> ptx_folders;  // where the virtual GPU looks for the program's PTX
};

}  // namespace verbatim::supervisor
