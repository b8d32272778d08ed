#include "cli/options.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <iomanip>
#include <sstream>

#include "cli/repeat_command.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;
using study::InputError;

// Both limits are arbitrary. They are there to catch a mistyped number.
constexpr std::uint64_t kMaxThreads = 256;
constexpr std::uint64_t kMaxJobs = 256;

// Calls `parse`, and adds the flag's name to its error.
template <class Parse>
auto parse_flag(const std::string& flag, Parse parse) {
  try {
    return parse();
  } catch (const study::ValueError& error) {
    throw InputError(flag, error.what());
  }
}

// Parses a number from 1 to `max`.
std::uint64_t parse_count(const std::string& flag, const std::string& text, std::uint64_t max) {
  return parse_flag(flag, [&] { return study::parse_integer(text, 1, max); });
}

// The scenario of `exec` and `info` when no file is given. All hosts are on one switch. Its buffer grows with
// the number of ports, so that it can hold the PFC headroom of every port.
std::string default_scenario_text(std::uint64_t hosts) {
  constexpr std::uint64_t kMinBufferMib = 32;
  constexpr std::uint64_t kPortsPerMib = 4;
  return fmt::format("fabric: {{topology: {{kind: star, hosts: {}}}, switch: {{buffer: {}MiB}}}}", hosts,
                     std::max(kMinBufferMib, hosts / kPortsPerMib));
}

void reject_emulator_only_flags(const Arguments& arguments) {
  const auto reject_if = [](bool is_given, const char* flag) {
    if (is_given)
      throw InputError(flag, "this flag needs the emulator. Leave out either the flag or --on hardware");
  };
  reject_if(!arguments.pcap_path.empty(), "--pcap");
  reject_if(!arguments.trace_path.empty(), "--trace");
  reject_if(!arguments.record_path.empty(), "--record");
  reject_if(!arguments.report_path.empty(), "--report");
  reject_if(arguments.threads.has_value(), "--threads");
  reject_if(arguments.gpu == "real", "--gpu");
}

std::vector<std::string> parse_host_names(const std::string& list) {
  std::vector<std::string> names;
  std::istringstream stream(list + ",");  // with this comma, getline also returns an empty last name
  for (std::string name; std::getline(stream, name, ',');) {
    // The name becomes an argument of mpirun or srun, which would read these characters as an option, a count
    // or a range of hosts.
    if (name.empty() || name[0] == '-' || name.find_first_of(" \t\n:[]/") != std::string::npos)
      throw InputError(
          "--hosts", fmt::format("'{}' is not a host's name. Write out each name, as in gpu07,gpu08", name));
    names.push_back(name);
  }
  return names;
}

// Splits at spaces, except inside double quotes.
std::vector<std::string> split_command(const std::string& command) {
  std::vector<std::string> words;
  std::istringstream stream(command);
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  return words;
}

}  // namespace

study::Scenario read_scenario(const Arguments& arguments, study::FileSnapshot* snapshot) {
  const bool is_run = arguments.subcommand == Subcommand::kRun;
  const bool is_run_or_check = is_run || arguments.subcommand == Subcommand::kCheck;
  study::Overrides overrides{
      .settings = arguments.settings,
      .workloads_required = is_run,
      .runs_workloads_locally = is_run_or_check && !arguments.host_names && !arguments.launcher,
      .snapshot = snapshot};
  if (arguments.seed)
    overrides.seed = parse_flag("--seed", [&] { return study::parse_integer(*arguments.seed); });
  if (is_run_or_check || !arguments.scenario_path.empty())
    return load_scenario(arguments.scenario_path, overrides);
  const std::uint64_t hosts = parse_count("--hosts", arguments.host_count, study::kMaxHosts);
  return parse_scenario(default_scenario_text(hosts), "--hosts", overrides);
}

Arguments with_saved_options(Arguments arguments, const study::Scenario& scenario) {
  if (arguments.subcommand != Subcommand::kRun) return arguments;
  const study::SavedOptions& saved = scenario.saved_options;
  if (arguments.ptx_folders.empty()) arguments.ptx_folders = saved.ptx;
  if (!arguments.timeout) arguments.timeout = saved.timeout;
  arguments.allow_idle = arguments.allow_idle || saved.allow_idle;
  const bool is_result_of_exec = !saved.command.empty();
  if (!is_result_of_exec) return arguments;

  if (arguments.is_on_hardware()) {
    throw InputError(
        arguments.scenario_path,
        "this file is the result of an `exec`. To repeat it on hardware, run its command without Verbatim");
  }
  if (std::error_code error; !fs::is_directory(saved.directory, error)) {
    throw InputError(arguments.scenario_path,
                     fmt::format("its command ran in {}, which does not exist here. Give the command "
                                 "again: verbatim exec --scenario {} -- COMMAND",
                                 saved.directory, shell_quote(arguments.scenario_path)));
  }
  arguments.user_command = saved.command;
  arguments.working_directory = saved.directory;
  arguments.clock = saved.clock;
  return arguments;
}

