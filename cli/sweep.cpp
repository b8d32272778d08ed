#include "cli/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "cli/invocation.hpp"
#include "cli/outputs.hpp"
#include "cli/seeds.hpp"
#include "study/input/document/secrets.hpp"
#include "study/sweep/folder.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;
using study::fingerprint;
using study::Point;
using study::Sweep;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostRowsShown = 40;

// One run of the sweep, as `verbatim run` would have it.
struct Run {
  Arguments arguments;
  study::Scenario scenario;
};

Run load_point(Arguments arguments, const study::Choice& choice, std::optional<std::uint64_t> seed,
               study::Snapshot& snapshot) {
  arguments.command = Arguments::Command::kRun;
  arguments.settings.insert(arguments.settings.end(), choice.settings.begin(), choice.settings.end());
  if (seed) arguments.seed = std::to_string(*seed);
  study::Scenario scenario = load(arguments, &snapshot);
  if (!scenario.saved_options.command.empty())
    throw study::InputError(
        arguments.scenario,
        "it is the result of an `exec`. To sweep its command, make that a workload of a scenario");
  // Some values of an axis may rightly leave the hardware unused. The setting makes the run's result repeat
  // alike.
  if (!scenario.rules.contains(check::rule::kIdle.name) &&
      std::ranges::any_of(scenario.workloads,
                          [](const study::Workload& each) { return each.program.has_value(); })) {
    arguments.settings.emplace_back("rules.idle=warn");
    scenario = load(arguments, &snapshot);
  }
  return {with_saved_options(std::move(arguments), scenario), std::move(scenario)};
}

std::string sweep_command(const std::string& self, const Arguments& arguments,
                          const std::vector<study::Axis>& axes) {
  std::string text = fmt::format("{} sweep {}", quote(self), quote(arguments.scenario));
  const auto add = [&](std::string_view flag, const std::optional<std::string>& value) {
    if (value) text += fmt::format(" {} {}", flag, quote(*value));
  };
  for (const std::string& setting : arguments.settings) add("--set", study::setting_without_secrets(setting));
  for (const study::Axis& axis : axes) {
    study::Row labels(axis.values.size());
    for (std::size_t index = 0; index < labels.size(); ++index) labels[index] = axis.label(index);
    add("--vary", fmt::format("{}={}", axis.key, fmt::join(labels, ",")));
  }
  for (const std::string& folder : arguments.ptx) add("--ptx", folder);
  add("--seed", arguments.seed);
  add("--seeds", arguments.seeds);
  add("--timeout", arguments.timeout);
  if (arguments.allow_idle) text += " --allow-idle";
  if (arguments.rank_by != Arguments().rank_by) add("--rank-by", arguments.rank_by);
  add("--out", arguments.out);
  return text;
}

std::uint64_t fingerprint_of_flags(const Arguments& arguments) {
  const study::SavedOptions options = options_to_save(arguments);
  return fingerprint(fmt::format("{}\n{}\n{}", options.timeout.value_or(""), options.allow_idle,
                                 fmt::join(options.ptx, "\n")));
}

// All that decides a run and is known before it. What its processes read is known only after.
std::uint64_t fingerprint_of(const Run& run, std::uint64_t program, study::Snapshot& snapshot) {
  std::uint64_t mark =
      fingerprint(to_yaml(run.scenario.resolved), program + fingerprint_of_flags(run.arguments));
  for (const fs::path& file : run.scenario.files) mark = fingerprint(snapshot.text(file, file), mark);
  for (const study::Workload& workload : run.scenario.workloads) {
    if (!workload.program) continue;
    for (const auto& [name, value] : workload.program->environment) mark = fingerprint(value, mark);
  }
  return mark;
}

// A choice that cannot be read is a failed point like any other, unless none can.
Sweep plan(const std::string& self, const Arguments& arguments, study::Snapshot& snapshot,
           std::set<fs::path>& inputs) {
  const std::vector<study::Axis> axes = study::parse_axes(arguments.axes);
  const auto [first, last] = parse_flag("--seeds", arguments.seeds.value_or("1..1"), parse_seeds);
  const std::uint64_t seeds = last - first + 1;
  Sweep sweep{.title = arguments.scenario,
              .replay = sweep_command(self, arguments, axes),
              .scenario_text = {},
              .folder = arguments.out,
              .axes = axes,
              .choices = combine(axes, seeds),
              .points = {},
              .criterion = {}};
  sweep.basis = fingerprint(fmt::format("{}\n{}", snapshot.text(arguments.scenario, "the scenario"),
                                        fmt::join(arguments.settings, "\n")),
                            fingerprint_of_flags(arguments));
  const std::uint64_t program = fingerprint(study::read_bytes("/proc/self/exe", "verbatim"));
  std::exception_ptr first_error;
  for (std::size_t index = 0; const study::Choice& choice : sweep.choices) {
    Point point{index++, first, {}, 0};
    std::optional<Run> run;
    try {
      run = load_point(arguments, choice, arguments.seeds ? std::optional<std::uint64_t>(1) : std::nullopt,
                       snapshot);
      require_variables(run->scenario);
      point.inputs = fingerprint_of(*run, program, snapshot);
      for (const fs::path& file : run->scenario.files)
        sweep.tables[file] = fingerprint(snapshot.text(file, file));
      if (!arguments.seeds) point.seed = run->scenario.seed;
      for (fs::path& file : inputs_of(run->arguments, run->scenario)) inputs.insert(std::move(file));
    } catch (const study::InputError& error) {
      if (!first_error) first_error = std::current_exception();
      point.outcome = {.status = study::kBadInput, .reasons = error.what()};
    }
    if (!point.outcome && sweep.scenario_text.empty()) {
      sweep.scenario_text = scenario_text(run->scenario);
      sweep.criterion = parse_criterion(arguments.rank_by, run->scenario);
    }
    for (std::uint64_t left = seeds; left > 0; --left, ++point.seed) {
      point.name = name_of(choice, point.seed);
      sweep.points.push_back(point);
    }
  }
  if (sweep.scenario_text.empty()) std::rethrow_exception(first_error);
  return sweep;
}

