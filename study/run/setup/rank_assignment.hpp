// Who runs what: the part of starting a scenario that is the same on the emulator and on hardware.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "emu/supervisor/launch/children.hpp"
#include "study/run/run.hpp"

namespace verbatim::study {

// All built-in workloads that run in one way.
struct FlowGroup {
  RunOn run_on;
  workloads::Traffic traffic{};
  workloads::Outcomes outcomes{};
};

const char* name_of(RunOn mode);
// Also names the result's workloads. `usual` is what `auto` means if CUDA is there.
std::vector<FlowGroup> group_flows(const Scenario& scenario, Result& result, RunOn usual, bool has_nvlink);
// The workloads of each rank that takes part.
std::map<std::uint32_t, std::set<std::size_t>> ranks_of(const FlowGroup& group);
// Throws CannotRun if one machine cannot hold them.
void check_size(const FlowGroup& group);

// What torchrun would set, but for MASTER_ADDR.
std::map<std::string, std::string> rank_variables(std::size_t index, std::size_t count,
                                                  std::uint32_t local_rank, std::uint16_t port);
std::uint16_t free_port();
// One for each rank of a workload that is a program.
std::vector<supervisor::Command> commands_of(const Scenario& scenario, const Workload& workload);
// From a status of waitpid's.
std::string describe_end(int status);

}  // namespace verbatim::study
