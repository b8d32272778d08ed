// The output files that `run` and `exec` write for flags such as --json and --pcap. No output may overwrite
// an input of the run.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "study/output/output_file.hpp"
#include "study/report/report.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {

struct OutputFlag {
  std::string Arguments::*path;
  const char* name;
};
inline constexpr std::array<OutputFlag, 6> kOutputFlags{{{&Arguments::json_path, "--json"},
                                                         {&Arguments::junit_path, "--junit"},
                                                         {&Arguments::pcap_path, "--pcap"},
                                                         {&Arguments::trace_path, "--trace"},
                                                         {&Arguments::report_path, "--report"},
                                                         {&Arguments::record_path, "--record"}}};

// In an output's path, this text stands for the seed.
inline constexpr std::string_view kSeedPlaceholder = "{seed}";
std::string path_for_seed(std::string path, std::uint64_t seed);

// All files that the command line and the scenario name, and the files of Verbatim's own installation.
std::vector<std::filesystem::path> input_files(const Arguments& arguments, const study::Scenario& scenario);
// Returns a guard that protects all of those files.
study::OutputGuard make_output_guard(const Arguments& arguments, const study::Scenario& scenario);

class Outputs {
 public:
  // Throws InputError if an output would overwrite an input or another output, or cannot be written.
  Outputs(Arguments arguments, const study::Scenario& scenario);

  // Opens the outputs that are written during the run, and passes them to the run in `options`.
  void prepare(study::RunOptions& options);
  // Writes all outputs, even if some of them fail. Returns an error message for each failure.
  std::vector<std::string> write(const study::Report& report);

 private:
  // The path that the user gave. It differs from `path` if that is a temporary file of --seeds.
  std::string final_path(const std::string& path) const;
  // Calls `write_output`, unless `path` is empty or the run has read that file. Returns an error, if any.
  std::optional<std::string> try_write(const std::string& path, const study::Result& result,
                                       const std::function<void()>& write_output) const;

  Arguments arguments_;
  std::optional<study::OutputFile> capture_;
  std::optional<study::OutputFile> trace_;
};

}  // namespace verbatim::cli
