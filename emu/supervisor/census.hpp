// Finds out from /proc what every thread of the simulator's descendants is doing. This sees each way of
// blocking, whatever library or system call a program uses, and sees programs that have no preloaded library
// at all.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace verbatim::supervisor {

enum class Activity : std::uint8_t {
  kRunning,
  kTimed,    // asleep, but wall time or the outside world will wake it
  kInput,    // waiting for a person: on standard input, or for a signal
  kBlocked,  // until another thread wakes it
};

struct ThreadActivity {
  pid_t process;
  pid_t thread;
  Activity activity;
  std::chrono::nanoseconds cpu_time;
};

class Census {
 public:
  // All threads but those in `waiting`. Unless one is reported as running, there was an instant during the
  // call at which all of them slept: none can have woken another behind the census's back.
  std::vector<ThreadActivity> take(const std::set<pid_t>& waiting);

 private:
  std::map<pid_t, std::uint64_t> timeslices_;  // by thread, at the last pass
  // All threads at the last pass, and the kernel's newest id then. That is empty unless all of them waited.
  std::vector<pid_t> everybody_;
  std::string newest_id_;
};

std::vector<pid_t> descendants();
// Whether one of the process's TCP sockets holds bytes back, as Nagle's algorithm does.
bool has_unsent_bytes(pid_t process);

}  // namespace verbatim::supervisor
