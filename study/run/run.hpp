// The entry points for running a scenario in the simulator. `verbatim run`, `verbatim exec`, sweeps and tests
// call them.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

class OutputFile;

// The options of a run that come from the command line and not from the scenario.
struct RunOptions {
  std::optional<std::chrono::nanoseconds> timeout{};  // Measured in wall-clock time.
  std::vector<std::filesystem::path> ptx_paths{};     // Where to find the PTX of the programs' kernels.
  bool allow_idle = false;       // Lets a command pass although it used no NIC and no GPU.
  bool simulate_clocks = false;  // Makes the programs' clocks and sleeps follow simulated time.
  bool real_gpu = false;         // Runs kernels on a real GPU instead of the virtual one.
  // The run only writes to these two files. They appear on disk once the caller calls OutputFile::commit().
  OutputFile* capture = nullptr;            // Receives the packets, in the pcap format.
  OutputFile* trace = nullptr;              // Receives a Perfetto timeline.
  bool collects_fabric_statistics = false;  // Fills in Result::fabric_statistics, which an HTML report needs.
  bool records_traffic = false;             // Fills in Result::recording.
  supervisor::FileTracking file_tracking = supervisor::FileTracking::kNone;  // Controls Result::files_read.
  unsigned threads = 1;         // How many threads simulate, if the run can be split into partitions.
  bool shows_progress = false;  // Shows a progress line on standard error.
};

// Thrown when this machine or this build lacks something that the run needs.
class CannotRun : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Thrown when the command given to `exec` cannot be started.
class CannotExecute : public std::runtime_error {
 public:
  CannotExecute(int shell_status, const std::string& message)
      : std::runtime_error(message), status(shell_status) {}
  int status;  // As in a shell: 127 if the command was not found, and otherwise 126.
};

// Runs the scenario's workloads.
Result run(const Scenario& scenario, const RunOptions& options = {});
// Runs a command in place of the scenario's workloads, in `directory` if that is given.
Result exec(const Scenario& scenario, const std::vector<std::string>& command, const RunOptions& options,
            const std::filesystem::path& directory = {});

}  // namespace verbatim::study
