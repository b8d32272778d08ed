// Finds problems with users' commands that their exit statuses do not show. For example, a script may succeed
// although a program that it started has crashed, or although nothing used the emulated hardware.
#pragma once

#include "emu/supervisor/supervisor.hpp"
#include "study/run/observers/run_monitor.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Reports processes that crashed after a script or another wrapper had started them, and programs that ran
// without the preloaded libraries.
void report_crashes_and_bypasses(const supervisor::Supervisor& supervisor, const JobLabels& jobs,
                                 FindingLog& findings);
// Returns a line for each process that used a NIC or a GPU and was then killed, which may be why others wait.
std::vector<std::string> describe_killed_processes(const supervisor::Supervisor& supervisor,
                                                   const JobLabels& jobs);
// Reports commands that used no NIC and no GPU, and commands on several hosts that sent nothing across the
// fabric. Call it only if all commands have succeeded.
void report_unused_hardware(const supervisor::Supervisor& supervisor, const RunMonitor& monitor,
                            const Scenario& scenario, machine::Cluster& cluster, bool allow_idle,
                            FindingLog& findings);

}  // namespace verbatim::study
