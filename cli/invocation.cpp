#include "cli/invocation.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <iomanip>
#include <sstream>

#include "study/input/document/secrets.hpp"
#include "study/input/scenario/limits.hpp"

namespace verbatim::cli {

namespace fs = std::filesystem;
using Command = Arguments::Command;
using study::InputError;

study::Scenario load(const Arguments& arguments, study::Snapshot* snapshot) {
  const bool runs = arguments.command == Command::kRun;
  study::Overrides overrides{.settings = arguments.settings,
                             .workloads_required = runs,
                             .runs_here = (runs || arguments.command == Command::kCheck) &&
                                          !arguments.host_list && !arguments.launcher,
                             .snapshot = snapshot};
  if (arguments.seed)
    overrides.seed =
        parse_flag("--seed", *arguments.seed, [](auto& text) { return study::parse_integer(text); });
  if (arguments.command == Command::kRun || arguments.command == Command::kCheck ||
      !arguments.scenario.empty())
    return load_scenario(arguments.scenario, overrides);
  const auto hosts = parse_flag("--hosts", arguments.hosts,
                                [](auto& text) { return study::parse_integer(text, 1, study::kMostHosts); });
  // A buffer that grows with the switch, so that any number of ports has its headroom.
  return parse_scenario(
      fmt::format("fabric: {{topology: {{kind: star, hosts: {}}}, switch: {{buffer: {}MiB}}}}", hosts,
                  std::max<std::uint64_t>(32, hosts / 4)),
      "--hosts", overrides);
}

Arguments with_saved_options(Arguments arguments, const study::Scenario& scenario) {
  if (arguments.command != Command::kRun) return arguments;
  const study::SavedOptions& saved = scenario.saved_options;
  if (arguments.ptx.empty()) arguments.ptx = saved.ptx;
  if (!arguments.timeout) arguments.timeout = saved.timeout;
  arguments.allow_idle = arguments.allow_idle || saved.allow_idle;
  if (saved.command.empty()) return arguments;
  if (arguments.on == "hardware")
    throw InputError(arguments.scenario,
                     "it is the result of an `exec`. On hardware, run its command by itself");
  if (std::error_code error; !fs::is_directory(saved.directory, error)) {
    throw InputError(arguments.scenario,
                     fmt::format("its command ran in {}, which is not here. Give the command "
                                 "again: verbatim exec --scenario {} -- COMMAND",
                                 saved.directory, quote(arguments.scenario)));
  }
  arguments.program = saved.command;
  arguments.directory = saved.directory;
  arguments.clock = saved.clock;
  return arguments;
}

study::SavedOptions options_to_save(const Arguments& arguments) {
  study::SavedOptions saved{
      .allow_idle = arguments.allow_idle, .command = arguments.program, .clock = arguments.clock};
  for (const std::string& folder : arguments.ptx) saved.ptx.push_back(fs::absolute(folder));
  // A repeat is emulated, and takes another time than hardware did.
  if (arguments.on != "hardware") saved.timeout = arguments.timeout;
  std::error_code removed;
  saved.directory = arguments.directory.empty() ? fs::current_path(removed).string() : arguments.directory;
  return saved;
}

study::RunOptions options_of(const Arguments& arguments) {
  study::RunOptions options{.allow_idle = arguments.allow_idle,
                            .simulate_clocks = arguments.clock == "simulated",
                            .real_gpu = arguments.gpu == "real",
                            .surveys = !arguments.report.empty(),
                            .records = !arguments.record.empty()};
  if (options.real_gpu && options.simulate_clocks)
    throw InputError("--gpu real", "a real GPU cannot keep a simulated clock. Leave out --clock");
  if (arguments.timeout)
    options.timeout = std::chrono::ceil<std::chrono::nanoseconds>(
        parse_flag("--timeout", *arguments.timeout, study::parse_time));
  if (arguments.threads)
    options.threads = parse_flag("--threads", *arguments.threads,
                                 [](auto& text) { return study::parse_integer(text, 1, 256); });
  // Under exec the terminal is the command's.
  options.shows_progress =
      arguments.command == Command::kRun && arguments.program.empty() && isatty(STDERR_FILENO) != 0;
  for (const std::string& folder : arguments.ptx) {
    if (std::error_code error; !fs::exists(folder, error))
      throw InputError("--ptx", folder + " does not exist. Check the path, or build first");
    options.ptx.push_back(fs::absolute(folder));
  }
  return options;
}

std::optional<study::Site> site_of(const Arguments& arguments) {
  if (arguments.on != "hardware") {
    if (!arguments.host_list && !arguments.launcher) return std::nullopt;
    throw InputError(arguments.launcher ? "--launcher" : "--hosts",
                     "it is for real machines. Add --on hardware");
  }
  for (const auto& [given, flag] :
       {std::pair(!arguments.pcap.empty(), "--pcap"), std::pair(!arguments.trace.empty(), "--trace"),
        std::pair(!arguments.record.empty(), "--record"), std::pair(!arguments.report.empty(), "--report"),
        std::pair(arguments.threads.has_value(), "--threads"), std::pair(arguments.gpu == "real", "--gpu")}) {
    if (given) throw InputError(flag, "it needs the emulator. Leave it out, or --on hardware");
  }
  study::Site site;
  std::istringstream hosts(arguments.host_list ? *arguments.host_list + "," : "");
  for (std::string host; std::getline(hosts, host, ',');) {
    if (host.empty() || host[0] == '-' || host.find_first_of(" \t\n:[]/") != std::string::npos)
      throw InputError("--hosts",
                       fmt::format("'{}' is not a host's name. Write each out, as in gpu07,gpu08", host));
    site.hosts.push_back(host);
  }
  const char* usual = std::getenv("SLURM_JOB_ID") != nullptr ? "srun" : "mpirun";
  std::istringstream words(arguments.launcher.value_or(site.hosts.empty() ? "" : usual));
  for (std::string word; words >> std::quoted(word);) site.launcher.push_back(word);
  if (arguments.launcher && site.launcher.empty())
    throw InputError("--launcher", "it is empty. Name mpirun or srun");
  return site;
}

unsigned jobs_of(const Arguments& arguments, unsigned usual) {
  if (!arguments.jobs) return usual;
  return static_cast<unsigned>(
      parse_flag("--jobs", *arguments.jobs, [](auto& text) { return study::parse_integer(text, 1, 256); }));
}

std::string quote(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string replay_command(const std::string& self, const Arguments& arguments, std::uint64_t seed) {
  std::string text = quote(self);
  if (arguments.command == Command::kRun) {
    text += " run " + quote(arguments.scenario);
  } else {
    text += arguments.scenario.empty() ? " exec --hosts " + quote(arguments.hosts)
                                       : " exec --scenario " + quote(arguments.scenario);
  }
  for (const std::string& setting : arguments.settings)
    text += " --set " + quote(study::setting_without_secrets(setting));
  for (const std::string& folder : arguments.ptx) text += " --ptx " + quote(folder);
  text += fmt::format(" --seed {}", seed);
  if (arguments.timeout) text += " --timeout " + quote(*arguments.timeout);
  if (arguments.gpu != "virtual") text += " --gpu " + arguments.gpu;
  if (arguments.on != "emulator") text += " --on " + arguments.on;
  if (arguments.host_list) text += " --hosts " + quote(*arguments.host_list);
  if (arguments.launcher) text += " --launcher " + quote(*arguments.launcher);
  if (arguments.allow_idle) text += " --allow-idle";
  if (arguments.command != Command::kExec) return text;
  if (arguments.clock != "wall") text += " --clock " + arguments.clock;
  text += " --";
  for (const std::string& word : arguments.program) text += " " + quote(word);
  return text;
}

}  // namespace verbatim::cli
