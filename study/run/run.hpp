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

struct RunOptions {
  std::optional<std::chrono::nanoseconds> timeout{};  // in wall time
  std::vector<std::filesystem::path> ptx{};
  bool allow_idle = false;
  bool simulate_clocks = false;
  bool real_gpu = false;
  OutputFile* capture = nullptr;  // the caller commits these two
  OutputFile* trace = nullptr;
  bool surveys = false;  // for a report
  bool records = false;
  supervisor::FileJournal file_journal = supervisor::FileJournal::kNone;  // for Result::files_read
  unsigned threads = 1;
  bool shows_progress = false;  // on standard error
};

// The machine lacks something.
class CannotRun : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command given to `exec` cannot be started.
class CannotExecute : public std::runtime_error {
 public:
  CannotExecute(int shell_status, const std::string& message)
      : std::runtime_error(message), status(shell_status) {}
  int status;  // 126 or 127
};

Result run(const Scenario& scenario, const RunOptions& options = {});
// Runs a command in place of the scenario's workloads, in `directory` if that is given.
Result exec(const Scenario& scenario, const std::vector<std::string>& command, const RunOptions& options,
            const std::filesystem::path& directory = {});

}  // namespace verbatim::study
