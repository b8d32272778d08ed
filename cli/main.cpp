// The `verbatim` command: parses the command line, and calls the subcommand.
#include <fmt/core.h>

#include "cli/arguments.hpp"
#include "cli/build.hpp"
#include "cli/options.hpp"
#include "cli/run.hpp"
#include "cli/seeds.hpp"
#include "cli/sweep.hpp"
#include "study/output/output_file.hpp"
#include "study/report/report.hpp"
#include "study/run/info.hpp"

namespace verbatim::cli {
namespace {

// The output of `verbatim check`. Notes are YAML comments, so the output is itself a valid scenario.
void print_checked_scenario(const study::Scenario& scenario) {
  std::string text =
      fmt::format("{}# nodes: {}\n", to_yaml(scenario.resolved), scenario.cluster.topology.names());
  for (const std::string& note : scenario.notes) text += fmt::format("# note: {}\n", note);
  for (const study::Workload& workload : scenario.workloads) {
    if (!workload.program) continue;
    for (const std::string& name : workload.program->unset_variables)
      text +=
          fmt::format("# note: {} takes {} from the environment, where it is missing\n", workload.name, name);
  }
  if (scenario.workloads.empty() && scenario.saved_options.command.empty())
    text += "# note: this scenario has no workloads, so only `verbatim exec --scenario` can use it\n";
  study::print(text);
}

// Returns the exit status.
int run_subcommand(const std::string& program_name, const Arguments& arguments) {
  switch (arguments.subcommand) {
    case Subcommand::kBuild: return exec_build(arguments.user_command);
    case Subcommand::kSweep: return run_sweep(program_name, arguments);
    case Subcommand::kCompare:
      study::print(study::compare_result_files(arguments.result_paths.at(0), arguments.result_paths.at(1)));
      return study::kPass;
    case Subcommand::kCheck: print_checked_scenario(read_scenario(arguments)); return study::kPass;
    case Subcommand::kInfo: study::describe_machine();  // replaces this process, and so does not return
    case Subcommand::kEmulatedInfo: return study::describe_host(read_scenario(arguments));
    case Subcommand::kRun:
    case Subcommand::kExec: break;
  }
  if (arguments.seeds) return run_seeds(program_name, arguments);
  const study::Scenario scenario = read_scenario(arguments);
  return run_once(program_name, with_saved_options(arguments, scenario), scenario);
}

int run_command_line(int argc, char** argv) {
  study::reserve_standard_descriptors();
  // The subcommand is not known before parsing, so an error in parsing gets the statuses of `run`.
  return catch_errors(Subcommand::kRun, [&] {
    const std::variant<Arguments, int> parsed = parse_arguments(argc, argv);
    if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
    const auto& arguments = std::get<Arguments>(parsed);
    return catch_errors(arguments.subcommand, [&] { return run_subcommand(argv[0], arguments); });
  });
}

}  // namespace
}  // namespace verbatim::cli

int main(int argc, char** argv) { return verbatim::cli::run_command_line(argc, argv); }
