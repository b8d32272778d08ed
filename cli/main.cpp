#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "cli/arguments.hpp"
#include "cli/invocation.hpp"
#include "cli/seeds.hpp"
#include "cli/sweep.hpp"
#include "study/input/recording_file.hpp"
#include "study/report/report.hpp"
#include "study/run/info.hpp"
#include "study/run/run.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;
using Command = Arguments::Command;
using study::InputError;

// As env and timeout do, `exec` keeps low statuses for its command.
constexpr int kExecError = 125;

fs::path output_path(std::string path, const std::string& flag, const Arguments& arguments,
                     std::uint64_t seed) {
  constexpr std::string_view kSeed = "{seed}";
  if (path.empty()) return {};
  for (std::size_t at = 0; (at = path.find(kSeed)) != std::string::npos;)
    path.replace(at, kSeed.size(), std::to_string(seed));
  if (std::error_code error; fs::equivalent(path, arguments.scenario, error)) {
    throw InputError(flag, path + " is the scenario itself. Choose another name");
  }
  study::check_writable(path, flag);
  return path;
}

constexpr std::array kOutputs{
    std::pair(&Arguments::json, "--json"),     std::pair(&Arguments::junit, "--junit"),
    std::pair(&Arguments::pcap, "--pcap"),     std::pair(&Arguments::trace, "--trace"),
    std::pair(&Arguments::report, "--report"), std::pair(&Arguments::record, "--record")};

std::array<fs::path, kOutputs.size()> outputs_of(const Arguments& arguments, std::uint64_t seed) {
  std::array<fs::path, kOutputs.size()> paths;
  for (std::size_t at = 0; at < paths.size(); ++at) {
    const auto& [member, flag] = kOutputs.at(at);
    paths.at(at) = output_path(arguments.*member, flag, arguments, seed);
    for (std::size_t other = 0; other < at && !paths.at(at).empty(); ++other) {
      if (paths.at(other) == paths.at(at))
        throw InputError(flag, fmt::format("it names the same file as {}. Choose another name",
                                           kOutputs.at(other).second));
    }
  }
  return paths;
}

int check(const study::Scenario& scenario) {
  fmt::print("{}# nodes: {}\n", to_yaml(scenario.resolved), scenario.cluster.topology.names());
  for (const std::string& note : scenario.notes) fmt::print("# note: {}\n", note);
  if (scenario.workloads.empty())
    fmt::print("# note: with no workloads, this serves `verbatim exec --scenario` only\n");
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

int run_guarded(const std::string& self, const Arguments& arguments);

// Bad input is met once, here, and not by each seed.
int run_seeds(const std::string& self, const Arguments& arguments, const std::string& seeds) {
  const auto [first, last] = parse_flag("--seeds", seeds, parse_seeds);
  // Programs under exec often listen on fixed ports, and runs on hardware would share its links.
  const bool alone = site_of(arguments) || arguments.command == Command::kExec;
  Search plan{first,
              last,
              jobs_of(arguments, alone ? 1 : std::max(1U, std::thread::hardware_concurrency())),
              arguments.keep_going,
              {}};
  load(arguments);
  options_of(arguments);
  outputs_of(arguments, first);
  const auto is_shared = [](const std::string& path) {
    return !path.empty() && path.find("{seed}") == std::string::npos;
  };
  for (const auto& [member, flag] : kOutputs) {
    if (is_shared(arguments.*member)) plan.shared_outputs.push_back(arguments.*member);
  }
  const auto run_one = [&](std::uint64_t seed) {
    Arguments own = arguments;
    own.seeds.reset();
    own.seed = std::to_string(seed);
    for (const auto& [member, flag] : kOutputs) {
      if (is_shared(own.*member)) own.*member = output_of(own.*member, seed);
    }
    return run_guarded(self, own);
  };
  return search(plan, run_one, [&](std::uint64_t seed) { return replay_command(self, arguments, seed); });
}

int dispatch(const std::string& self, const Arguments& arguments) {
  if (arguments.command == Command::kSweep) return sweep(self, arguments);
  if (arguments.command == Command::kCompare)
    return std::fputs(study::compare(arguments.results.at(0), arguments.results.at(1)).c_str(), stdout) < 0
               ? study::kCannotRun
               : study::kPass;
  if (arguments.seeds) return run_seeds(self, arguments, *arguments.seeds);
  if (arguments.command == Command::kInfo) study::describe_machine();
  const study::Scenario scenario = load(arguments);
  if (arguments.command == Command::kEmulatedInfo) return study::describe_host(scenario);
  if (arguments.command == Command::kCheck) return check(scenario);
  const std::optional<study::Site> site = site_of(arguments);
  study::RunOptions options = options_of(arguments);
  const auto [json, junit, capture, trace, page, record] = outputs_of(arguments, scenario.seed);
  options.capture = capture;
  options.trace = trace;

  const bool is_exec = arguments.command == Command::kExec;
  if (options.records && !is_exec && std::ranges::all_of(scenario.workloads, [](const study::Workload& each) {
        return each.run_on == study::RunOn::kModel;
      }))
    throw InputError("--record",
                     "it records processes, and all workloads here are `model`. Run them on gpu or cpu");
  const study::Result result = is_exec ? exec(scenario, arguments.program, options)
                               : site  ? run_on_hardware(scenario, *site, options)
                                       : run(scenario, options);
  const study::Report report{scenario, result, is_exec ? arguments.program[0] : arguments.scenario,
                             replay_command(self, arguments, scenario.seed)};
  if (!json.empty()) study::write_atomically(json, to_json(report));
  if (!junit.empty()) study::write_atomically(junit, to_junit(report));
  if (!page.empty()) study::write_atomically(page, to_html(report));
  if (result.recording) study::write_atomically(record, study::to_text(*result.recording));
  if (!is_exec) std::fputs(to_summary(report).c_str(), stdout);
  const int status = is_exec ? conclude_exec(report) : int{result.status};
  if (result.signal == 0) return status;
  // Dying of the signal tells a calling shell to stop too.
  std::fflush(nullptr);
  std::signal(result.signal, SIG_DFL);
  std::raise(result.signal);
  return 128 + result.signal;
}

int run_guarded(const std::string& self, const Arguments& arguments) {
  const auto fail = [&](int status, std::string_view message) {
    fmt::print(stderr, "verbatim: {}\n", message);
    return arguments.command == Command::kExec && status <= study::kCannotRun ? kExecError : status;
  };
  try {
    return dispatch(self, arguments);
  } catch (const InputError& error) {
    return fail(study::kBadInput, error.what());
  } catch (const study::CannotExecute& error) {
    return fail(error.status, error.what());
  } catch (const std::runtime_error& error) {
    return fail(study::kCannotRun, error.what());
  } catch (const std::bad_alloc&) {
    return fail(study::kCannotRun, "out of memory. Make the scenario smaller");
  } catch (const std::exception& error) {
    return fail(study::kCannotRun, fmt::format("internal error, please report it: {}", error.what()));
  }
}

}  // namespace
}  // namespace verbatim::cli

int main(int argc, char** argv) {
  const auto parsed = verbatim::cli::parse_arguments(argc, argv);
  const auto* arguments = std::get_if<verbatim::cli::Arguments>(&parsed);
  return arguments != nullptr ? verbatim::cli::run_guarded(argv[0], *arguments) : *std::get_if<int>(&parsed);
}
