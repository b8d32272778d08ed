// Decides which ranks run which workloads, and with which command lines and environments. This part of
// starting a scenario is the same in the simulator (study/run/) and on hardware (study/hardware/).
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "emu/supervisor/launch/children.hpp"
#include "study/run/run.hpp"

namespace verbatim::study {

// The combined traffic of all built-in workloads that have the same `run_on`.
struct FlowGroup {
  RunOn run_on;  // Never kAuto.
  workloads::Traffic traffic{};
  workloads::Outcomes outcomes{};  // The ranks fill these in as they run.
};

// Returns "gpu", "cpu" or "model".
const char* name_of(RunOn run_on);
// Builds the traffic of the built-in workloads, and adds an entry for every workload to `result`.
// `auto_choice` is what `run_on: auto` means if CUDA is available. `has_nvlink` says whether kernels can use
// NVLink.
std::vector<FlowGroup> group_flows(const Scenario& scenario, Result& result, RunOn auto_choice,
                                   bool has_nvlink);
// Maps each rank of the group to the indexes of the workloads in which it takes part.
std::map<std::uint32_t, std::set<std::size_t>> ranks_of(const FlowGroup& group);
// Throws CannotRun if the group's payload does not fit in this machine's memory.
void check_size(const FlowGroup& group);

// Returns the environment variables that torchrun would set, except MASTER_ADDR.
std::map<std::string, std::string> rank_variables(std::size_t rank, std::size_t world_size,
                                                  std::uint32_t local_rank, std::uint16_t port);
// Returns one command for each rank of a workload that is a user's program, with placeholders such as {rank}
// filled in.
std::vector<supervisor::Command> commands_of(const Scenario& scenario, const Workload& workload);
// Describes a status from waitpid(), as in "exited with status 1".
std::string describe_end(int wait_status);

}  // namespace verbatim::study
