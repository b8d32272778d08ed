#include "emu/supervisor/device_users.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace verbatim::supervisor {
namespace {

// These three are from <linux/pidfd.h> of Linux 6.15, which the build machine may not have.
struct PidfdInfo {
  std::uint64_t mask;
  std::uint64_t cgroup;
  std::array<std::uint32_t, 11> ids;
  std::int32_t exit_code;
};
constexpr unsigned long kPidfdGetInfo = _IOWR(0xff, 11, PidfdInfo);
constexpr std::uint64_t kPidfdInfoExit = 1 << 3;

// /proc/PID/comm names a script rather than its interpreter, which is what a user expects. But that name is
// truncated, so the full one is looked for in the command line.
std::string read_program_name(pid_t pid) {
  constexpr std::size_t kMaxCommBytes = 15;
  std::string name;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", pid)), name);
  if (name.size() != kMaxCommBytes) return name;
  std::ifstream arguments(fmt::format("/proc/{}/cmdline", pid));
  for (std::string argument; std::getline(arguments, argument, '\0');) {
    std::string full_name = std::filesystem::path(argument).filename();
    if (full_name.starts_with(name)) return full_name;
  }
  return name;
}

// Returns the exit status of a zombie, or nothing for any other process. The fields are numbered as in
// proc_pid_stat(5).
std::optional<int> read_zombie_status(pid_t pid) {
  constexpr int kStateField = 3;
  constexpr int kExitCodeField = 52;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  const std::size_t name_end = line.rfind(") ");
  if (name_end == std::string::npos || line[name_end + 2] != 'Z') return std::nullopt;
  std::istringstream fields(line.substr(name_end + 2));
  std::string field;
  for (int number = kStateField; number <= kExitCodeField; ++number) fields >> field;
  if (!fields) return std::nullopt;
  return std::stoi(field);
}

std::optional<int> read_exit_status(pid_t pid, const FileDescriptor& pidfd) {
  if (const std::optional<int> status = read_zombie_status(pid)) return status;
  PidfdInfo info{.mask = kPidfdInfoExit, .cgroup = 0, .ids = {}, .exit_code = 0};
  if (ioctl(pidfd.get(), kPidfdGetInfo, &info) != 0 || (info.mask & kPidfdInfoExit) == 0) return std::nullopt;
  return info.exit_code;
}

bool has_exited(const FileDescriptor& pidfd) {
  pollfd request{.fd = pidfd.get(), .events = POLLIN, .revents = 0};
  return poll(&request, 1, /*timeout=*/0) > 0;
}

// Signal 0 only checks that the process exists.
bool process_exists(pid_t pid) { return kill(pid, 0) == 0; }

}  // namespace

void DeviceUsers::add(pid_t pid, std::uint32_t job, std::uint32_t rank) {
  // After exec, a process is added again under the same ID. Its earlier program counts as having succeeded.
  record_exit({.pid = pid, .status = 0});
  running_[pid] = {.user_index = users_.size(),
                   .pidfd = FileDescriptor(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)))};
  users_.push_back({.pid = pid, .job = job, .rank = rank, .program = read_program_name(pid)});
}

void DeviceUsers::record_exit(ProcessExit exit) {
  const auto found = running_.find(exit.pid);
  if (found == running_.end()) return;
  users_[found->second.user_index].status = exit.status;
  running_.erase(found);
}

void DeviceUsers::update() {
  for (const ProcessExit exit : journal_.read_new_entries()) record_exit(exit);
  collect_statuses_from_kernel();
}

void DeviceUsers::collect_statuses_from_kernel() {
  for (auto next = running_.begin(); next != running_.end();) {
    auto& [pid, process] = *next;
    ++next;  // record_exit erases the current entry.
    if (!has_exited(process.pidfd)) continue;
    if (const std::optional<int> status = read_exit_status(pid, process.pidfd)) {
      record_exit({.pid = pid, .status = *status});
    } else if (!process_exists(pid)) {
      process.pidfd = FileDescriptor();  // Only the journal can still supply the status.
    }
  }
}

std::string DeviceUsers::program_names(std::uint32_t job, std::uint32_t rank, pid_t pid) const {
  std::set<std::string> running;
  std::string last;
  for (const DeviceUser& user : users_) {
    if (user.job != job || user.rank != rank || (pid != 0 && user.pid != pid)) continue;
    last = user.program;
    if (!user.status && process_exists(user.pid)) running.insert(user.program);
  }
  return running.empty() ? last : fmt::format("{}", fmt::join(running, " or "));
}

}  // namespace verbatim::supervisor
