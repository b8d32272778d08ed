#include "cli/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "cli/invocation.hpp"
#include "cli/seeds.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::cli {
namespace {

namespace fs = std::filesystem;
using study::fingerprint;
using study::Point;
using study::Sweep;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostRowsShown = 40;

// As `verbatim run` would have them.
Arguments arguments_for(Arguments arguments, const study::Choice& choice, std::optional<std::uint64_t> seed) {
  arguments.command = Arguments::Command::kRun;
  arguments.settings.insert(arguments.settings.end(), choice.settings.begin(), choice.settings.end());
  if (seed) arguments.seed = std::to_string(*seed);
  return arguments;
}

std::string sweep_command(const std::string& self, const Arguments& arguments) {
  std::string text = fmt::format("{} sweep {}", quote(self), quote(arguments.scenario));
  const auto add = [&](std::string_view flag, const std::optional<std::string>& value) {
    if (value) text += fmt::format(" {} {}", flag, quote(*value));
  };
  for (const std::string& setting : arguments.settings) add("--set", setting);
  for (const std::string& axis : arguments.axes) add("--vary", axis);
  for (const std::string& folder : arguments.ptx) add("--ptx", folder);
  add("--seed", arguments.seed);
  add("--seeds", arguments.seeds);
  add("--timeout", arguments.timeout);
  if (arguments.rank_by != Arguments().rank_by) add("--rank-by", arguments.rank_by);
  add("--out", arguments.out);
  return text;
}

// A program may be too large to read for each choice, so its size and time stand for it.
std::uint64_t fingerprint_of(const study::Scenario& scenario, std::uint64_t common) {
  std::uint64_t mark = fingerprint(to_yaml(scenario.resolved), common);
  for (const fs::path& file : scenario.files) mark = fingerprint(study::read_file(file, file), mark);
  for (const study::Workload& workload : scenario.workloads) {
    if (!workload.program) continue;
    std::error_code unknown;  // as of one on PATH
    const fs::path program = workload.program->command[0];
    mark = fingerprint(fmt::format("{} {}", file_size(program, unknown),
                                   last_write_time(program, unknown).time_since_epoch().count()),
                       mark);
  }
  return mark;
}

// A choice that cannot be read is a failed point like any other, unless none can.
Sweep plan(const std::string& self, const Arguments& arguments) {
  Sweep sweep{arguments.scenario,
              sweep_command(self, arguments),
              {},
              arguments.out,
              study::parse_axes(arguments.axes),
              {},
              {},
              {}};
  const auto [first, last] = parse_flag("--seeds", arguments.seeds.value_or("1..1"), parse_seeds);
  const std::uint64_t seeds = last - first + 1;
  sweep.choices = combine(sweep.axes, seeds);
  const std::uint64_t common = fingerprint(study::read_file("/proc/self/exe", "verbatim"),
                                           fingerprint(arguments.timeout.value_or("")));
  std::exception_ptr first_error;
  for (std::size_t index = 0; const study::Choice& choice : sweep.choices) {
    Point point{index++, first, {}, 0};
    std::optional<study::Scenario> scenario;
    try {
      scenario = load(
          arguments_for(arguments, choice, arguments.seeds ? std::optional<std::uint64_t>(1) : std::nullopt));
      point.inputs = fingerprint_of(*scenario, common);
      if (!arguments.seeds) point.seed = scenario->seed;
    } catch (const study::InputError& error) {
      if (!first_error) first_error = std::current_exception();
      point.outcome = {.status = study::kBadInput, .reasons = error.what()};
    }
    if (scenario && sweep.scenario_text.empty()) {
      sweep.scenario_text = scenario_text(*scenario);
      sweep.criterion = parse_criterion(arguments.rank_by, *scenario);
    }
    for (std::uint64_t left = seeds; left > 0; --left, ++point.seed) {
      point.name = name_of(choice, point.seed);
      sweep.points.push_back(point);
    }
  }
  if (sweep.scenario_text.empty()) std::rethrow_exception(first_error);
  return sweep;
}

void run_point(const std::string& self, const Arguments& common, const Sweep& sweep, const Point& point) {
  const Arguments arguments = arguments_for(common, sweep.choices[point.choice], point.seed);
  const study::Scenario scenario = load(arguments);
  study::RunOptions options = options_of(arguments);
  options.surveys = true;
  const study::Result result = run(scenario, options);
  if (result.signal != 0) return;
  const study::Report report{scenario, result,
                             fmt::format("{}: {}", arguments.scenario, sweep.choices[point.choice].label()),
                             replay_command(self, arguments, point.seed)};
  study::write_atomically(sweep.file(point, ".json"), to_json(report));
  study::write_atomically(sweep.file(point, ".html"), to_html(report));
  store(sweep.file(point, ".done"), abstract_of(report, point.inputs));
}

void announce(const Sweep& sweep, const study::Crew& crew, const Point& point,
              const study::Abstract& outcome) {
  const auto figure = outcome.figure(sweep.criterion.column);
  fmt::print("{}{}, seed {}: {}{}{}\n", crew.size > 1 ? fmt::format("rank {}: ", crew.rank) : "",
             sweep.choices[point.choice].label(), point.seed, verdict_of(outcome.status),
             figure ? ", " + show(figure, sweep.criterion.unit) : "",
             outcome.reasons.empty() ? "" : ": " + outcome.reasons);
  std::fflush(stdout);
}

int conclude(const Sweep& sweep) {
  study::write_atomically(sweep.folder / "results.csv", to_csv(sweep));
  study::write_atomically(sweep.folder / "report.html", to_html(sweep));
  std::vector<study::Row> rows = ranking_rows(sweep);
  const std::size_t more = rows.size() - std::min(rows.size(), kMostRowsShown + 1);
  rows.resize(rows.size() - more);
  fmt::print("{}{}\n{}\n{} has the charts and the causes, and {} the figures.\n",
             study::table(rows, ranking_alignment(sweep)),
             more > 0 ? fmt::format("  (and {} more)\n", more) : "", describe_outcome(sweep),
             (sweep.folder / "report.html").string(), (sweep.folder / "results.csv").string());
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
  Sweep sweep = plan(self, arguments);
  for (const char* name : {"results.csv", "report.html", "runs/.locks"})
    study::check_writable(sweep.folder / name, "--out");
  std::size_t done = 0;
  for (Point& point : sweep.points) {
    if (point.outcome && crew.rank == 0) announce(sweep, crew, point, *point.outcome);
    if (point.outcome) continue;
    point.outcome = study::load_abstract(sweep.file(point, ".done"), point.inputs);
    done += point.outcome ? 1 : 0;
  }
  if (crew.rank == 0)
    fmt::print("{} runs{}\n", sweep.points.size(),
               done > 0 ? fmt::format(", of which {} are done already", done) : "");

  Clock::time_point write_at;
  run_points(
      sweep, crew, [&](const Point& point) { run_point(self, arguments, sweep, point); },
      [&](const Point& point) {
        const Clock::time_point now = Clock::now();
        if (crew.rank == 0 && now >= write_at) {
          study::write_atomically(sweep.folder / "results.csv", to_csv(sweep));
          write_at =
              now + 10 * (Clock::now() - now);  // so that a long table takes at most a tenth of the time
        }
        if (point.outcome) announce(sweep, crew, point, *point.outcome);
      });
  // A rank that failed would make its launcher stop the others.
  return crew.rank == 0 ? conclude(sweep) : int{study::kPass};
}

}  // namespace verbatim::cli
