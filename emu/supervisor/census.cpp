#include "emu/supervisor/census.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {
namespace {

// Empty if there is no such file.
std::string read_file(const char* path) {
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 1024> buffer;
  for (ssize_t size = 0; (size = read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return text;
}

std::string read_file(pid_t process, pid_t thread, const char* name) {
  return read_file(fmt::format("/proc/{}/task/{}/{}", process, thread, name).c_str());
}

std::vector<std::uint64_t> numbers_in(const std::string& text) {
  std::vector<std::uint64_t> numbers;
  char* end = nullptr;
  for (const char* at = text.c_str();; at = end) {
    const std::uint64_t number = std::strtoull(at, &end, 0);
    if (end == at) return numbers;
    numbers.push_back(number);
  }
}

std::vector<int> list(pid_t process, const char* folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(
      opendir(fmt::format("/proc/{}/{}", process, folder).c_str()), &closedir);
  std::vector<int> numbers;
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    if (entry->d_name[0] != '.') numbers.push_back(std::stoi(entry->d_name));
  }
  return numbers;
}

// Calls `visit(process, thread)` for the whole tree below this process.
template <class Visit>
void walk(Visit visit) {
  const pid_t self = getpid();
  for (std::vector<pid_t> processes{self}; !processes.empty();) {
    const pid_t process = processes.back();
    processes.pop_back();
    for (const pid_t thread : list(process, "task")) {
      if (process != self) visit(process, thread);
      for (const std::uint64_t child : numbers_in(read_file(process, thread, "children"))) {
        processes.push_back(static_cast<pid_t>(child));
      }
    }
  }
}

// `call` is the number of a system call, then its six arguments.
Activity classify(const std::vector<std::uint64_t>& call) {
  const auto timed_if = [](bool timed) { return timed ? Activity::kTimed : Activity::kBlocked; };
  if (call.size() < 7) return Activity::kTimed;  // the kernel would not say
  switch (call[0]) {
    case SYS_futex:
    case SYS_futex_waitv: return timed_if(call[4] != 0);
    case SYS_poll: return timed_if(static_cast<int>(call[3]) >= 0);
    case SYS_ppoll:
    case SYS_rt_sigtimedwait: return timed_if(call[3] != 0);
    case SYS_epoll_wait:
    case SYS_epoll_pwait: return timed_if(static_cast<int>(call[4]) >= 0);
    case SYS_select:
    case SYS_pselect6: return call[5] != 0 ? Activity::kTimed : Activity::kInput;
    case SYS_read: return call[1] == STDIN_FILENO ? Activity::kInput : Activity::kBlocked;
    case SYS_pause: return Activity::kInput;
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_openat:
    case SYS_rt_sigsuspend: return Activity::kBlocked;
    default: return Activity::kTimed;
  }
}

Activity activity_of(pid_t process, pid_t thread) {
  const std::string status = read_file(process, thread, "stat");
  const std::size_t name_end = status.rfind(") ");
  const char state = name_end == std::string::npos ? 'R' : status[name_end + 2];
  if (state == 'Z') return Activity::kBlocked;
  if (state == 'T' || state == 't') return Activity::kInput;  // stopped, or in a debugger
  if (state != 'S') return Activity::kRunning;
  // A thread sets its state before it sleeps, and may yet change its mind. This file waits until it has not.
  const std::string call = read_file(process, thread, "syscall");
  return call.starts_with("running") ? Activity::kRunning : classify(numbers_in(call));
}

// Its CPU time, and how often it has been given a CPU.
std::pair<std::chrono::nanoseconds, std::uint64_t> usage_of(pid_t process, pid_t thread) {
  const auto figures = numbers_in(read_file(process, thread, "schedstat"));
  if (figures.size() == 3) return {std::chrono::nanoseconds(figures[0]), figures[2]};
  // A kernel without scheduler statistics still counts context switches.
  const std::string status = read_file(process, thread, "status");
  const std::size_t counts = status.find("\nvoluntary_ctxt_switches");
  return {{}, counts == std::string::npos ? 0 : std::hash<std::string>{}(status.substr(counts))};
}

}  // namespace

// A thread that sleeps in this pass, and has had no CPU since the last, has slept all the while.
std::vector<ThreadActivity> Census::take(const std::set<pid_t>& waiting) {
  // Ranks that set up make thousands of calls in step. While the kernel has given out no id, nobody is new.
  const std::string newest_id = read_file("/proc/sys/kernel/ns_last_pid");
  if (!newest_id.empty() && newest_id == newest_id_ &&
      std::ranges::all_of(everybody_, [&](pid_t thread) { return waiting.contains(thread); }))
    return {};
  while (true) {
    std::vector<ThreadActivity> threads;
    std::map<pid_t, std::uint64_t> timeslices;
    everybody_.clear();
    walk([&](pid_t process, pid_t thread) {
      everybody_.push_back(thread);
      if (waiting.contains(thread)) return;
      const Activity activity = activity_of(process, thread);
      const auto [cpu_time, count] = usage_of(process, thread);
      threads.push_back({process, thread, activity, cpu_time});
      timeslices[thread] = count;
    });
    // A thread that does not wait may be in the middle of a fork, whose child has its id but is not listed
    // yet.
    newest_id_ = threads.empty() ? newest_id : "";
    std::swap(timeslices, timeslices_);
    // Threads that have since made a request, and wait for its reply, cannot wake anybody.
    std::erase_if(timeslices, [&](const auto& entry) { return waiting.contains(entry.first); });
    if (timeslices == timeslices_ ||
        std::ranges::count(threads, Activity::kRunning, &ThreadActivity::activity) > 0) {
      return threads;
    }
  }
}

std::vector<pid_t> descendants() {
  std::vector<pid_t> processes;
  walk([&](pid_t process, pid_t thread) {
    if (process == thread) processes.push_back(process);
  });
  return processes;
}

bool has_unsent_bytes(pid_t process) {
  const Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  return handle.get() >= 0 && std::ranges::any_of(list(process, "fd"), [&](int number) {
           if (number <= STDERR_FILENO) return false;
           const Descriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, handle.get(), number, 0)));
           int protocol = 0;
           socklen_t size = sizeof protocol;
           int unsent = 0;
           return getsockopt(copy.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
                  protocol == IPPROTO_TCP && ioctl(copy.get(), SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
         });
}

}  // namespace verbatim::supervisor