void run_point(const std::string& self, const Run& loaded, const Sweep& sweep, const Point& point) {
  const auto& [arguments, scenario] = loaded;
  study::RunOptions options = options_of(arguments);
  options.surveys = true;
  options.file_journal = supervisor::FileJournal::kAll;
  const study::Result result = run(scenario, options);
  if (result.signal != 0) return;
  const study::Report report{scenario, result,
                             fmt::format("{}: {}", arguments.scenario, sweep.choices[point.choice].label()),
                             replay_command(self, arguments, point.seed), options_to_save(arguments)};
  study::write_file(sweep.file(point, ".json"), to_json(report));
  study::write_file(sweep.file(point, ".html"), to_html(report));
  study::store(sweep.file(point, ".done"),
               {abstract_of(report), provenance_of(result, point.inputs, sweep.environment)});
}

void announce(const Sweep& sweep, const study::Crew& crew, const Point& point,
              const study::Abstract& outcome) {
  const auto figure = outcome.figure(sweep.criterion.column);
  study::print(fmt::format(
      "{}{}, seed {}: {}{}{}{}\n", crew.size > 1 ? fmt::format("rank {}: ", crew.rank) : "",
      sweep.choices[point.choice].label(), point.seed, verdict_of(outcome.status),
      figure ? ", " + show(figure, sweep.criterion.unit) : "",
      outcome.reasons.empty() ? "" : ": " + outcome.reasons,
      outcome.warnings.empty() ? "" : fmt::format(" (warnings: {})", fmt::join(outcome.warnings, ", "))));
}

int conclude(const Sweep& sweep) {
  study::write_file(sweep.folder / "results.csv", to_csv(sweep));
  study::write_file(sweep.folder / "report.html", to_html(sweep));
  std::vector<study::Row> rows = ranking_rows(sweep);
  const std::size_t more = rows.size() - std::min(rows.size(), kMostRowsShown + 1);
  rows.resize(rows.size() - more);
  study::print(fmt::format("{}{}\n{}\n{} has the charts and the causes, and {} the figures.\n",
                           study::table(rows, ranking_alignment(sweep)),
                           more > 0 ? fmt::format("  (and {} more)\n", more) : "", describe_outcome(sweep),
                           (sweep.folder / "report.html").string(), (sweep.folder / "results.csv").string()));
  study::ExitStatus status = study::kPass;
  for (const Point& point : sweep.points)
    status = std::max(status, point.outcome ? point.outcome->status : study::kCannotRun);
  return status;
}

}  // namespace

int sweep(const std::string& self, const Arguments& arguments) {
  study::Crew crew = study::find_crew();
  crew.jobs = jobs_of(arguments, crew.jobs);
  options_of(arguments);
  study::Snapshot snapshot;
  std::set<fs::path> inputs;
  Sweep sweep = plan(self, arguments, snapshot, inputs);
  sweep.environment = environment_fingerprint(crew);
  const study::SweepFolder folder(sweep, crew, {inputs.begin(), inputs.end()});
  for (const Point& point : sweep.points) {
    if (point.outcome && crew.rank == 0) announce(sweep, crew, point, *point.outcome);
  }
  const std::size_t done = reuse_runs(sweep);
  if (crew.rank == 0) {
    study::print(fmt::format("{} runs{}\n", sweep.points.size(),
                             done > 0 ? fmt::format(", of which {} are done already", done) : ""));
  }

  Clock::time_point write_at;
  run_points(
      sweep, folder, crew,
      [&](const Point& point) {
        run_point(self, load_point(arguments, sweep.choices[point.choice], point.seed, snapshot), sweep,
                  point);
      },
      [&](const Point& point) {
        const Clock::time_point now = Clock::now();
        if (crew.rank == 0 && now >= write_at) {
          study::write_file(sweep.folder / "results.csv", to_csv(sweep));
          write_at =
              now + 10 * (Clock::now() - now);  // so that a long table takes at most a tenth of the time
        }
        if (point.outcome) announce(sweep, crew, point, *point.outcome);
      });
  // A rank that failed would make its launcher stop the others.
  return crew.rank == 0 ? conclude(sweep) : int{study::kPass};
}

}  // namespace verbatim::cli
