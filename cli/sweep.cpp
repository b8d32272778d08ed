// A "choice" takes one value from each --vary flag, and a "point" is one run: a choice with a seed. A
// "worker" is one process of the sweep; mpirun or srun may start several. study/sweep/ defines these types.
#include "cli/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/repeat_command.hpp"
#include "study/input/document/secrets.hpp"
#include "study/sweep/ranking.hpp"
#include "study/sweep/runner.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;
using study::fingerprint;
using study::Sweep;
using study::SweepPoint;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxPrintedChoices = 40;

// The arguments and the scenario with which `verbatim run` would carry out one run of the sweep.
struct RunInputs {
  Arguments arguments;
  study::Scenario scenario;
};

RunInputs load_run_inputs(Arguments arguments, const study::Choice& choice, std::optional<std::uint64_t> seed,
                          study::FileSnapshot& snapshot) {
  arguments.subcommand = Subcommand::kRun;
  arguments.settings.insert(arguments.settings.end(), choice.settings.begin(), choice.settings.end());
  if (seed) arguments.seed = std::to_string(*seed);
  study::Scenario scenario = read_scenario(arguments, &snapshot);
  if (!scenario.saved_options.command.empty()) {
    throw study::InputError(arguments.scenario_path,
                            "this file is the result of an `exec`. To sweep its command, make the command a "
                            "workload of a scenario");
  }
  // The `idle` rule fails a run whose commands use no NIC and no GPU. With some values of an axis that may be
  // intended, so in a sweep the rule only warns. The change is made as a --set, so that it is saved in the
  // run's result and applies when that result is repeated.
  const bool has_command = std::ranges::any_of(
      scenario.workloads, [](const study::Workload& workload) { return workload.program.has_value(); });
  if (has_command && !scenario.rule_severities.contains(check::rule::kIdle.name)) {
    arguments.settings.emplace_back("rules.idle=warn");
    scenario = read_scenario(arguments, &snapshot);
  }
  return {.arguments = with_saved_options(std::move(arguments), scenario), .scenario = std::move(scenario)};
}

// Hashes the flags that can change a run's result.
std::uint64_t hash_flags(const Arguments& arguments) {
  const study::SavedOptions options = options_to_save(arguments);
  return fingerprint(fmt::format("{}\n{}\n{}", options.timeout.value_or(""), options.allow_idle,
                                 fmt::join(options.ptx, "\n")));
}

// Hashes every input that is known before the run. The files that its processes read are known only
// afterwards, and are kept in its Provenance.
std::uint64_t hash_inputs(const RunInputs& run, std::uint64_t binary_hash, study::FileSnapshot& snapshot) {
  std::uint64_t hash =
      fingerprint(to_yaml(run.scenario.resolved_document), binary_hash + hash_flags(run.arguments));
  for (const fs::path& file : run.scenario.input_files) hash = fingerprint(snapshot.text(file, file), hash);
  for (const study::Workload& workload : run.scenario.workloads) {
    if (!workload.program) continue;
    for (const auto& [name, value] : workload.program->environment) hash = fingerprint(value, hash);
  }
  return hash;
}

// Makes a point for each choice and seed, and adds the files that the runs will read to `inputs`. The points
// of a choice with an invalid scenario count as failed runs. If no choice is valid, the first error is
// thrown.
Sweep plan_sweep(const std::string& program_name, const Arguments& arguments, study::FileSnapshot& snapshot,
                 std::set<fs::path>& inputs) {
  const std::vector<study::Axis> axes = study::parse_axes(arguments.axes);
  const SeedRange seeds = parse_seed_range(arguments.seeds.value_or("1..1"));
  const std::uint64_t seed_count = seeds.last - seeds.first + 1;
  Sweep sweep{.title = arguments.scenario_path,
              .repeat_command = command_to_repeat_sweep(program_name, arguments, axes),
              .folder = arguments.out_folder,
              .axes = axes,
              .choices = make_choices(axes, seed_count)};
  const std::string& file_text = snapshot.text(arguments.scenario_path, "the scenario");
  sweep.shared_inputs_hash = fingerprint(
      fmt::format("{}\n{}", file_text, fmt::join(arguments.settings, "\n")), hash_flags(arguments));
  const std::uint64_t binary_hash = fingerprint(study::read_bytes("/proc/self/exe", "verbatim"));
  // With --seeds, every choice is planned with seed 1, so that its hash does not depend on the range.
  const std::optional<std::uint64_t> planning_seed =
      arguments.seeds ? std::optional<std::uint64_t>(1) : std::nullopt;

  std::exception_ptr first_error;
  for (std::size_t index = 0; index < sweep.choices.size(); ++index) {
    const study::Choice& choice = sweep.choices[index];
    SweepPoint point{.choice = index, .seed = seeds.first};
    std::optional<RunInputs> run;
    try {
      run = load_run_inputs(arguments, choice, planning_seed, snapshot);
      check_inherited_variables(run->scenario);
      point.inputs_hash = hash_inputs(*run, binary_hash, snapshot);
      for (const fs::path& file : run->scenario.input_files)
        sweep.data_file_hashes[file] = fingerprint(snapshot.text(file, file));
      if (!arguments.seeds) point.seed = run->scenario.seed;
      for (fs::path& file : input_files(run->arguments, run->scenario)) inputs.insert(std::move(file));
    } catch (const study::InputError& error) {
      if (!first_error) first_error = std::current_exception();
      point.summary = {.status = study::kBadInput, .reasons = error.what()};
    }
    const bool is_first_valid_choice = !point.summary && sweep.scenario_text.empty();
    if (is_first_valid_choice) {
      sweep.scenario_text = scenario_text(run->scenario);
      sweep.ranking_metric = parse_ranking_metric(arguments.rank_by, run->scenario);
    }
    for (std::uint64_t i = 0; i < seed_count; ++i) {
      point.name = run_name(choice, point.seed);
      sweep.points.push_back(point);
      ++point.seed;
    }
  }
  if (sweep.scenario_text.empty()) std::rethrow_exception(first_error);
  return sweep;
}

