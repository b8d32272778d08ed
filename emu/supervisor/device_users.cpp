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

// From <linux/pidfd.h> of Linux 6.15.
struct PidfdInfo {
  std::uint64_t mask;
  std::uint64_t cgroup;
  std::array<std::uint32_t, 11> ids;
  std::int32_t exit_code;
};
constexpr unsigned long kPidfdGetInfo = _IOWR(0xff, 11, PidfdInfo);
constexpr std::uint64_t kPidfdInfoExit = 1 << 3;

// The kernel's name for a process is that of a script, and not of its interpreter, but is cut at 15 bytes.
std::string program_of(pid_t pid) {
  std::string name;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", pid)), name);
  std::ifstream words(fmt::format("/proc/{}/cmdline", pid));
  for (std::string word; name.size() == 15 && std::getline(words, word, '\0');) {
    if (std::string whole = std::filesystem::path(word).filename(); whole.starts_with(name)) return whole;
  }
  return name;
}

// The 52nd field: see proc_pid_stat(5).
std::optional<int> status_of_zombie(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  const std::size_t name_end = line.rfind(") ");
  if (name_end == std::string::npos || line[name_end + 2] != 'Z') return std::nullopt;
  std::istringstream fields(line.substr(name_end + 2));
  std::string field;
  for (int number = 3; number <= 52; ++number) fields >> field;
  return fields ? std::optional(std::stoi(field)) : std::nullopt;
}

std::optional<int> status_from_kernel(pid_t pid, int handle) {
  if (const std::optional<int> status = status_of_zombie(pid)) return status;
  PidfdInfo info{.mask = kPidfdInfoExit, .cgroup = 0, .ids = {}, .exit_code = 0};
  if (ioctl(handle, kPidfdGetInfo, &info) != 0 || (info.mask & kPidfdInfoExit) == 0) return std::nullopt;
  return info.exit_code;
}

}  // namespace

// A process that has called exec comes again under the same id.
void DeviceUsers::add(pid_t pid, std::uint32_t job, std::uint32_t rank) {
  note_end(pid, 0);
  running_[pid] = {users_.size(), Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)))};
  users_.push_back({pid, job, rank, program_of(pid)});
}

void DeviceUsers::note_end(pid_t pid, int status) {
  if (const auto ended = running_.extract(pid)) users_[ended.mapped().index].status = status;
}

void DeviceUsers::ask_kernel() {
  for (auto next = running_.begin(); next != running_.end();) {
    auto& [pid, running] = *next++;
    if (pollfd ended{running.handle.get(), POLLIN, 0}; poll(&ended, 1, 0) <= 0) continue;
    if (const std::optional<int> status = status_from_kernel(pid, running.handle.get())) {
      note_end(pid, *status);
    } else if (kill(pid, 0) != 0) {
      running.handle = Descriptor();
    }
  }
}

std::string DeviceUsers::programs(std::uint32_t job, std::uint32_t rank, pid_t pid) const {
  std::set<std::string> running;
  std::string last;
  for (const DeviceUser& user : users_) {
    if (user.job != job || user.rank != rank || (pid != 0 && user.pid != pid)) continue;
    last = user.program;
    if (!user.status && kill(user.pid, 0) == 0) running.insert(user.program);
  }
  return running.empty() ? last : fmt::format("{}", fmt::join(running, " or "));
}

}  // namespace verbatim::supervisor
