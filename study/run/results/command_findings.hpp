// What the exit status of a command does not tell.
#pragma once

#include "emu/supervisor/supervisor.hpp"
#include "study/run/observers/monitor.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Processes that crashed beneath a wrapper, and programs that ran without the preload.
void report_processes(const supervisor::Supervisor& supervisor, Monitor& monitor);
// A line for each process that used the hardware and was then killed, which may be why others wait.
std::vector<std::string> describe_killed(const supervisor::Supervisor& supervisor, const Monitor& monitor);
// For commands that have all succeeded: whether they used the hardware, and the fabric.
void report_unused(const supervisor::Supervisor& supervisor, Monitor& monitor, const Scenario& scenario,
                   machine::Cluster& cluster, bool allow_idle);

}  // namespace verbatim::study
