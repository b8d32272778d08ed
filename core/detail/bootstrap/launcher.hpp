#pragma once

#include <cstdint>
#include <string>

namespace gdaki::detail {

// What torchrun, mpirun or srun has told this process, through its environment.
struct Launch {
  std::uint32_t rank;
  std::uint32_t size;
  std::uint32_t local_rank;
  std::string address;
  std::uint16_t port;
};
Launch read_launch();

// The first name in one of Slurm's lists, such as `gpu[07-09,12],cpu1`.
std::string first_host(const std::string& list);

}  // namespace gdaki::detail
