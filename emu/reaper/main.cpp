// Ends a run's processes if the simulator is killed before it can. See emu/supervisor/launch/reaper.hpp.
// Usage: reaper MARK DESCRIPTOR
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <utility>

namespace {

// Anybody may read this file, even of a process that has become another user's.
bool has_mark(const std::filesystem::path& process, const std::string& mark) {
  std::ifstream limits(process / "limits");
  for (std::string line; std::getline(limits, line);) {
    if (line.starts_with("Max file locks")) return line.find(' ' + mark + ' ') != std::string::npos;
  }
  return false;
}

// Until a pass finds nobody new, since one may have forked meanwhile.
void kill_marked(const std::string& mark) {
  std::set<pid_t> killed;
  for (bool found = true; std::exchange(found, false);) {
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc")) {
      const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (pid <= 0 || killed.contains(pid) || !has_mark(entry.path(), mark)) continue;
      kill(pid, SIGKILL);
      killed.insert(pid);
      found = true;
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  // In a run within a run, the outer reaper must spare this one.
  rlimit locks{};
  getrlimit(RLIMIT_LOCKS, &locks);
  locks.rlim_cur = locks.rlim_max;
  setrlimit(RLIMIT_LOCKS, &locks);
  if (char dismissed = 0; read(std::stoi(argv[2]), &dismissed, 1) <= 0) kill_marked(argv[1]);
  return 0;
} catch (const std::exception&) {
  return 3;
}
