// Declares the subcommands, their options and their help texts. This is the only file that includes CLI11.
#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "study/output/output_file.hpp"
#include "study/result.hpp"

namespace verbatim::cli {
namespace {

constexpr const char* kExitStatusNote =
    "Exit status: 0 for a pass, 1 for a failure, 2 for bad input, 3 if the machine lacks something that the "
    "run "
    "needs or if Verbatim itself failed.";
constexpr const char* kOutputPathNote =
    "In the path of an output file, {seed} is replaced by the run's seed.";

void add_scenario_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--set", arguments.settings,
                 "Override a key of the scenario, or apply one of its variants with variant=NAME")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--seed", arguments.seed, "Use this random seed instead of the one in the scenario")
      ->type_name("N");
}

// Options for the processes that a run starts.
void add_process_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--timeout", arguments.timeout,
                 "Stop a run and fail it after this much wall-clock time, such as 30s")
      ->type_name("DURATION");
  app.add_option("--ptx", arguments.ptx_folders, "Also search this folder for the PTX files of CUDA programs")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_flag("--allow-idle", arguments.allow_idle,
               "Do not fail a run whose commands used no NIC and no GPU");
}

void add_sweep_options(CLI::App& app, Arguments& arguments) {
  app.add_option("FILE", arguments.scenario_path, "The scenario file")->required();
  app.add_option("--vary", arguments.axes,
                 "Run with each of these values of a scenario key, or with each of these variants if KEY is "
                 "`variant`")
      ->type_name("KEY=A,B")
      ->allow_extra_args(false)
      ->take_all();
  app.add_option("--out", arguments.out_folder,
                 "Write results.csv, report.html and the files of each run into this folder")
      ->type_name("DIR")
      ->required();
  app.add_option("--rank-by", arguments.rank_by, "Rank the combinations by this metric (default: sim_time)")
      ->type_name("METRIC");
  add_scenario_options(app, arguments);
  app.add_option("--seeds", arguments.seeds, "Run each combination once for each seed in this range")
      ->type_name("A..B")
      ->excludes(app.get_option("--seed"));
  app.add_flag("--keep-going", arguments.keep_going,
               "Has no effect, because a sweep always continues after a failed run");
  app.add_option("--jobs", arguments.jobs,
                 "The number of runs at a time (default: one for each core, or one for each process under "
                 "mpirun or srun)")
      ->type_name("N");
  add_process_options(app, arguments);
}

void add_output_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--report", arguments.report_path,
                 "Write an HTML report with charts and the causes of congestion")
      ->type_name("FILE.html");
  app.add_option("--record", arguments.record_path,
                 "Record the programs' traffic, so that `pattern: replay` can play it back")
      ->type_name("FILE");
  app.add_option("--json", arguments.json_path, "Write the full result as JSON")->type_name("FILE");
  app.add_option("--junit", arguments.junit_path, "Write the verdict and the expectations as JUnit XML")
      ->type_name("FILE");
  app.add_option("--pcap", arguments.pcap_path, "Write a capture of all packets, for Wireshark")
      ->type_name("FILE");
  app.add_option("--trace", arguments.trace_path, "Write a timeline of the run, for Perfetto")
      ->type_name("FILE");
}

// The options that `run` and `exec` share.
void add_run_options(CLI::App& app, Arguments& arguments) {
  add_scenario_options(app, arguments);
  add_output_options(app, arguments);
  CLI::Option* seeds = app.add_option("--seeds", arguments.seeds,
                                      "Run once for each seed in this range, and stop at the first failure")
                           ->type_name("A..B")
                           ->excludes(app.get_option("--seed"));
  app.add_flag("--keep-going", arguments.keep_going, "With --seeds: run all seeds, even after a failure")
      ->needs(seeds);
  app.add_option("--jobs", arguments.jobs,
                 "With --seeds: the number of runs at a time (default: one for each core, or 1 for `exec` "
                 "and on hardware)")
      ->type_name("N")
      ->needs(seeds);
  add_process_options(app, arguments);
  app.add_option("--gpu", arguments.gpu,
                 "Run kernels on the virtual GPU (default) or on a real one; NICs and the fabric are "
                 "emulated either way")
      ->check(CLI::IsMember({"virtual", "real"}))
      ->type_name("");
}

void add_hardware_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--on", arguments.target,
                 "Run the workloads on emulated NICs and GPUs (default) or on real ones")
      ->check(CLI::IsMember({"emulator", "hardware"}))
      ->type_name("");
  app.add_option("--hosts", arguments.host_names,
                 "With --on hardware: the machines to use as the scenario's hosts, in order")
      ->type_name("A,B");
  app.add_option("--launcher", arguments.launcher,
                 "With --on hardware: start the ranks with this mpirun or srun command (default with "
                 "--hosts: srun inside a Slurm job, otherwise mpirun)")
      ->type_name("COMMAND");
}

void add_exec_options(CLI::App& exec, Arguments& arguments) {
  CLI::Option* hosts = exec.add_option("--hosts", arguments.host_count,
                                       "Emulate this many hosts on one RoCE switch (default: 2)")
                           ->type_name("N");
  exec.add_option("--scenario", arguments.scenario_path,
                  "Take the fabric, faults and expectations from this scenario file")
      ->type_name("FILE")
      ->excludes(hosts);
  exec.add_option("--clock", arguments.clock,
                  "Let the programs' clocks show wall-clock time (default) or simulated time")
      ->check(CLI::IsMember({"wall", "simulated"}))
      ->type_name("");
  add_run_options(exec, arguments);
  exec.footer(std::string(kOutputPathNote) +
              "\nSet VERBATIM_HOST=N in a process's environment to run that process on emulated host N.\n"
              "Exit status: that of the command; or 1 if the command succeeded but a check failed; or 125 if "
              "Verbatim itself failed.");
}

