// Sets up a run, and gives each launched command the environment that connects it to the simulator.
#include "emu/supervisor/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "emu/supervisor/launch/mpi_settings.hpp"

namespace verbatim::supervisor {
namespace {

// Returns the command's value of a variable for editing. It starts as the simulator's own value, if any.
std::string& editable_variable(Command& command, const char* name) {
  const char* const inherited = std::getenv(name);
  return command.environment.try_emplace(name, inherited != nullptr ? inherited : "").first->second;
}

// Appends to a colon-separated list, so that the user's own entries come first.
void append_to_list(std::string& list, const std::string& entries) {
  if (!list.empty()) list += ':';
  list += entries;
}

// Each thread that calls the simulator takes one file descriptor in it, and the usual limit is only 1024.
void raise_descriptor_limit() {
  constexpr rlim_t kWantedDescriptors = 16384;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kWantedDescriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Supervisor::Supervisor(machine::Cluster& cluster, RunLimits& limits, Observer& observer,
                       PreloadOptions preload_options, FileTracking file_tracking)
    : cluster_(cluster),
      scheduler_(cluster.scheduler()),
      limits_(limits),
      flags_{.has_simulated_clocks = preload_options.simulates_clocks},
      journal_(directory_.path(), file_tracking, cluster.host_spec().gpus),
      device_users_(journal_),
      cuda_driver_(cluster),
      kernel_(cluster, directory_.path(), flags_.is_free_running),
      server_(directory_.path(), cluster, children_, flags_,
              [this, &observer](ProcessIdentity identity) {
                return std::make_shared<Process>(std::move(identity), cluster_, kernel_, cuda_driver_,
                                                 journal_, device_users_, observer, flags_);
              }),
      children_(limits.original_signal_mask()) {
  const Installation installation;
  for (const std::filesystem::path& library : installation.preloads(preload_options))
    append_to_list(preload_list_, directory_.add_installed_file(library));
  if (file_tracking == FileTracking::kAll) {
    audit_library_ = directory_.add_installed_file(installation.audit_library());
    for (const std::filesystem::path& file : installation.files()) journal_.record_file(file);
  }
  if (preload_options.simulates_clocks) {
    simulated_clock_.emplace(directory());
    kernel_.uverbs_driver().simulated_epoch = simulated_clock_->epoch();
  }

  for (auto& [path, external_host] : cluster.external_hosts()) guests_.emplace_back(path, external_host);
  if (!guests_.empty()) start_free_running("a machine outside the simulator is attached");
  if (!preload_options.emulates_gpus) start_free_running("kernels run on a real GPU");
  has_external_actors_ = is_free_running();
  if (has_external_actors_) journal_.record_unknown_reads();

  raise_descriptor_limit();
  // The run loop sleeps for tens of microseconds, which the default slack of 50 us would lengthen.
  constexpr unsigned long kTimerSlackNs = 1000;
  prctl(PR_SET_TIMERSLACK, kTimerSlackNs);
}

// From now on, the simulated clock does not wait until every thread is waiting. See supervisor.hpp.
void Supervisor::start_free_running(const char* reason) {
  free_running_reason_ = reason;
  if (!simulated_clock_) flags_.is_free_running = true;
}

std::uint32_t Supervisor::launch(Command command) {
  const auto job = static_cast<std::uint32_t>(children_.all().size());
  add_preloads(command);
  add_run_variables(command, job);
  if (command.is_built_in) {
    has_built_in_ranks_ = true;
    // Verbatim's own rank program always reads simulated time, with or without `--clock simulated`.
    command.environment[protocol::kClockVariable] = "1";
  } else {
    has_user_programs_ = true;
    add_mpi_settings(command);
  }

  if (!command.directory.empty()) journal_.record_file(command.directory, protocol::EntryKind::kLookedUp);
  const std::vector<std::filesystem::path> candidates = program_candidates(command);
  for (const std::filesystem::path& candidate : candidates) journal_.record_file(candidate);
  if (!command.is_built_in) journal_.record_program(job, candidates.back());

  children_.launch(std::move(command));
  return job;
}

void Supervisor::add_preloads(Command& command) const {
  append_to_list(editable_variable(command, "LD_PRELOAD"), preload_list_);
  if (!audit_library_.empty()) append_to_list(editable_variable(command, "LD_AUDIT"), audit_library_);
  // Without this option, AddressSanitizer refuses to start after any preloaded library.
  editable_variable(command, "ASAN_OPTIONS").insert(0, "verify_asan_link_order=0:");
  // The simulated rdtsc is served from a SIGSEGV handler, which UCX would replace in a way that no hook sees.
  if (simulated_clock_) command.environment.try_emplace("UCX_ERROR_SIGNALS", "SIGILL,SIGBUS,SIGFPE");
}

void Supervisor::add_run_variables(Command& command, std::uint32_t job) const {
  std::map<std::string, std::string>& environment = command.environment;
  environment[protocol::kDirectoryVariable] = directory();
  environment[protocol::kJournalVariable] = journal_.path();
  if (journal_.tracks_files()) environment[protocol::kJournalFilesVariable] = "1";
  environment[protocol::kJobVariable] = std::to_string(job);
  environment[protocol::kHostCountVariable] = std::to_string(cluster_.host_count());
  environment[protocol::kGpusPerHostVariable] = std::to_string(cluster_.host_spec().gpus);
  environment[protocol::kNicsPerHostVariable] = std::to_string(cluster_.host_spec().nics);
}

// The settings are only defaults, so the user's own values take priority.
void Supervisor::add_mpi_settings(Command& command) {
  if (mpi_settings_.empty()) {
    const std::filesystem::path remote_shell = directory_.add_installed_file(Installation().remote_shell());
    mpi_settings_ = prepare_mpi_settings(cluster_, directory(), remote_shell);
  }
  for (const auto& [name, value] : mpi_settings_) {
    if (std::getenv(name.c_str()) == nullptr) command.environment.try_emplace(name, value);
  }
}

}  // namespace verbatim::supervisor
