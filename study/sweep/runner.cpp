// A "point" is one run of the sweep, and a "worker" is one of the sweep's processes, of which mpirun or srun
// may start several. The points are dealt out to the workers in turn. A worker runs its own points first, and
// then takes any point that another worker has not yet claimed. So the sweep finishes even if a worker is
// lost.
#include "study/sweep/runner.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <list>
#include <map>
#include <thread>

#include "emu/sim/file_descriptor.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using Clock = std::chrono::steady_clock;

// Launchers start their processes at different times. So a worker waits this long before it takes the points
// of other workers.
constexpr auto kWorkStealingDelay = 3s;
constexpr auto kPollInterval = 20ms;

// The summary of a run whose process ended without storing one. The reason is the last line of its log.
RunSummary summarize_aborted_run(int wait_status, std::string_view log) {
  const bool is_bad_input = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == kBadInput;
  const std::string_view text = trim(log);
  return {.status = is_bad_input ? kBadInput : kCannotRun,
          .reasons = WIFSIGNALED(wait_status)
                         ? fmt::format("it was killed by signal {}", WTERMSIG(wait_status))
                         : std::string(text.substr(text.rfind('\n') + 1))};  // npos + 1 is 0
}

class PointRunner {
 public:
  PointRunner(Sweep& sweep, const SweepFolder& folder, const SweepWorker& worker,
              const PointCallbacks& callbacks)
      : sweep_(sweep), folder_(folder), worker_(worker), callbacks_(callbacks) {
    for (std::size_t index = 0; index < sweep.points.size(); ++index) {
      SweepPoint& point = sweep.points[index];
      if (point.summary) continue;
      if (index % worker.worker_count == worker.rank) {
        own_points_.push_back(&point);
      } else {
        // These are kept in reverse order, because their own workers start from the other end.
        other_points_.push_front(&point);
      }
    }
  }

  void run() {
    const Clock::time_point steal_from = Clock::now() + kWorkStealingDelay;
    while (true) {
      start_available(own_points_, /*may_start=*/true);
      start_available(other_points_, /*may_start=*/Clock::now() > steal_from);
      const bool has_pending_points = !own_points_.empty() || !other_points_.empty();
      // Worker 0 writes the reports, so it needs the summary of every point.
      const bool must_wait_for_all = worker_.rank == 0 && has_pending_points;
      if (running_.empty() && !must_wait_for_all) return;
      const bool can_start_more = running_.size() < worker_.jobs && has_pending_points;
      if (!reap_child(can_start_more ? WNOHANG : 0)) std::this_thread::sleep_for(kPollInterval);
    }
  }

 private:
  // Loads the point's summary if some worker has stored it since this sweep began. Such a run is used even if
  // a later sweep could not reuse it. `stale_run_id` identifies the run that was already there and cannot be
  // reused.
  bool try_load_summary(SweepPoint& point) const {
    std::optional<StoredRun> stored = load_run(sweep_.run_file(point, ".done"), point.inputs_hash);
    if (stored && stored->provenance.run_id != point.stale_run_id) point.summary = std::move(stored->summary);
    return point.summary.has_value();
  }

  // Returns false if another worker is running the point.
  bool try_start(SweepPoint& point) {
    if (!folder_.try_claim(point)) return false;
    // Another worker may have finished the point just before the claim.
    if (try_load_summary(point)) {
      folder_.release(point);
    } else {
      start_child(point);
    }
    return true;
  }

  // Removes from `points` each point that is already done or that this call starts, until `jobs` runs are
  // going.
  void start_available(std::list<SweepPoint*>& points, bool may_start) {
    auto next = points.begin();
    while (next != points.end() && running_.size() < worker_.jobs) {
      SweepPoint& point = **next;
      if (try_load_summary(point) || (may_start && try_start(point))) {
        next = points.erase(next);
      } else {
        ++next;
      }
    }
  }

  void start_child(SweepPoint& point) {
    // Files from an earlier sweep must not be mistaken for the output of this run.
    std::error_code ignored;
    for (const char* extension : {".done", ".json", ".html", ".log"})
      remove(sweep_.run_file(point, extension), ignored);
    const std::filesystem::path log_path = sweep_.run_file(point, ".log");
    const FileDescriptor log(throw_if_failed(
        open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), "write a run's log"));
    const pid_t child = throw_if_failed(fork(), "start a run");
    if (child != 0) {
      running_[child] = &point;
      return;
    }
    // The rest of this function runs in the child.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), stream);
    try {
      callbacks_.run(point);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kCannotRun);
    }
    _exit(0);
  }

  // Returns whether a run has ended. A run that was aborted has no .done file, so the next sweep tries it
  // again.
  bool reap_child(int waitpid_options) {
    int wait_status = 0;
    const auto child = running_.find(waitpid(-1, &wait_status, waitpid_options));
    if (child == running_.end()) return false;
    SweepPoint& point = *child->second;
    running_.erase(child);
    const std::filesystem::path log_path = sweep_.run_file(point, ".log");
    std::error_code error;
    const bool is_log_empty = file_size(log_path, error) == 0 || error;
    if (!try_load_summary(point)) {
      const std::string log = is_log_empty ? "it was interrupted" : read_text_file(log_path, "a run's log");
      point.summary = summarize_aborted_run(wait_status, log);
    }
    if (is_log_empty) remove(log_path, error);
    folder_.release(point);
    callbacks_.on_finished(point);
    return true;
  }

  Sweep& sweep_;
  const SweepFolder& folder_;
  const SweepWorker& worker_;
  const PointCallbacks& callbacks_;
  // The points that are not done, and that this worker has not started.
  std::list<SweepPoint*> own_points_;
  std::list<SweepPoint*> other_points_;
  std::map<pid_t, SweepPoint*> running_;
};

}  // namespace

std::size_t reuse_stored_runs(Sweep& sweep) {
  std::size_t reused_count = 0;
  for (SweepPoint& point : sweep.points) {
    if (point.summary) continue;
    std::optional<StoredRun> stored = load_run(sweep.run_file(point, ".done"), point.inputs_hash);
    if (!stored) continue;
    if (stored->provenance.is_reusable(sweep.environment_hash) && exists(sweep.run_file(point, ".json"))) {
      point.summary = std::move(stored->summary);
      ++reused_count;
    } else {
      point.stale_run_id = stored->provenance.run_id;
    }
  }
  return reused_count;
}

void run_points(Sweep& sweep, const SweepFolder& folder, const SweepWorker& worker,
                const PointCallbacks& callbacks) {
  PointRunner(sweep, folder, worker, callbacks).run();
}

}  // namespace verbatim::study
