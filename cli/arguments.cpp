// The only source file that sees CLI11.
#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "study/output/output_file.hpp"

namespace verbatim::cli {
namespace {

void add_scenario_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--set", arguments.settings,
                 "Change a key of the scenario, or apply a variant with variant=NAME")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--seed", arguments.seed, "Use this seed in place of the scenario's")->type_name("N");
}

void add_process_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--timeout", arguments.timeout, "Fail a run after this much wall time, such as 30s")
      ->type_name("DURATION");
  app.add_option("--ptx", arguments.ptx, "Look for the programs' PTX files here")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_flag("--allow-idle", arguments.allow_idle, "Pass even if no command used a NIC or a GPU");
}

void add_sweep_options(CLI::App& app, Arguments& arguments) {
  app.add_option("FILE", arguments.scenario, "A scenario")->required();
  app.add_option("--vary", arguments.axes, "Try each of these values of a key, or of `variant`")
      ->type_name("KEY=A,B")
      ->allow_extra_args(false)
      ->take_all();
  app.add_option("--out", arguments.out, "Write results.csv, report.html and each run's files here")
      ->type_name("DIR")
      ->required();
  app.add_option("--rank-by", arguments.rank_by, "The metric that says which is best; sim_time by default")
      ->type_name("METRIC");
  add_scenario_options(app, arguments);
  app.add_option("--seeds", arguments.seeds, "Run each choice with each of these seeds")
      ->type_name("A..B")
      ->excludes(app.get_option("--seed"));
  app.add_flag("--keep-going", arguments.keep_going, "A sweep always does");
  app.add_option("--jobs", arguments.jobs,
                 "So many runs at once: by default one for each core, or for each MPI rank")
      ->type_name("N");
  add_process_options(app, arguments);
}

void add_run_options(CLI::App& app, Arguments& arguments) {
  add_scenario_options(app, arguments);
  app.add_option("--report", arguments.report,
                 "Write a page with causes and charts here; the path may hold {seed}")
      ->type_name("FILE.html");
  app.add_option("--record", arguments.record,
                 "Write the traffic here, for `pattern: replay`; the path may hold {seed}")
      ->type_name("FILE");
  app.add_option("--json", arguments.json, "Write the result here; the path may hold {seed}")
      ->type_name("FILE");
  app.add_option("--junit", arguments.junit, "Write a JUnit report here; the path may hold {seed}")
      ->type_name("FILE");
  app.add_option("--pcap", arguments.pcap, "Write a capture of all packets here; the path may hold {seed}")
      ->type_name("FILE");
  app.add_option("--trace", arguments.trace, "Write a timeline for Perfetto here; the path may hold {seed}")
      ->type_name("FILE");
  CLI::Option* seeds =
      app.add_option("--seeds", arguments.seeds, "Run once for each of these seeds, until one fails")
          ->type_name("A..B")
          ->excludes(app.get_option("--seed"));
  app.add_flag("--keep-going", arguments.keep_going, "Run all the seeds, even after a failure")->needs(seeds);
  app.add_option("--jobs", arguments.jobs,
                 "So many seeds at once: by default one for each core, or 1 under exec")
      ->type_name("N")
      ->needs(seeds);
  add_process_options(app, arguments);
  app.add_option("--gpu", arguments.gpu, "Where kernels run; NICs and the fabric stay emulated")
      ->check(CLI::IsMember({"virtual", "real"}))
      ->type_name("");
}

void add_hardware_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--on", arguments.on, "Whose NICs and GPUs the workloads use")
      ->check(CLI::IsMember({"emulator", "hardware"}))
      ->type_name("");
  app.add_option("--hosts", arguments.host_list, "On hardware: the machines that play the scenario's hosts")
      ->type_name("A,B");
  app.add_option("--launcher", arguments.launcher,
                 "On hardware: mpirun or srun, with any options; by default srun inside a Slurm job")
      ->type_name("COMMAND");
}

void add_exec_options(CLI::App& exec, Arguments& arguments) {
  CLI::Option* hosts =
      exec.add_option("--hosts", arguments.hosts, "So many hosts on one RoCE switch; 2 by default")
          ->type_name("N");
  exec.add_option("--scenario", arguments.scenario, "Take the fabric, faults and expectations from here")
      ->type_name("FILE")
      ->excludes(hosts);
  exec.add_option("--clock", arguments.clock, "What the programs' own clocks show")
      ->check(CLI::IsMember({"wall", "simulated"}))
      ->type_name("");
  add_run_options(exec, arguments);
  exec.footer(
      "VERBATIM_HOST picks a process's host. The status is the command's, or 1 for a failed check, or 125 "
      "for an error of Verbatim's.");
}

