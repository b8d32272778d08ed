// Runs the points of a sweep, each in a process of its own.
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

#include "emu/sim/descriptor.hpp"
#include "study/input/text/quantity.hpp"
#include "study/sweep/folder.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

using Clock = std::chrono::steady_clock;

// Launchers start their ranks at different times. For so long each keeps to its own share.
constexpr auto kHeadStart = 3s;
constexpr auto kLookEvery = 20ms;

class Runner {
 public:
  using Action = std::function<void(const Point&)>;

  Runner(Sweep& sweep, const SweepFolder& folder, const Crew& crew, const Action& run, const Action& ended)
      : sweep_(sweep), folder_(folder), crew_(crew), run_(run), ended_(ended) {
    for (std::size_t index = 0; Point & point : sweep.points) {
      if (!point.outcome) (index % crew.size == crew.rank ? own_ : others_).push_back(&point);
      ++index;
    }
    others_.reverse();  // their owners come from the front
  }

  void run() {
    const Clock::time_point began = Clock::now();
    while (true) {
      start_some(own_, true);
      start_some(others_, Clock::now() > began + kHeadStart);
      const bool waits_for_others = crew_.rank == 0 && !(own_.empty() && others_.empty());
      if (running_.empty() && !waits_for_others) return;
      if (!reap(running_.size() == crew_.jobs || (own_.empty() && others_.empty())))
        std::this_thread::sleep_for(kLookEvery);
    }
  }

 private:
  // A run that has been stored since this sweep began is its own, even one that no later sweep could use.
  bool load(Point& point) const {
    std::optional<StoredRun> stored = load_run(sweep_.file(point, ".done"), point.inputs);
    if (stored && stored->provenance.stamp != point.outdated_stamp)
      point.outcome = std::move(stored->abstract);
    return point.outcome.has_value();
  }

  void start_some(std::list<Point*>& points, bool may_start) {
    for (auto next = points.begin(); next != points.end() && running_.size() < crew_.jobs;) {
      Point& point = **next;
      if (!load(point)) {
        if (!may_start || !folder_.claim(point)) {
          ++next;
          continue;
        }
        if (load(point)) {
          folder_.release(point);
        } else {
          start(point);
        }
      }
      next = points.erase(next);
    }
  }

  void start(Point& point) {
    // What an earlier sweep left must not pass for this run's.
    std::error_code ignored;
    for (const char* extension : {".done", ".json", ".html", ".log"})
      remove(sweep_.file(point, extension), ignored);
    const Descriptor log(
        checked(open(sweep_.file(point, ".log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                "write a run's log"));
    const pid_t child = checked(fork(), "start a run");
    if (child != 0) {
      running_[child] = &point;
      return;
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), stream);
    try {
      run_(point);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kCannotRun);
    }
    _exit(0);
  }

  // A run that could not end is not marked as done, so the next sweep tries it again.
  bool reap(bool block) {
    int status = 0;
    const auto found = running_.find(waitpid(-1, &status, block ? 0 : WNOHANG));
    if (found == running_.end()) return false;
    Point& point = *running_.extract(found).mapped();
    const std::filesystem::path log = sweep_.file(point, ".log");
    std::error_code unknown;
    const bool silent = file_size(log, unknown) == 0 || unknown;
    if (!load(point)) {
      const std::string text(trim(silent ? "it was interrupted" : read_text_file(log, "a run's log")));
      point.outcome = {
          .status = WIFEXITED(status) && WEXITSTATUS(status) == kBadInput ? kBadInput : kCannotRun,
          .reasons = WIFSIGNALED(status) ? fmt::format("it was killed by signal {}", WTERMSIG(status))
                                         : text.substr(text.rfind('\n') + 1)};
    }
    if (silent) remove(log, unknown);
    folder_.release(point);
    ended_(point);
    return true;
  }

  Sweep& sweep_;
  const SweepFolder& folder_;
  const Crew& crew_;
  const Action& run_;
  const Action& ended_;
  std::list<Point*> own_;
  std::list<Point*> others_;
  std::map<pid_t, Point*> running_;
};

}  // namespace

// A batch script has SLURM_PROCID too, but only a step has a count of its own tasks.
Crew find_crew() {
  for (const auto& [rank, size] : {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    const char* own = std::getenv(rank);
    const char* all = std::getenv(size);
    if (own == nullptr || all == nullptr) continue;
    try {
      const std::size_t count = parse_integer(all, 1, UINT32_MAX);
      if (count > 1) return {parse_integer(own, 0, count - 1), count, 1};
    } catch (const ValueError& error) {
      throw InputError(fmt::format("{} and {}", rank, size), error.what());
    }
  }
  return {0, 1, std::max(1U, std::thread::hardware_concurrency())};
}

std::uint64_t environment_fingerprint(const Crew& crew) {
  std::vector<std::string_view> ignored{
      "_=", "DBUS_", "OLDPWD=", "PWD=", "SHLVL=", "SSH_", "TMUX", "WINDOWID=", "XDG_SESSION_"};
  if (crew.size > 1)
    ignored.insert(ignored.end(), {"HFI_", "HYDRA_", "MPI_LOCAL", "OMPI_", "PMI", "PRTE_", "SLURM"});
  std::uint64_t sum = 0;  // in any order
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("SLURM_ARRAY_TASK_ID=") ||
        std::ranges::none_of(ignored, [&](std::string_view start) { return text.starts_with(start); }))
      sum += fingerprint(text);
  }
  return sum;
}

std::size_t reuse_runs(Sweep& sweep) {
  std::size_t reused = 0;
  for (Point& point : sweep.points) {
    std::optional<StoredRun> stored =
        point.outcome ? std::nullopt : load_run(sweep.file(point, ".done"), point.inputs);
    if (!stored) continue;
    if (stored->provenance.still_holds(sweep.environment) && exists(sweep.file(point, ".json"))) {
      point.outcome = std::move(stored->abstract);
      ++reused;
    } else {
      point.outdated_stamp = stored->provenance.stamp;
    }
  }
  return reused;
}

void run_points(Sweep& sweep, const SweepFolder& folder, const Crew& crew,
                const std::function<void(const Point&)>& run,
                const std::function<void(const Point&)>& ended) {
  Runner(sweep, folder, crew, run, ended).run();
}

}  // namespace verbatim::study