study::SavedOptions options_to_save(const Arguments& arguments) {
  study::SavedOptions saved{
      .allow_idle = arguments.allow_idle, .command = arguments.user_command, .clock = arguments.clock};
  for (const std::string& folder : arguments.ptx_folders) saved.ptx.push_back(fs::absolute(folder));
  // By default, `verbatim run` repeats a result on the emulator. A timeout that was chosen for hardware would
  // not suit that, so it is not saved.
  if (!arguments.is_on_hardware()) saved.timeout = arguments.timeout;
  saved.directory = arguments.working_directory;
  // The current directory may have been deleted, which is not an error here.
  if (std::error_code ignored; saved.directory.empty()) saved.directory = fs::current_path(ignored).string();
  return saved;
}

study::RunOptions parse_run_options(const Arguments& arguments) {
  study::RunOptions options{.allow_idle = arguments.allow_idle,
                            .simulate_clocks = arguments.clock == "simulated",
                            .real_gpu = arguments.gpu == "real",
                            .collects_fabric_statistics = !arguments.report_path.empty(),
                            .records_traffic = !arguments.record_path.empty()};
  if (options.real_gpu && options.simulate_clocks)
    throw InputError("--gpu real", "a real GPU cannot follow a simulated clock. Leave out --clock");
  if (arguments.timeout) {
    const Time timeout = parse_flag("--timeout", [&] { return study::parse_time(*arguments.timeout); });
    options.timeout = std::chrono::ceil<std::chrono::nanoseconds>(timeout);
  }
  if (arguments.threads) options.threads = parse_count("--threads", *arguments.threads, kMaxThreads);
  // While a user's command runs, the terminal belongs to that command.
  options.shows_progress = arguments.subcommand == Subcommand::kRun && arguments.user_command.empty() &&
                           isatty(STDERR_FILENO) != 0;
  for (const std::string& folder : arguments.ptx_folders) {
    if (std::error_code error; !fs::exists(folder, error))
      throw InputError("--ptx", folder + " does not exist. Check the path, or build first");
    options.ptx_paths.push_back(fs::absolute(folder));
  }
  return options;
}

std::optional<study::LaunchOptions> parse_launch_options(const Arguments& arguments) {
  if (!arguments.is_on_hardware()) {
    if (!arguments.host_names && !arguments.launcher) return std::nullopt;
    throw InputError(arguments.launcher ? "--launcher" : "--hosts",
                     "this flag applies only to real machines. Add --on hardware");
  }
  reject_emulator_only_flags(arguments);
  study::LaunchOptions launch;
  if (arguments.host_names) launch.hosts = parse_host_names(*arguments.host_names);
  if (arguments.launcher) {
    launch.launcher = split_command(*arguments.launcher);
    if (launch.launcher.empty()) throw InputError("--launcher", "the command is empty. Name mpirun or srun");
  } else if (!launch.hosts.empty()) {
    launch.launcher.emplace_back(std::getenv("SLURM_JOB_ID") != nullptr ? "srun" : "mpirun");
  }
  return launch;
}

unsigned parse_jobs(const Arguments& arguments, unsigned default_jobs) {
  if (!arguments.jobs) return default_jobs;
  return static_cast<unsigned>(parse_count("--jobs", *arguments.jobs, kMaxJobs));
}

SeedRange parse_seed_range(const std::string& text) {
  constexpr std::string_view kSeparator = "..";
  constexpr std::uint64_t kMaxSeed = UINT64_MAX - 1;  // so that a loop over the range can end
  const std::size_t separator = text.find(kSeparator);
  if (separator == std::string::npos)
    throw InputError("--seeds", fmt::format("'{}' is not a range. Write it as in 1..20", text));
  return parse_flag("--seeds", [&] {
    const std::uint64_t first = study::parse_integer(text.substr(0, separator), 0, kMaxSeed);
    const std::uint64_t last =
        study::parse_integer(text.substr(separator + kSeparator.size()), first, kMaxSeed);
    return SeedRange{.first = first, .last = last};
  });
}

}  // namespace verbatim::cli
