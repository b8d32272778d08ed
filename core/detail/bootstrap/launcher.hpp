// Reads a rank's place in its job from the environment variables that torchrun, mpirun or srun sets.
#pragma once

#include <cstdint>
#include <string>

namespace gdaki::detail {

struct LaunchInfo {
  std::uint32_t rank;
  std::uint32_t size;
  std::uint32_t local_rank;
  // Rank 0 listens at this address and port.
  std::string address;
  std::uint16_t port;
};

// Throws if no launcher's variables are set, or if they are incomplete.
LaunchInfo read_launch_info();

// Returns the first host of a Slurm node list. For `gpu[07-09,12],cpu1` that is `gpu07`.
std::string first_slurm_host(const std::string& node_list);

}  // namespace gdaki::detail
