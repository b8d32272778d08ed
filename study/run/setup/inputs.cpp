#include "study/run/setup/inputs.hpp"

#include <set>

#include "emu/gpu/ptx/cache.hpp"
#include "study/run/setup/rank_assignment.hpp"

namespace verbatim::study {

namespace fs = std::filesystem;

std::vector<fs::path> inputs_of(const supervisor::Command& command) {
  std::vector<fs::path> files;
  const auto add = [&](const fs::path& file) {
    if (std::error_code unknown; is_regular_file(file, unknown)) files.push_back(absolute(file));
  };
  if (!command.arguments.empty()) add(supervisor::program_candidates(command).back());
  for (std::size_t at = 1; at < command.arguments.size(); ++at) {
    const std::string& word = command.arguments[at];
    add(command.directory / word);
    if (const std::size_t equals = word.find('='); equals != std::string::npos)
      add(command.directory / word.substr(equals + 1));
  }
  std::vector<fs::path> places = command.ptx;
  for (const fs::path& file : files) places.emplace_back(file.string() + ".ptx");
  for (const fs::path& place : places) std::ranges::for_each(gpu::ptx::ptx_files(place), add);
  return files;
}

std::vector<fs::path> inputs_of(const Scenario& scenario) {
  std::set<fs::path> files(scenario.files.begin(), scenario.files.end());
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program) continue;
    for (bool first = true; supervisor::Command & command : commands_of(scenario, workload)) {
      if (!std::exchange(first, false)) command.ptx.clear();  // the same for all ranks
      for (fs::path& file : inputs_of(command)) files.insert(std::move(file));
    }
  }
  return {files.begin(), files.end()};
}

}  // namespace verbatim::study
