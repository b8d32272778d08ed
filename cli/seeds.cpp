#include "cli/seeds.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>
#include <system_error>
#include <thread>

#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/repeat_command.hpp"
#include "cli/run.hpp"
#include "study/input/document/secrets.hpp"

namespace verbatim::cli {
namespace {

// A finished run keeps its temporary files open until all earlier seeds have been reported. This limit keeps
// one slow seed from exhausting the file descriptors.
constexpr std::size_t kMaxUnreportedRuns = 128;

// All seeds share an output whose path has no {seed}. Each run writes such an output to a temporary file, and
// only one of those is copied to the path.
struct SharedOutput {
  std::string path;
  FileDescriptor temporary_file = study::make_temporary_file();
};

// The child process that runs one seed.
struct SeedRun {
  pid_t pid = 0;
  FileDescriptor log = study::make_temporary_file();  // its standard output and standard error
  std::vector<SharedOutput> shared_outputs;
  std::optional<int> exit_status;

  bool is_running() const { return !exit_status; }
  bool has_failed() const { return exit_status.value_or(0) != 0; }
};

void copy_to_path(const FileDescriptor& source, const std::string& path) {
  study::OutputFile file(path);
  file.append_file(source.get());
  file.commit();
}

void keep_shared_outputs(const SeedRun& run) {
  for (const SharedOutput& output : run.shared_outputs) {
    // The file is empty if the run could not start.
    const bool was_written = lseek(output.temporary_file.get(), 0, SEEK_END) > 0;
    if (was_written) copy_to_path(output.temporary_file, output.path);
  }
}

// Runs the seeds in parallel child processes, and reports them in order of seed.
class SeedSearch {
 public:
  // Bad input is reported once, here, instead of by every seed.
  SeedSearch(std::string program_name, const Arguments& arguments)
      : program_name_(std::move(program_name)), seeds_(parse_seed_range(*arguments.seeds)) {
    const study::Scenario scenario = read_scenario(arguments, &snapshot_);
    arguments_ = with_saved_options(arguments, scenario);
    parse_run_options(arguments_);  // only to validate them
    if (arguments_.user_command.empty()) check_inherited_variables(scenario);
    // Runs on hardware would compete for the same links, and a user's command often listens on a fixed port.
    const bool runs_may_conflict = parse_launch_options(arguments_) || !arguments_.user_command.empty();
    jobs_ = parse_jobs(arguments_, runs_may_conflict ? 1 : std::max(1U, std::thread::hardware_concurrency()));
    guard_ = make_output_guard(arguments_, scenario);
  }

  int run() {
    std::uint64_t next_to_start = seeds_.first;
    std::uint64_t next_to_report = seeds_.first;
    while (next_to_report <= seeds_.last && (arguments_.keep_going || !first_failure_)) {
      while (next_to_start <= seeds_.last && can_start_another()) start(next_to_start++);
      if (runs_.at(next_to_report).is_running()) {
        wait_for_any_run();
      } else {
        report(next_to_report++);
      }
    }
    stop_remaining_runs();

    const std::uint64_t seed_count = next_to_report - seeds_.first;
    if (!first_failure_) {
      study::print(fmt::format("all {} seeds pass\n", seed_count));
      return 0;
    }
    study::print(fmt::format("{} of {} seeds fail. To replay the first:\n{}\n", failure_count_, seed_count,
                             command_to_repeat_run(program_name_, arguments_, first_failure_->seed)));
    return first_failure_->exit_status;
  }

 private:
  struct Failure {
    std::uint64_t seed;
    int exit_status;
  };

  bool can_start_another() const {
    unsigned running_count = 0;
    for (const auto& [seed, run] : runs_) {
      if (run.has_failed() && !arguments_.keep_going) return false;
      if (run.is_running()) ++running_count;
    }
    return running_count < jobs_ && runs_.size() < kMaxUnreportedRuns;
  }

  // Returns the arguments for one seed's run, and gives `run` a temporary file for each shared output. It
  // also checks the seed's output paths. One guard checks those of all seeds, because the paths of two
  // different seeds can be equal.
  Arguments arguments_for(std::uint64_t seed, SeedRun& run) {
    Arguments arguments = arguments_;
    arguments.seeds.reset();
    arguments.seed = std::to_string(seed);
    for (const OutputFlag& flag : kOutputFlags) {
      std::string& path = arguments.*flag.path;
      if (path.empty()) continue;
      const bool is_shared = path.find(kSeedPlaceholder) == std::string::npos;
      if (!is_shared || seed == seeds_.first) guard_.add_output(path_for_seed(path, seed), flag.name);
      if (!is_shared) continue;
      run.shared_outputs.push_back({.path = path});
      const std::string temporary_path =
          fmt::format("/proc/self/fd/{}", run.shared_outputs.back().temporary_file.get());
      arguments.final_paths[temporary_path] = path;
      path = temporary_path;
    }
    return arguments;
  }

  void start(std::uint64_t seed) {
    SeedRun& run = runs_[seed];
    const Arguments arguments = arguments_for(seed, run);
    run.pid = throw_if_failed(fork(), "start a seed");
    if (run.pid != 0) return;
    // The rest of this function runs in the child.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(run.log.get(), stream);
    _exit(catch_errors(arguments.subcommand, [&] {
      return run_once(program_name_, arguments, read_scenario(arguments, &snapshot_));
    }));
  }

  void wait_for_any_run() {
    int wait_status = 0;
    const pid_t pid = wait(&wait_status);
    if (pid < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "cannot wait for a seed");
    for (auto& [seed, run] : runs_) {
      if (run.pid != pid || !run.is_running()) continue;
      run.exit_status =
          WIFSIGNALED(wait_status) ? kSignalStatusBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    }
  }

  // Prints the verdict of a run that has ended, and then forgets the run.
  void report(std::uint64_t seed) {
    const SeedRun& run = runs_.at(seed);
    if (!first_failure_ && (run.has_failed() || seed == seeds_.last)) keep_shared_outputs(run);
    study::print(fmt::format("seed {}: {}\n", seed, run.has_failed() ? "fail" : "pass"));
    if (run.has_failed()) ++failure_count_;
    if (run.has_failed() && !first_failure_) {
      copy_to_path(run.log, "/proc/self/fd/1");
      first_failure_ = Failure{.seed = seed, .exit_status = *run.exit_status};
    }
    runs_.erase(seed);
  }

  void stop_remaining_runs() {
    for (const auto& [seed, run] : runs_) {
      if (run.is_running() && kill(run.pid, SIGTERM) == 0) waitpid(run.pid, nullptr, /*options=*/0);
    }
  }

  std::string program_name_;
  SeedRange seeds_;
  study::FileSnapshot snapshot_;
  Arguments arguments_;
  unsigned jobs_ = 1;
  study::OutputGuard guard_;
  std::map<std::uint64_t, SeedRun> runs_;  // by seed: the runs that have started and have not been reported
  std::optional<Failure> first_failure_;
  std::uint64_t failure_count_ = 0;
};

}  // namespace

int run_seeds(const std::string& program_name, const Arguments& arguments) {
  return SeedSearch(program_name, arguments).run();
}

}  // namespace verbatim::cli
