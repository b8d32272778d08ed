#include "cli/outputs.hpp"

#include "emu/supervisor/launch/installation.hpp"
#include "study/input/formats/recording_file.hpp"
#include "study/run/setup/inputs.hpp"

namespace verbatim::cli {

namespace fs = std::filesystem;

std::string path_for_seed(std::string path, std::uint64_t seed) {
  constexpr std::string_view kSeed = "{seed}";
  for (std::size_t at = 0; (at = path.find(kSeed)) != std::string::npos;)
    path.replace(at, kSeed.size(), std::to_string(seed));
  return path;
}

std::vector<fs::path> inputs_of(const Arguments& arguments, const study::Scenario& scenario) {
  std::vector<fs::path> files = study::inputs_of(scenario);
  const supervisor::Command command{.arguments = arguments.program,
                                    .directory = arguments.directory,
                                    .ptx = {arguments.ptx.begin(), arguments.ptx.end()}};
  for (const auto& more : {study::inputs_of(command), supervisor::Installation().files()})
    files.insert(files.end(), more.begin(), more.end());
  if (!arguments.scenario.empty()) files.emplace_back(arguments.scenario);
  return files;
}

study::OutputGuard guard_inputs(const Arguments& arguments, const study::Scenario& scenario) {
  study::OutputGuard guard;
  for (const fs::path& file : inputs_of(arguments, scenario)) guard.add_input(file);
  guard.add_input(arguments.scenario, "the scenario itself");
  return guard;
}

Outputs::Outputs(Arguments arguments, const study::Scenario& scenario) : arguments_(std::move(arguments)) {
  if (std::ranges::all_of(kOutputFlags,
                          [&](const OutputFlag& flag) { return (arguments_.*flag.path).empty(); }))
    return;
  study::OutputGuard guard = guard_inputs(arguments_, scenario);
  for (const auto& [member, name] : kOutputFlags) {
    std::string& path = arguments_.*member;
    path = path_for_seed(path, scenario.seed);
    if (!path.empty()) guard.add_output(path, name);
  }
}

std::string Outputs::final_path(const std::string& path) const {
  const auto found = arguments_.final_paths.find(path);
  return found != arguments_.final_paths.end() ? found->second : path;
}

void Outputs::attach(study::RunOptions& options) {
  // Only the run can show which files its scripts read and start.
  for (const OutputFlag& flag : kOutputFlags) {
    if (std::error_code unknown; fs::is_regular_file(final_path(arguments_.*flag.path), unknown))
      options.file_journal = supervisor::FileJournal::kAllButLibraries;
  }
  if (!arguments_.pcap.empty()) options.capture = &capture_.emplace(arguments_.pcap);
  if (!arguments_.trace.empty()) options.trace = &trace_.emplace(arguments_.trace);
}

std::vector<std::string> Outputs::write(const study::Report& report) {
  std::vector<std::string> failures;
  const auto attempt = [&](const std::string& given, auto action) {
    const std::string path = final_path(given);
    if (path.empty()) return;
    const auto is_this = [&](const supervisor::FileState& file) {
      std::error_code unknown;
      return file.use == protocol::Entry::kOpened && fs::is_regular_file(path, unknown) &&
             fs::equivalent(file.path, path, unknown);
    };
    if (std::ranges::any_of(report.result.files_read, is_this)) {
      failures.push_back(path +
                         " is an input of this run, since one of its programs opened it, and is left as it "
                         "was. Choose another name");
      // A capture has been streamed into the temporary file already.
      if (std::error_code ignored; given != path) fs::resize_file(given, 0, ignored);
      return;
    }
    try {
      action();
    } catch (const std::system_error& error) {
      failures.emplace_back(error.what());
    }
  };
  attempt(arguments_.pcap, [&] { capture_->commit(); });
  attempt(arguments_.trace, [&] { trace_->commit(); });
  attempt(arguments_.json, [&] { study::write_file(arguments_.json, to_json(report)); });
  attempt(arguments_.junit, [&] { study::write_file(arguments_.junit, to_junit(report)); });
  attempt(arguments_.report, [&] { study::write_file(arguments_.report, to_html(report)); });
  if (const auto& recording = report.result.recording)
    attempt(arguments_.record, [&] { study::write_file(arguments_.record, study::to_text(*recording)); });
  return failures;
}

}  // namespace verbatim::cli
