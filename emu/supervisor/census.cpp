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

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {
namespace {

// Returns an empty string if the file cannot be read.
std::string read_proc_file(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 1024> buffer;
  while (true) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size <= 0) return text;
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
}

std::string read_thread_file(pid_t process, pid_t thread, const char* name) {
  return read_proc_file(fmt::format("/proc/{}/task/{}/{}", process, thread, name));
}

// Parses decimal and hexadecimal numbers, up to the first word that is neither.
std::vector<std::uint64_t> parse_numbers(const std::string& text) {
  std::vector<std::uint64_t> numbers;
  const char* position = text.c_str();
  while (true) {
    char* end = nullptr;
    const std::uint64_t number = std::strtoull(position, &end, /*base=*/0);
    if (end == position) return numbers;
    numbers.push_back(number);
    position = end;
  }
}

// Lists a folder of /proc/PID whose entries are numbers, such as "task" or "fd".
std::vector<int> list_numbered_entries(pid_t process, const char* folder) {
  const std::string path = fmt::format("/proc/{}/{}", process, folder);
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(path.c_str()), &closedir);
  std::vector<int> numbers;
  if (!entries) return numbers;
  while (const dirent* entry = readdir(entries.get())) {
    if (entry->d_name[0] != '.') numbers.push_back(std::stoi(entry->d_name));
  }
  return numbers;
}

// Calls `visit(process, thread)` for every thread of every descendant of this process.
template <class Visit>
void for_each_descendant_thread(Visit visit) {
  const pid_t self = getpid();
  std::vector<pid_t> unvisited{self};
  while (!unvisited.empty()) {
    const pid_t process = unvisited.back();
    unvisited.pop_back();
    for (const pid_t thread : list_numbered_entries(process, "task")) {
      if (process != self) visit(process, thread);
      for (const std::uint64_t child : parse_numbers(read_thread_file(process, thread, "children")))
        unvisited.push_back(static_cast<pid_t>(child));
    }
  }
}

// `call` holds the number of the system call in which a thread sleeps, and then its six arguments.
Activity classify_system_call(const std::vector<std::uint64_t>& call) {
  constexpr std::size_t kArgumentCount = 6;
  if (call.size() < 1 + kArgumentCount) return Activity::kTimedSleep;  // The kernel did not reveal the call.
  const auto argument = [&](std::size_t index) { return call[1 + index]; };
  // A timeout is either a pointer that may be null, or a number of milliseconds that may be negative.
  const auto by_timeout_pointer = [&](std::size_t index) {
    return argument(index) != 0 ? Activity::kTimedSleep : Activity::kBlocked;
  };
  const auto by_timeout_ms = [&](std::size_t index) {
    return static_cast<int>(argument(index)) >= 0 ? Activity::kTimedSleep : Activity::kBlocked;
  };
  switch (call[0]) {
    case SYS_futex:
    case SYS_futex_waitv: return by_timeout_pointer(3);
    case SYS_poll: return by_timeout_ms(2);
    case SYS_ppoll:
    case SYS_rt_sigtimedwait: return by_timeout_pointer(2);
    case SYS_epoll_wait:
    case SYS_epoll_pwait: return by_timeout_ms(3);
    case SYS_select:
    case SYS_pselect6: return argument(4) != 0 ? Activity::kTimedSleep : Activity::kAwaitsInput;
    case SYS_read: return argument(0) == STDIN_FILENO ? Activity::kAwaitsInput : Activity::kBlocked;
    case SYS_pause: return Activity::kAwaitsInput;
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
    // This includes nanosleep. Any call that is not listed is assumed to end without another thread's help.
    default: return Activity::kTimedSleep;
  }
}

Activity read_activity(pid_t process, pid_t thread) {
  // The state is the letter after the thread's name, which is in parentheses. See proc_pid_stat(5).
  const std::string stat = read_thread_file(process, thread, "stat");
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return Activity::kRunning;
  switch (stat[name_end + 2]) {
    case 'Z': return Activity::kBlocked;  // a zombie
    case 'T':
    case 't': return Activity::kAwaitsInput;  // stopped by a signal or by a debugger
    case 'S': break;
    default: return Activity::kRunning;
  }
  // A thread enters state S just before it sleeps, and may still keep running. Reading the syscall file waits
  // until the thread is really off its CPU.
  const std::string call = read_thread_file(process, thread, "syscall");
  return call.starts_with("running") ? Activity::kRunning : classify_system_call(parse_numbers(call));
}

