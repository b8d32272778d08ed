// The reaper kills the processes of a run if the simulator dies before it can do so itself. The simulator
// starts it. The reaper recognizes those processes by a mark, which is a random value of RLIMIT_LOCKS that
// they all inherit. emu/supervisor/launch/reaper.hpp explains why.
//
// Usage: reaper MARK SOCKET_DESCRIPTOR
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>

namespace {

constexpr int kExitBadUsage = 2;
constexpr int kExitInternalError = 3;

// Anybody may read /proc/PID/limits, so this also works for a process that has switched to another user.
bool has_mark(const std::filesystem::path& process_folder, const std::string& mark) {
  std::ifstream limits(process_folder / "limits");
  for (std::string line; std::getline(limits, line);) {
    if (line.starts_with("Max file locks")) return line.find(' ' + mark + ' ') != std::string::npos;
  }
  return false;
}

// Repeats until a pass over /proc finds no new process, because a process may fork during a pass.
void kill_marked_processes(const std::string& mark) {
  std::set<pid_t> killed;
  std::size_t killed_before_pass = 0;
  do {
    killed_before_pass = killed.size();
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc")) {
      const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (pid <= 0 || killed.contains(pid) || !has_mark(entry.path(), mark)) continue;
      kill(pid, SIGKILL);
      killed.insert(pid);
    }
  } while (killed.size() > killed_before_pass);
}

// If one run starts another, the inner reaper inherits the outer run's mark, and the outer reaper would kill
// it.
void remove_own_mark() {
  rlimit locks{};
  getrlimit(RLIMIT_LOCKS, &locks);
  locks.rlim_cur = locks.rlim_max;
  setrlimit(RLIMIT_LOCKS, &locks);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return kExitBadUsage;
  const std::string mark = argv[1];
  const int socket = std::stoi(argv[2]);
  remove_own_mark();
  // A simulator that ends normally sends one byte. If it dies, the socket closes with no data.
  char byte = 0;
  const bool has_simulator_died = read(socket, &byte, 1) <= 0;
  if (has_simulator_died) kill_marked_processes(mark);
  return 0;
} catch (const std::exception&) {
  return kExitInternalError;
}
