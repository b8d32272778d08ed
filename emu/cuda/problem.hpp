// The kinds of problem that the simulator reports about a process. The CUDA driver and the supervisor
// (emu/supervisor/) both report them, and each becomes a finding, which is one entry in the run's list of
// problems.
#pragma once

#include <cstdint>

namespace verbatim::cuda {

// Why a process could not be served as real hardware would serve it.
enum class Problem : std::uint8_t {
  kBadInput,     // The user's set-up is wrong: PTX is missing, or a host does not exist.
  kUnsupported,  // Verbatim or the machine lacks a feature.
  kWarning,      // The run goes on, and its verdict does not change.
};

}  // namespace verbatim::cuda
