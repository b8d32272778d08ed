// The few facts about a run that the Supervisor, the Server and each Process all need.
#pragma once

namespace verbatim::supervisor {

struct RunFlags {
  // The programs read simulated clocks, as `--clock simulated` asks.
  bool has_simulated_clocks = false;
  // The run is free-running: the simulated clock advances without waiting for running threads (supervisor.hpp
  // says when). Unlike Supervisor::is_free_running, this stays false under `--clock simulated`, because the
  // clock then still waits for each thread to react to what has happened.
  bool is_free_running = false;
  // Something has happened that may end a thread's wait. The Supervisor then stops running events at the end
  // of the current instant, so that the Server can send the replies.
  bool replies_may_be_due = false;
};

}  // namespace verbatim::supervisor