void add_info_options(CLI::App& info, Arguments& arguments) {
  CLI::Option* emulated =
      info.add_option("--hosts", arguments.hosts, "Describe the first of so many emulated hosts instead")
          ->type_name("N");
  info.add_option("--scenario", arguments.scenario, "Describe this scenario's first host instead")
      ->type_name("FILE")
      ->excludes(emulated);
  add_scenario_options(info, arguments);
}

}  // namespace

std::variant<Arguments, int> parse_arguments(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs RDMA programs, GPU-initiated ones above all, on emulated NICs, GPUs and fabrics.",
               "verbatim");
  app.set_version_flag("--version", "verbatim " VERBATIM_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.footer("Exit status: 0 pass, 1 fail, 2 bad input, 3 the machine lacks something or Verbatim failed.");

  CLI::App& run = *app.add_subcommand("run", "Run a scenario, and print a summary and a verdict");
  run.add_option("FILE", arguments.scenario, "A scenario, or a result to repeat")->required();
  add_run_options(run, arguments);
  run.add_option("--threads", arguments.threads, "Spread a `model` run over so many threads")->type_name("N");
  add_hardware_options(run, arguments);

  CLI::App& check =
      *app.add_subcommand("check", "Validate a scenario, and print it with every default filled in");
  check.add_option("FILE", arguments.scenario, "A scenario")->required();
  add_scenario_options(check, arguments);

  CLI::App& exec = *app.add_subcommand(
      "exec", "Run any command with emulated NICs and GPUs: verbatim exec [OPTIONS] -- COMMAND...");
  add_exec_options(exec, arguments);

  CLI::App& build = *app.add_subcommand(
      "build",
      "Run any build so that its CUDA code can run on the virtual GPU: verbatim build -- COMMAND...");
  build.footer(
      "It links the shared CUDA runtime, and keeps each object's PTX in that object. The status is the "
      "command's.");

  CLI::App& sweep =
      *app.add_subcommand("sweep", "Run every combination of some keys' values, and compare them");
  add_sweep_options(sweep, arguments);

  CLI::App& compare =
      *app.add_subcommand("compare", "Set two results side by side, such as simulated and measured");
  compare.add_option("RESULTS", arguments.results, "Two files that --json has written")
      ->expected(2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->required();

  CLI::App& info =
      *app.add_subcommand("info", "List this machine's devices, transports, memory kinds and doorbell modes");
  add_info_options(info, arguments);
  for (CLI::App* command : {&run, &check, &exec, &sweep, &info}) command->get_option("--set")->take_all();
  for (CLI::App* command : {&run, &exec, &sweep}) command->get_option("--ptx")->take_all();

  // All that follows the dashes is the command's own.
  const bool is_exec = argc > 1 && std::string_view(argv[1]) == "exec";
  const bool is_build = argc > 1 && std::string_view(argv[1]) == "build";
  char** const dashes =
      is_exec || is_build ? std::find(argv, argv + argc, std::string_view("--")) : argv + argc;
  if (dashes != argv + argc) arguments.program.assign(dashes + 1, argv + argc);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("A command (run, check, exec, build, sweep, compare or info)");
    if ((exec || build) && arguments.program.empty()) throw CLI::RequiredError("A command after --");
  } catch (const CLI::ParseError& error) {
    if (std::ostringstream help; app.exit(error, help) == 0) {
      study::print(help.str());
      return 0;
    }
    if (is_exec) std::cerr << "Usage: verbatim exec [OPTIONS] -- COMMAND...\n";
    if (is_build) std::cerr << "Usage: verbatim build -- COMMAND...\n";
    return is_exec ? 125 : 2;
  }
  if (check) arguments.command = Arguments::Command::kCheck;
  if (exec) arguments.command = Arguments::Command::kExec;
  if (build) arguments.command = Arguments::Command::kBuild;
  if (sweep) arguments.command = Arguments::Command::kSweep;
  if (compare) arguments.command = Arguments::Command::kCompare;
  if (info)
    arguments.command =
        info.parse_order().empty() ? Arguments::Command::kInfo : Arguments::Command::kEmulatedInfo;
  return arguments;
}

}  // namespace verbatim::cli
