// The few facts about a run that the Supervisor, the Server and each Process all need. supervisor.hpp
// explains what a free-running run is.
#pragma once

namespace verbatim::supervisor {

struct RunFlags {
  // The programs read simulated clocks, as `--clock simulated` asks.
  bool has_simulated_clocks = false;
  // The simulated clock advances without waiting for running threads. This stays false with simulated clocks,
  // because the clock then still waits for each thread to react to what has happened.
  bool is_free_running = false;
  // Something has happened that may end a thread's wait. The Supervisor then stops running events at the end
  // of the current instant, so that the Server can send the replies.
  bool replies_may_be_due = false;
};

}  // namespace verbatim::supervisor
