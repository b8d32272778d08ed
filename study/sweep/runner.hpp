// Runs the points of a sweep, each in a child process, and reuses the runs that earlier sweeps have stored. A
// point is one combination of the varied values, with one seed.
#pragma once

#include <functional>

#include "study/sweep/folder.hpp"
#include "study/sweep/sweep.hpp"
#include "study/sweep/worker.hpp"

namespace verbatim::study {

// Sets the summary of each point for which an earlier sweep has stored a reusable run. Returns how many
// points those are.
std::size_t reuse_stored_runs(Sweep& sweep);

struct PointCallbacks {
  // Called in a child process. It must run the point and write its files.
  std::function<void(const SweepPoint&)> run;
  // Called in this process, after each child has exited.
  std::function<void(const SweepPoint&)> on_finished;
};

// Runs the points that have no summary yet. On worker 0 it returns only when every point has one.
void run_points(Sweep& sweep, const SweepFolder& folder, const SweepWorker& worker,
                const PointCallbacks& callbacks);

}  // namespace verbatim::study
