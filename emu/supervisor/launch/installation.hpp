// Finds Verbatim's helper programs and libraries. They are in lib/verbatim, beside the bin folder that holds
// the running program, both in a build tree and in an installation.
#pragma once

#include <filesystem>
#include <vector>

namespace verbatim::supervisor {

// Chooses which parts of the real machine the preloaded libraries replace. The NICs are always replaced.
struct PreloadOptions {
  bool simulates_clocks = false;
  bool emulates_gpus = true;
};

// A function that returns the path of one file throws std::system_error if that file is missing.
class Installation {
 public:
  Installation();

  std::filesystem::path rank_program() const;       // runs one rank of a built-in workload
  std::filesystem::path info_program() const;       // serves `verbatim info`
  std::filesystem::path reaper_program() const;     // see reaper.hpp
  std::filesystem::path audit_library() const;      // records the files that the dynamic loader reads
  std::filesystem::path toolchain_library() const;  // preloaded into nvcc by `verbatim build`
  std::filesystem::path remote_shell() const;       // stands in for ssh under mpirun
  // Returns whether Verbatim was built with the CUDA toolkit.
  bool has_cuda() const;
  // Returns every file in lib/verbatim, and the running program.
  std::vector<std::filesystem::path> files() const;
  // Returns the libraries for the LD_PRELOAD of every process, in order.
  std::vector<std::filesystem::path> preloads(PreloadOptions options) const;

 private:
  std::filesystem::path require_file(const char* name) const;

  std::filesystem::path folder_;
};

}  // namespace verbatim::supervisor
