// A sweep and its results so far.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "study/sweep/abstract.hpp"
#include "study/sweep/grid.hpp"

namespace verbatim::study {

struct Point {
  std::size_t choice;
  std::uint64_t seed;
  std::string name;
  std::uint64_t inputs;
  std::uint64_t outdated_stamp = 0;  // of the run that an earlier sweep has left, if that cannot be used
  std::optional<Abstract> outcome{};
};

// What the choices are ranked by.
struct Criterion {
  std::string name;  // as in an expectation
  std::string column;
  Unit unit;
  bool more_is_better;
};
// Throws InputError.
Criterion parse_criterion(const std::string& text, const Scenario& scenario);

struct Sweep {
  std::string title;
  std::string replay;
  std::string scenario_text;  // resolved, of the first choice that can be read
  std::filesystem::path folder;
  std::vector<Axis> axes;
  std::vector<Choice> choices;
  std::vector<Point> points;  // by choice, and then by seed
  Criterion criterion;
  std::uint64_t basis = 0;  // the fingerprint of what all its runs share: the scenario's text and the flags
  std::uint64_t environment = 0;                  // and that of the variables which their processes inherit
  std::map<std::string, std::uint64_t> tables{};  // and that of each file that a scenario names

  std::filesystem::path file(const Point& point, std::string_view extension) const {
    return folder / "runs" / (point.name + std::string(extension));
  }
};

// This process among those that a launcher has started for one sweep.
struct Crew {
  std::size_t rank = 0;
  std::size_t size = 1;
  unsigned jobs = 1;
};
// From the variables of Open MPI, of MPICH and its kin, or of srun.
Crew find_crew();
// Of the variables, less those that name the session or, in a crew, this launch.
std::uint64_t environment_fingerprint(const Crew& crew);

class SweepFolder;
// Gives the points the outcomes that earlier sweeps have left and that still hold. Returns how many.
std::size_t reuse_runs(Sweep& sweep);

// Runs the points that have no result yet, each in a child process, in which `run` writes its files. Rank 0
// returns when all have one. `ended` hears of each point that this process has run.
void run_points(Sweep& sweep, const SweepFolder& folder, const Crew& crew,
                const std::function<void(const Point&)>& run, const std::function<void(const Point&)>& ended);

// One choice over its seeds.
struct Standing {
  std::size_t choice;
  std::size_t runs = 0;
  std::size_t passed = 0;
  std::optional<double> mean{};  // these three unless a run lacks the figure
  double least = 0;
  double most = 0;
  const Point* worst = nullptr;
};
// In the order of the choices.
std::vector<Standing> standings(const Sweep& sweep, const Criterion& criterion);
// The best first. Those with a run that did not pass come after all the others.
std::vector<Standing> ranking(const Sweep& sweep);
std::vector<Row> ranking_rows(const Sweep& sweep);
std::string ranking_alignment(const Sweep& sweep);
std::string describe_outcome(const Sweep& sweep);

std::string to_csv(const Sweep& sweep);
std::string to_html(const Sweep& sweep);

}  // namespace verbatim::study
