// A census reads /proc to find out what every thread of the simulator's descendants is doing. The Supervisor
// uses it to decide whether all threads are waiting, so that the simulated clock may advance. It sees every
// way of blocking, whatever library or system call a program uses, and needs no preloaded library.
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
  kTimedSleep,   // asleep until a wall-clock timeout expires or something outside the run happens
  kAwaitsInput,  // waiting for a person: for standard input, for a signal, or in a debugger
  kBlocked,      // asleep until another thread wakes it
};

struct ThreadActivity {
  pid_t process;
  pid_t thread;
  Activity activity;
  std::chrono::nanoseconds cpu_time;
};

class Census {
 public:
  // Returns the activity of every thread except `threads_in_calls`, which have sent the simulator a request
  // and are blocked until its reply. If no thread is reported as running, there was an instant during this
  // function at which all of them slept. So no thread can have woken another without the census seeing it.
  std::vector<ThreadActivity> take(const std::set<pid_t>& threads_in_calls);

 private:
  // Returns whether it is certain, without a pass over /proc, that every thread is in a call. `last_pid` is
  // the latest process or thread ID that Linux has given out. While it stays the same, no thread has been
  // created.
  bool are_all_threads_in_calls(const std::set<pid_t>& threads_in_calls, const std::string& last_pid) const;

  // These three describe the previous pass over /proc.
  std::map<pid_t, std::uint64_t> timeslice_counts_;  // by thread
  std::vector<pid_t> all_threads_;
  // The value of `last_pid` before that pass. It is left empty, which forces another pass, if any thread was
  // outside a call. Such a thread may have been forking a child that already had an ID but was not yet in
  // /proc.
  std::string last_pid_;
};

// Returns the IDs of all processes that descend from the simulator.
std::vector<pid_t> list_descendants();
// Returns whether a TCP socket of the process is holding bytes back, as Nagle's algorithm does. The kernel
// will send them on a timer, which may wake another thread.
bool has_unsent_tcp_bytes(pid_t process);

}  // namespace verbatim::supervisor
