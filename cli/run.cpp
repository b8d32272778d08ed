#include "cli/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/repeat_command.hpp"
#include "study/report/report.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {
namespace {

// Prints the message, and returns the exit status to use. Under `exec`, Verbatim's own statuses (up to 3)
// would look like those of the user's command, so they become 125. The higher ones, with which a shell says
// that a command cannot be run, are kept.
int print_error(Subcommand subcommand, int status, std::string_view message) {
  std::fputs(fmt::format("verbatim: {}\n", message).c_str(), stderr);
  return subcommand == Subcommand::kExec && status <= study::kCannotRun ? kExecErrorStatus : status;
}

// Under `exec`, standard output belongs to the user's command. Only notes, findings and failures are printed,
// on standard error. Returns the exit status.
int print_exec_result(const study::Result& result) {
  for (const std::string& note : result.notes) fmt::print(stderr, "verbatim: note: {}\n", note);
  for (const check::Finding& finding : result.findings)
    fmt::print(stderr, "verbatim: {}", study::describe_finding(finding));
  for (const study::ExpectationResult& expectation : result.expectations) {
    if (expectation.is_met) continue;
    fmt::print(stderr, "verbatim: expected {}, actual: {}\n", expectation.text,
               format_metric(expectation.actual, expectation.unit));
  }
  if (result.status != study::kPass) fmt::print(stderr, "verbatim: {}", describe_verdict(result));
  if (result.command_status != 0) return result.command_status;
  return result.status > study::kFail ? kExecErrorStatus : int{result.status};
}

bool starts_any_process(const Arguments& arguments, const study::Scenario& scenario) {
  const auto is_model = [](const study::Workload& workload) {
    return workload.run_on == study::RunOn::kModel;
  };
  return !arguments.user_command.empty() || !std::ranges::all_of(scenario.workloads, is_model);
}

study::Result execute(const Arguments& arguments, const study::Scenario& scenario,
                      const study::RunOptions& options,
                      const std::optional<study::LaunchOptions>& hardware_launch) {
  if (!arguments.user_command.empty())
    return study::exec(scenario, arguments.user_command, options, arguments.working_directory);
  if (hardware_launch) return study::run_on_hardware(scenario, *hardware_launch, options);
  return study::run(scenario, options);
}

}  // namespace

int run_once(const std::string& program_name, const Arguments& arguments, const study::Scenario& scenario) {
  const std::optional<study::LaunchOptions> hardware_launch = parse_launch_options(arguments);
  study::RunOptions options = parse_run_options(arguments);
  Outputs outputs(arguments, scenario);
  if (options.records_traffic && !starts_any_process(arguments, scenario)) {
    throw study::InputError(
        "--record",
        "only processes can be recorded, but every workload has `run_on: model`. Run them on gpu or cpu");
  }
  outputs.prepare(options);
  const study::Result result = execute(arguments, scenario, options, hardware_launch);

  const study::Report report{
      .scenario = scenario,
      .result = result,
      .title = arguments.user_command.empty() ? arguments.scenario_path : arguments.user_command[0],
      .repeat_command = command_to_repeat_run(program_name, arguments, scenario.seed),
      .options = options_to_save(arguments)};
  const std::vector<std::string> write_errors = outputs.write(report);
  int status = catch_errors(arguments.subcommand, [&] {
    if (arguments.subcommand == Subcommand::kExec) return print_exec_result(result);
    study::print(to_summary(report));
    return int{result.status};
  });
  for (const std::string& error : write_errors)
    status = print_error(arguments.subcommand, study::kCannotRun, error);
  if (result.interrupt_signal == 0) return status;
  // A shell stops its script after Ctrl-C only if the child has died of the signal, so it is raised again.
  std::signal(result.interrupt_signal, SIG_DFL);
  std::raise(result.interrupt_signal);
  return kSignalStatusBase + result.interrupt_signal;
}

int catch_errors(Subcommand subcommand, const std::function<int()>& action) {
  try {
    return action();
  } catch (const study::InputError& error) {
    return print_error(subcommand, study::kBadInput, error.what());
  } catch (const study::CannotExecute& error) {
    return print_error(subcommand, subcommand == Subcommand::kExec ? error.status : study::kBadInput,
                       error.what());
  } catch (const std::runtime_error& error) {
    return print_error(subcommand, study::kCannotRun, error.what());
  } catch (const std::bad_alloc&) {
    return print_error(subcommand, study::kCannotRun, "out of memory. Make the scenario smaller");
  } catch (const std::exception& error) {
    return print_error(subcommand, study::kCannotRun,
                       fmt::format("internal error, please report it: {}", error.what()));
  }
}

}  // namespace verbatim::cli