struct CpuUsage {
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t timeslice_count = 0;  // changes whenever the thread is given a CPU
};

CpuUsage read_cpu_usage(pid_t process, pid_t thread) {
  // The three numbers are the time on a CPU, the time spent waiting for one, and the count of timeslices.
  const std::vector<std::uint64_t> schedstat = parse_numbers(read_thread_file(process, thread, "schedstat"));
  if (schedstat.size() == 3)
    return {.cpu_time = std::chrono::nanoseconds(schedstat[0]), .timeslice_count = schedstat[2]};
  // A kernel without scheduler statistics still counts context switches. A hash of those counts will do.
  const std::string status = read_thread_file(process, thread, "status");
  const std::size_t counts = status.find("\nvoluntary_ctxt_switches");
  if (counts == std::string::npos) return {};
  return {.timeslice_count = std::hash<std::string>{}(status.substr(counts))};
}

bool is_tcp_socket_with_unsent_bytes(const FileDescriptor& file) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  if (getsockopt(file.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size) != 0 || protocol != IPPROTO_TCP)
    return false;
  int unsent_bytes = 0;
  return ioctl(file.get(), SIOCOUTQNSD, &unsent_bytes) == 0 && unsent_bytes > 0;
}

}  // namespace

// If Linux has given out no process or thread ID since the previous pass over /proc, that pass's list of
// threads is still complete.
bool Census::are_all_threads_in_calls(const std::set<pid_t>& threads_in_calls,
                                      const std::string& last_pid) const {
  if (last_pid.empty() || last_pid != last_pid_) return false;
  return std::ranges::all_of(all_threads_, [&](pid_t thread) { return threads_in_calls.contains(thread); });
}

// One pass over /proc is not atomic. So passes are repeated until one finds a running thread, or until no
// thread has had a CPU since the pass before, which proves that all of them slept in between.
std::vector<ThreadActivity> Census::take(const std::set<pid_t>& threads_in_calls) {
  // A thread is in a call while it waits for the simulator's reply. Skipping the pass when all threads are in
  // calls matters during set-up, when the ranks make thousands of calls in step.
  const std::string last_pid = read_proc_file("/proc/sys/kernel/ns_last_pid");
  if (are_all_threads_in_calls(threads_in_calls, last_pid)) return {};

  while (true) {
    std::map<pid_t, std::uint64_t> previous_counts = std::exchange(timeslice_counts_, {});
    // A thread that has since made a call is waiting for its reply, and cannot wake another thread.
    std::erase_if(previous_counts, [&](const auto& entry) { return threads_in_calls.contains(entry.first); });

    std::vector<ThreadActivity> threads;
    bool is_any_running = false;
    all_threads_.clear();
    for_each_descendant_thread([&](pid_t process, pid_t thread) {
      all_threads_.push_back(thread);
      if (threads_in_calls.contains(thread)) return;
      const Activity activity = read_activity(process, thread);
      const CpuUsage usage = read_cpu_usage(process, thread);
      threads.push_back(
          {.process = process, .thread = thread, .activity = activity, .cpu_time = usage.cpu_time});
      timeslice_counts_[thread] = usage.timeslice_count;
      is_any_running |= activity == Activity::kRunning;
    });
    // A thread that is not in a call may be in the middle of a fork, whose child already has an ID but is not
    // yet listed. A later census that skipped its pass would then miss the child.
    last_pid_ = threads.empty() ? last_pid : "";
    if (is_any_running || timeslice_counts_ == previous_counts) return threads;
  }
}

std::vector<pid_t> list_descendants() {
  std::vector<pid_t> processes;
  for_each_descendant_thread([&](pid_t process, pid_t thread) {
    if (process == thread) processes.push_back(process);
  });
  return processes;
}

bool has_unsent_tcp_bytes(pid_t process) {
  const FileDescriptor pidfd(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  if (pidfd.get() < 0) return false;
  // pidfd_getfd copies each of the process's file descriptors into the simulator, which can then query it.
  for (const int number : list_numbered_entries(process, "fd")) {
    if (number <= STDERR_FILENO) continue;
    const FileDescriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), number, 0)));
    if (is_tcp_socket_with_unsent_bytes(copy)) return true;
  }
  return false;
}

}  // namespace verbatim::supervisor
