// The processes of a sweep share nothing but its folder. A lock on one byte of a file claims a point, and
// ends with its holder. So a sweep needs no MPI library, and outlives the loss of any process.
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

#include "emu/process/descriptor.hpp"
#include "study/input/quantity.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

using Clock = std::chrono::steady_clock;
using process::checked;

// Launchers start their ranks at different times. For so long each keeps to its own share.
constexpr auto kHeadStart = 3s;
constexpr auto kLookEvery = 20ms;

class Runner {
 public:
  using Action = std::function<void(const Point&)>;

  Runner(Sweep& sweep, const Crew& crew, const Action& run, const Action& ended)
      : sweep_(sweep),
        crew_(crew),
        run_(run),
        ended_(ended),
        locks_(checked(open((sweep.folder / "runs" / ".locks").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                       "open the sweep's lock file")) {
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
  // A file system without locks leaves each rank to run what it finds undone.
  bool lock(const Point& point, short type) const {
    struct flock range {};
    range.l_type = type;
    range.l_start = static_cast<off_t>(fingerprint(point.name) >> 24);
    range.l_len = 1;
    return fcntl(locks_.get(), F_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
  }

  bool load(Point& point) const {
    point.outcome = load_abstract(sweep_.file(point, ".done"), point.inputs);
    return point.outcome.has_value();
  }

  void start_some(std::list<Point*>& points, bool may_start) {
    for (auto next = points.begin(); next != points.end() && running_.size() < crew_.jobs;) {
      Point& point = **next;
      if (!load(point)) {
        if (!may_start || !lock(point, F_WRLCK)) {
          ++next;
          continue;
        }
        load(point) ? static_cast<void>(lock(point, F_UNLCK)) : start(point);
      }
      next = points.erase(next);
    }
  }

  void start(Point& point) {
    // What an earlier sweep left must not pass for this run's.
    std::error_code ignored;
    for (const char* extension : {".done", ".json", ".html"}) remove(sweep_.file(point, extension), ignored);
    const process::Descriptor log(
        checked(open(sweep_.file(point, ".log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                "write a run's log"));
    std::fflush(nullptr);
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
      fmt::print(stderr, "{}\n", error.what());
    }
    std::fflush(nullptr);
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
      const std::string text(trim(silent ? "it was interrupted" : read_file(log, "a run's log")));
      point.outcome = {.reasons = WIFSIGNALED(status)
                                      ? fmt::format("it was killed by signal {}", WTERMSIG(status))
                                      : text.substr(text.rfind('\n') + 1)};
    }
    if (silent) remove(log, unknown);
    lock(point, F_UNLCK);
    ended_(point);
    return true;
  }

  Sweep& sweep_;
  const Crew& crew_;
  const Action& run_;
  const Action& ended_;
  process::Descriptor locks_;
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

void run_points(Sweep& sweep, const Crew& crew, const std::function<void(const Point&)>& run,
                const std::function<void(const Point&)>& ended) {
  Runner(sweep, crew, run, ended).run();
}

}  // namespace verbatim::study