// Runs one point, and writes its files unless a signal interrupts it.
void run_point(const std::string& program_name, const RunInputs& inputs, const Sweep& sweep,
               const SweepPoint& point) {
  const auto& [arguments, scenario] = inputs;
  study::RunOptions options = parse_run_options(arguments);
  options.collects_fabric_statistics = true;
  options.file_tracking = supervisor::FileTracking::kAll;
  const study::Result result = study::run(scenario, options);
  if (result.interrupt_signal != 0) return;
  const study::Report report{
      .scenario = scenario,
      .result = result,
      .title = fmt::format("{}: {}", arguments.scenario_path, sweep.choices[point.choice].label()),
      .repeat_command = command_to_repeat_run(program_name, arguments, point.seed),
      .options = options_to_save(arguments)};
  study::write_file(sweep.run_file(point, ".json"), to_json(report));
  study::write_file(sweep.run_file(point, ".html"), to_html(report));
  study::store_run(sweep.run_file(point, ".done"),
                   {.summary = summarize_run(report),
                    .provenance = provenance_of(result, point.inputs_hash, sweep.environment_hash)});
}

// Prints one line for a point that has a summary, and nothing for any other.
void print_point(const Sweep& sweep, const study::SweepWorker& worker, const SweepPoint& point) {
  if (!point.summary) return;
  const study::RunSummary& summary = *point.summary;
  std::string line = worker.worker_count > 1 ? fmt::format("rank {}: ", worker.rank) : "";
  line += fmt::format("{}, seed {}: {}", sweep.choices[point.choice].label(), point.seed,
                      verdict_of(summary.status));
  if (const auto value = summary.value_of(sweep.ranking_metric.column))
    line += ", " + format_metric(value, sweep.ranking_metric.unit);
  if (!summary.reasons.empty()) line += ": " + summary.reasons;
  if (!summary.warning_rules.empty())
    line += fmt::format(" (warnings: {})", fmt::join(summary.warning_rules, ", "));
  study::print(line + "\n");
}

// Keeps results.csv up to date during the sweep. A large table is rewritten less often, so that writing takes
// at most a tenth of the wall time.
class PartialResultsWriter {
 public:
  void update(const Sweep& sweep) {
    const Clock::time_point start = Clock::now();
    if (start < next_write_) return;
    study::write_file(sweep.folder / "results.csv", to_csv(sweep));
    next_write_ = start + 10 * (Clock::now() - start);
  }

 private:
  Clock::time_point next_write_;
};

// Writes the reports, prints the ranking, and returns the worst exit status of any run.
int finish_sweep(const Sweep& sweep) {
  const fs::path csv_path = sweep.folder / "results.csv";
  const fs::path report_path = sweep.folder / "report.html";
  study::write_file(csv_path, to_csv(sweep));
  study::write_file(report_path, to_html(sweep));

  std::vector<study::Row> rows = ranking_rows(sweep);
  const std::size_t omitted_count =
      rows.size() - std::min(rows.size(), kMaxPrintedChoices + 1);  // 1 for the header
  rows.resize(rows.size() - omitted_count);
  std::string text = study::format_table(rows, ranking_alignment(sweep));
  if (omitted_count > 0) text += fmt::format("  (and {} more)\n", omitted_count);
  text += fmt::format("\n{}\n{} has the charts and the causes, and {} the figures.\n",
                      describe_outcome(sweep), report_path.string(), csv_path.string());
  study::print(text);

  study::ExitStatus status = study::kPass;
  for (const SweepPoint& point : sweep.points)
    status = std::max(status, point.summary ? point.summary->status : study::kCannotRun);
  return status;
}

}  // namespace

int run_sweep(const std::string& program_name, const Arguments& arguments) {
  study::SweepWorker worker = study::identify_worker();
  worker.jobs = parse_jobs(arguments, worker.jobs);
  const bool is_first_worker = worker.rank == 0;
  parse_run_options(arguments);  // only to validate them
  study::FileSnapshot snapshot;
  std::set<fs::path> inputs;
  Sweep sweep = plan_sweep(program_name, arguments, snapshot, inputs);
  sweep.environment_hash = hash_environment(worker);
  const study::SweepFolder folder(sweep, worker, {inputs.begin(), inputs.end()});
  if (is_first_worker) {
    // So far, only the points with an invalid scenario have a summary.
    for (const SweepPoint& point : sweep.points) print_point(sweep, worker, point);
  }
  const std::size_t reused_count = reuse_stored_runs(sweep);
  if (is_first_worker) {
    study::print(
        fmt::format("{} runs{}\n", sweep.points.size(),
                    reused_count > 0 ? fmt::format(", of which {} are done already", reused_count) : ""));
  }

  PartialResultsWriter partial_results;
  const auto run = [&](const SweepPoint& point) {
    const RunInputs run_inputs =
        load_run_inputs(arguments, sweep.choices[point.choice], point.seed, snapshot);
    run_point(program_name, run_inputs, sweep, point);
  };
  const auto on_finished = [&](const SweepPoint& point) {
    if (is_first_worker) partial_results.update(sweep);
    print_point(sweep, worker, point);
  };
  run_points(sweep, folder, worker, {.run = run, .on_finished = on_finished});
  // The other workers always exit with 0, because a launcher stops all workers when one of them fails.
  return is_first_worker ? finish_sweep(sweep) : int{study::kPass};
}

}  // namespace verbatim::cli
