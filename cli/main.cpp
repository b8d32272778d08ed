#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "cli/arguments.hpp"
#include "cli/build.hpp"
#include "cli/invocation.hpp"
#include "cli/outputs.hpp"
#include "cli/seeds.hpp"
#include "cli/sweep.hpp"
#include "study/input/document/secrets.hpp"
#include "study/report/report.hpp"
#include "study/run/info.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {
namespace {

using Command = Arguments::Command;
using study::InputError;

// As env and timeout do, `exec` keeps low statuses for its command.
constexpr int kExecError = 125;

int check(const study::Scenario& scenario) {
  std::string text =
      fmt::format("{}# nodes: {}\n", to_yaml(scenario.resolved), scenario.cluster.topology.names());
  for (const std::string& note : scenario.notes) text += fmt::format("# note: {}\n", note);
  for (const study::Workload& workload : scenario.workloads) {
    for (const std::string& name : workload.program ? workload.program->unset_variables : study::Row())
      text +=
          fmt::format("# note: {} takes {} from the environment, where it is missing\n", workload.name, name);
  }
  if (scenario.workloads.empty() && scenario.saved_options.command.empty())
    text += "# note: with no workloads, this serves `verbatim exec --scenario` only\n";
  study::print(text);
  return study::kPass;
}

// Standard output belongs to the command, and a pass adds nothing to standard error but warnings.
int conclude_exec(const study::Report& report) {
  const study::Result& result = report.result;
  for (const std::string& note : result.notes) fmt::print(stderr, "verbatim: note: {}\n", note);
  for (const check::Finding& finding : result.findings)
    fmt::print(stderr, "verbatim: {}", study::describe(finding));
  for (const study::ExpectationResult& expectation : result.expectations) {
    if (!expectation.holds)
      fmt::print(stderr, "verbatim: expected {}, actual: {}\n", expectation.text,
                 show(expectation.actual, expectation.unit));
  }
  if (result.status != study::kPass) fmt::print(stderr, "verbatim: {}", describe_verdict(result));
  if (result.command_status != 0) return result.command_status;
  return result.status > study::kFail ? kExecError : int{result.status};
}

int report_error(const Arguments& arguments, int status, std::string_view message) {
  std::fputs(fmt::format("verbatim: {}\n", message).c_str(), stderr);
  return arguments.command == Command::kExec && status <= study::kCannotRun ? kExecError : status;
}

int guarded(const Arguments& arguments, const std::function<int()>& action) {
  try {
    return action();
  } catch (const InputError& error) {
    return report_error(arguments, study::kBadInput, error.what());
  } catch (const study::CannotExecute& error) {
    return report_error(arguments, arguments.command == Command::kExec ? error.status : study::kBadInput,
                        error.what());
  } catch (const std::runtime_error& error) {
    return report_error(arguments, study::kCannotRun, error.what());
  } catch (const std::bad_alloc&) {
    return report_error(arguments, study::kCannotRun, "out of memory. Make the scenario smaller");
  } catch (const std::exception& error) {
    return report_error(arguments, study::kCannotRun,
                        fmt::format("internal error, please report it: {}", error.what()));
  }
}

int run_once(const std::string& self, const Arguments& arguments, const study::Scenario& scenario) {
  const std::optional<study::Site> site = site_of(arguments);
  study::RunOptions options = options_of(arguments);
  Outputs outputs(arguments, scenario);
  const bool has_command = !arguments.program.empty();
  if (options.records && !has_command &&
      std::ranges::all_of(scenario.workloads,
                          [](const study::Workload& each) { return each.run_on == study::RunOn::kModel; }))
    throw InputError("--record",
                     "it records processes, and all workloads here are `model`. Run them on gpu or cpu");
  outputs.attach(options);
  const study::Result result = has_command ? exec(scenario, arguments.program, options, arguments.directory)
                               : site      ? run_on_hardware(scenario, *site, options)
                                           : run(scenario, options);
  const study::Report report{scenario, result, has_command ? arguments.program[0] : arguments.scenario,
                             replay_command(self, arguments, scenario.seed), options_to_save(arguments)};
  const std::vector<std::string> failures = outputs.write(report);
  int status = guarded(arguments, [&] {
    if (arguments.command == Command::kExec) return conclude_exec(report);
    study::print(to_summary(report));
    return int{result.status};
  });
  for (const std::string& failure : failures) status = report_error(arguments, study::kCannotRun, failure);
  if (result.signal == 0) return status;
  // Dying of the signal tells a calling shell to stop too.
  std::signal(result.signal, SIG_DFL);
  std::raise(result.signal);
  return 128 + result.signal;
}

// Bad input is met once, here, and not by each seed.
int run_seeds(const std::string& self, const Arguments& given, const std::string& seeds) {
  const auto [first, last] = parse_flag("--seeds", seeds, parse_seeds);
  study::Snapshot snapshot;
  const study::Scenario scenario = load(given, &snapshot);
  const Arguments arguments = with_saved_options(given, scenario);
  options_of(arguments);
  if (arguments.program.empty()) require_variables(scenario);
  // Programs under exec often listen on fixed ports, and runs on hardware would share its links.
  const bool alone = site_of(arguments) || !arguments.program.empty();
  const Search plan{.first = first,
                    .last = last,
                    .jobs = jobs_of(arguments, alone ? 1 : std::max(1U, std::thread::hardware_concurrency())),
                    .arguments = arguments,
                    .guard = guard_inputs(arguments, scenario)};
  return search(
      plan,
      [&](const Arguments& own) {
        return guarded(own, [&] { return run_once(self, own, load(own, &snapshot)); });
      },
      [&](std::uint64_t seed) { return replay_command(self, arguments, seed); });
}

int dispatch(const std::string& self, const Arguments& arguments) {
  if (arguments.command == Command::kBuild) return build(arguments.program);
  if (arguments.command == Command::kSweep) return sweep(self, arguments);
  if (arguments.command == Command::kCompare) {
    study::print(study::compare(arguments.results.at(0), arguments.results.at(1)));
    return study::kPass;
  }
  if (arguments.seeds) return run_seeds(self, arguments, *arguments.seeds);
  if (arguments.command == Command::kInfo) study::describe_machine();
  const study::Scenario scenario = load(arguments);
  if (arguments.command == Command::kEmulatedInfo) return study::describe_host(scenario);
  if (arguments.command == Command::kCheck) return check(scenario);
  return run_once(self, with_saved_options(arguments, scenario), scenario);
}

int run_command_line(int argc, char** argv) {
  study::reserve_standard_descriptors();
  return guarded({}, [&] {
    const auto parsed = parse_arguments(argc, argv);
    const auto* arguments = std::get_if<Arguments>(&parsed);
    if (arguments == nullptr) return std::get<int>(parsed);
    return guarded(*arguments, [&] { return dispatch(argv[0], *arguments); });
  });
}

}  // namespace
}  // namespace verbatim::cli

int main(int argc, char** argv) { return verbatim::cli::run_command_line(argc, argv); }
