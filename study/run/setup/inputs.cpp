#include "study/run/setup/inputs.hpp"

#include <set>

#include "emu/gpu/ptx/cache.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

namespace fs = std::filesystem;

std::vector<fs::path> inputs_of(const supervisor::Command& command) {
  std::vector<fs::path> files;
  const auto add_if_file = [&](const fs::path& path) {
    std::error_code ignored;
    if (is_regular_file(path, ignored)) files.push_back(absolute(path));
  };
  if (!command.arguments.empty()) add_if_file(supervisor::program_candidates(command).back());
  for (std::size_t i = 1; i < command.arguments.size(); ++i) {
    const std::string& argument = command.arguments[i];
    add_if_file(command.directory / argument);
    // An argument may also have the form --option=FILE.
    const std::size_t equals = argument.find('=');
    if (equals != std::string::npos) add_if_file(command.directory / argument.substr(equals + 1));
  }
  // The PTX of a file may also be kept beside it, as FILE.ptx.
  std::vector<fs::path> ptx_paths = command.ptx;
  for (const fs::path& file : files) ptx_paths.emplace_back(file.string() + ".ptx");
  for (const fs::path& path : ptx_paths) std::ranges::for_each(gpu::ptx::ptx_files(path), add_if_file);
  return files;
}

std::vector<fs::path> inputs_of(const Scenario& scenario) {
  std::set<fs::path> files(scenario.files.begin(), scenario.files.end());
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program) continue;
    std::vector<supervisor::Command> commands = commands_of(scenario, workload);
    for (std::size_t i = 0; i < commands.size(); ++i) {
      // All ranks have the same PTX paths, so they are searched only once.
      if (i > 0) commands[i].ptx.clear();
      for (fs::path& file : inputs_of(commands[i])) files.insert(std::move(file));
    }
  }
  return {files.begin(), files.end()};
}

}  // namespace verbatim::study
