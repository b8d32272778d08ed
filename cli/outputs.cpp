#include "cli/outputs.hpp"

#include "emu/supervisor/launch/installation.hpp"
#include "study/input/formats/recording_file.hpp"
#include "study/run/setup/input_files.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;

bool was_opened_by_run(const std::string& path, const study::Result& result) {
  return std::ranges::any_of(result.files_read, [&](const supervisor::FileState& file) {
    std::error_code ignored;
    return file.use == protocol::EntryKind::kOpened && fs::is_regular_file(path, ignored) &&
           fs::equivalent(file.path, path, ignored);
  });
}

}  // namespace

std::string path_for_seed(std::string path, std::uint64_t seed) {
  while (path.find(kSeedPlaceholder) != std::string::npos)
    path.replace(path.find(kSeedPlaceholder), kSeedPlaceholder.size(), std::to_string(seed));
  return path;
}

std::vector<fs::path> input_files(const Arguments& arguments, const study::Scenario& scenario) {
  std::vector<fs::path> files = study::list_input_files(scenario);
  const supervisor::Command command{
      .arguments = arguments.user_command,
      .directory = arguments.working_directory,
      .ptx_folders = {arguments.ptx_folders.begin(), arguments.ptx_folders.end()}};
  std::ranges::copy(study::list_input_files(command), std::back_inserter(files));
  std::ranges::copy(supervisor::Installation().files(), std::back_inserter(files));
  if (!arguments.scenario_path.empty()) files.emplace_back(arguments.scenario_path);
  return files;
}

study::OutputGuard make_output_guard(const Arguments& arguments, const study::Scenario& scenario) {
  study::OutputGuard guard;
  for (const fs::path& file : input_files(arguments, scenario)) guard.add_input(file);
  guard.add_input(arguments.scenario_path, "the scenario itself");
  return guard;
}

// Replaces {seed} in the output paths, checks the paths, and creates their folders.
Outputs::Outputs(Arguments arguments, const study::Scenario& scenario) : arguments_(std::move(arguments)) {
  const auto is_given = [&](const OutputFlag& flag) { return !(arguments_.*flag.path).empty(); };
  if (std::ranges::none_of(kOutputFlags, is_given)) return;
  study::OutputGuard guard = make_output_guard(arguments_, scenario);
  for (const OutputFlag& flag : kOutputFlags) {
    std::string& path = arguments_.*flag.path;
    path = path_for_seed(path, scenario.seed);
    if (!path.empty()) guard.add_output(path, flag.name);
  }
}

std::string Outputs::final_path(const std::string& path) const {
  const auto found = arguments_.final_paths.find(path);
  return found != arguments_.final_paths.end() ? found->second : path;
}

void Outputs::prepare(study::RunOptions& options) {
  // An output that already exists might be a file that one of the run's scripts reads or starts. Only the run
  // can reveal that, so it is asked to record the files that its processes open.
  for (const OutputFlag& flag : kOutputFlags) {
    if (std::error_code ignored; fs::is_regular_file(final_path(arguments_.*flag.path), ignored))
      options.file_tracking = supervisor::FileTracking::kAllButLibraries;
  }
  if (!arguments_.pcap_path.empty()) options.capture = &capture_.emplace(arguments_.pcap_path);
  if (!arguments_.trace_path.empty()) options.trace = &trace_.emplace(arguments_.trace_path);
}

std::optional<std::string> Outputs::try_write(const std::string& path, const study::Result& result,
                                              const std::function<void()>& write_output) const {
  const std::string destination = final_path(path);
  if (destination.empty()) return std::nullopt;
  if (was_opened_by_run(destination, result)) {
    // With --seeds, `path` may be a temporary file that already holds the packet capture or the trace.
    // seeds.cpp copies such a file to the destination unless it is empty, so it is emptied here.
    if (std::error_code ignored; path != destination) fs::resize_file(path, 0, ignored);
    return destination +
           " is an input of this run, because one of the run's programs opened it. It was not overwritten. "
           "Choose "
           "another name";
  }
  try {
    write_output();
    return std::nullopt;
  } catch (const std::system_error& error) {
    return error.what();
  }
}

std::vector<std::string> Outputs::write(const study::Report& report) {
  std::vector<std::string> errors;
  const auto write_one = [&](const std::string& path, const std::function<void()>& write_output) {
    if (const auto error = try_write(path, report.result, write_output)) errors.push_back(*error);
  };
  write_one(arguments_.pcap_path, [&] { capture_->commit(); });
  write_one(arguments_.trace_path, [&] { trace_->commit(); });
  write_one(arguments_.json_path, [&] { study::write_file(arguments_.json_path, to_json(report)); });
  write_one(arguments_.junit_path, [&] { study::write_file(arguments_.junit_path, to_junit(report)); });
  write_one(arguments_.report_path, [&] { study::write_file(arguments_.report_path, to_html(report)); });
  if (const auto& recording = report.result.recording)
    write_one(arguments_.record_path,
              [&] { study::write_file(arguments_.record_path, study::format_recording(*recording)); });
  return errors;
}

}  // namespace verbatim::cli