void add_info_options(CLI::App& info, Arguments& arguments) {
  CLI::Option* emulated =
      info.add_option(
              "--hosts", arguments.host_count,
              "Describe the first host of an emulated cluster of this many hosts, instead of this machine")
          ->type_name("N");
  info.add_option("--scenario", arguments.scenario_path,
                  "Describe the first emulated host of this scenario, instead of this machine")
      ->type_name("FILE")
      ->excludes(emulated);
  add_scenario_options(info, arguments);
}

void add_subcommands(CLI::App& app, Arguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Run a scenario, and print a summary and a verdict");
  run.add_option("FILE", arguments.scenario_path,
                 "A scenario file, or a JSON result whose run is to be repeated")
      ->required();
  add_run_options(run, arguments);
  run.add_option("--threads", arguments.threads, "Simulate with this many threads; needs `run_on: model`")
      ->type_name("N");
  add_hardware_options(run, arguments);
  run.footer(std::string(kOutputPathNote) + "\n" + kExitStatusNote);

  CLI::App& check =
      *app.add_subcommand("check", "Validate a scenario, and print it with every default filled in");
  check.add_option("FILE", arguments.scenario_path, "The scenario file")->required();
  add_scenario_options(check, arguments);

  CLI::App& exec = *app.add_subcommand(
      "exec", "Run any command with emulated NICs and GPUs: verbatim exec [OPTIONS] -- COMMAND...");
  add_exec_options(exec, arguments);

  CLI::App& build = *app.add_subcommand(
      "build",
      "Run any build so that its CUDA code can run on the virtual GPU: verbatim build -- COMMAND...");
  build.footer(
      "The build is made to link the shared CUDA runtime, and to keep a copy of its PTX in each object "
      "file.\n"
      "Exit status: that of the command.");

  CLI::App& sweep = *app.add_subcommand(
      "sweep", "Run a scenario with every combination of the given values, and rank the results");
  add_sweep_options(sweep, arguments);

  CLI::App& compare =
      *app.add_subcommand("compare", "Show two results side by side, such as a simulated and a measured one");
  compare.add_option("RESULTS", arguments.result_paths, "Two result files that were written with --json")
      ->expected(2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->required();

  CLI::App& info =
      *app.add_subcommand("info", "List this machine's devices, transports, memory kinds and doorbell modes");
  add_info_options(info, arguments);

  // These options may be repeated, and keep every value. Of most others, the last value counts.
  for (CLI::App* subcommand : {&run, &check, &exec, &sweep, &info})
    subcommand->get_option("--set")->take_all();
  for (CLI::App* subcommand : {&run, &exec, &sweep}) subcommand->get_option("--ptx")->take_all();
}

Subcommand identify_subcommand(const CLI::App& parsed) {
  const std::string& name = parsed.get_name();
  if (name == "run") return Subcommand::kRun;
  if (name == "check") return Subcommand::kCheck;
  if (name == "exec") return Subcommand::kExec;
  if (name == "build") return Subcommand::kBuild;
  if (name == "sweep") return Subcommand::kSweep;
  if (name == "compare") return Subcommand::kCompare;
  const bool has_options = !parsed.parse_order().empty();
  return has_options ? Subcommand::kEmulatedInfo : Subcommand::kInfo;
}

}  // namespace

std::variant<Arguments, int> parse_arguments(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs RDMA programs, especially GPU-initiated ones, on emulated NICs, GPUs and fabrics.",
               "verbatim");
  app.set_version_flag("--version", "verbatim " VERBATIM_VERSION);
  app.require_subcommand(/*min=*/0, /*max=*/1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.footer(kExitStatusNote);
  add_subcommands(app, arguments);

  // For `exec` and `build`, everything after `--` is the user's command, which CLI11 must not see.
  const bool is_exec = argc > 1 && std::string_view(argv[1]) == "exec";
  const bool is_build = argc > 1 && std::string_view(argv[1]) == "build";
  char** const end = argv + argc;
  char** const dashes = is_exec || is_build ? std::find(argv, end, std::string_view("--")) : end;
  if (dashes != end) arguments.user_command.assign(dashes + 1, end);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("A command (run, check, exec, build, sweep, compare or info)");
    arguments.subcommand = identify_subcommand(*app.get_subcommands().front());
    const bool needs_user_command =
        arguments.subcommand == Subcommand::kExec || arguments.subcommand == Subcommand::kBuild;
    if (needs_user_command && arguments.user_command.empty()) throw CLI::RequiredError("A command after --");
  } catch (const CLI::ParseError& error) {
    // CLI11 reports --help and --version as errors with the status 0.
    if (std::ostringstream help; app.exit(error, help) == 0) {
      study::print(help.str());
      return 0;
    }
    if (is_exec) std::cerr << "Usage: verbatim exec [OPTIONS] -- COMMAND...\n";
    if (is_build) std::cerr << "Usage: verbatim build -- COMMAND...\n";
    return is_exec ? kExecErrorStatus : int{study::kBadInput};
  }
  return arguments;
}

}  // namespace verbatim::cli
