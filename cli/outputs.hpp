// The files that the flags of `run` and `exec` ask for.
#pragma once

#include <array>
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
inline constexpr std::array<OutputFlag, 6> kOutputFlags{{{&Arguments::json, "--json"},
                                                         {&Arguments::junit, "--junit"},
                                                         {&Arguments::pcap, "--pcap"},
                                                         {&Arguments::trace, "--trace"},
                                                         {&Arguments::report, "--report"},
                                                         {&Arguments::record, "--record"}}};

// With the seed in place of {seed}.
std::string path_for_seed(std::string path, std::uint64_t seed);
// All files that the command line and the scenario name, and Verbatim's own.
std::vector<std::filesystem::path> inputs_of(const Arguments& arguments, const study::Scenario& scenario);
study::OutputGuard guard_inputs(const Arguments& arguments, const study::Scenario& scenario);

class Outputs {
 public:
  // Throws InputError if one would replace an input or another, or cannot be written.
  Outputs(Arguments arguments, const study::Scenario& scenario);

  // Gives it those that are written while the run goes on.
  void attach(study::RunOptions& options);
  // One that fails does not keep the others from being written. Returns the failures.
  std::vector<std::string> write(const study::Report& report);

 private:
  std::string final_path(const std::string& path) const;

  Arguments arguments_;
  std::optional<study::OutputFile> capture_;
  std::optional<study::OutputFile> trace_;
};

}  // namespace verbatim::cli
