// The program that runs one rank of the built-in workloads. It uses only gdaki, so the same code runs under
// the emulator and on hardware. `verbatim run` starts it in one of two ways:
//
//   verbatim-rank gpu|cpu RANK JOB_FD
//       Under the emulator. JOB_FD is the file descriptor of the job file (workloads/job_file.hpp). The rank
//       connects its flows, waits for the end of its standard input, and runs its plan from that file.
//   verbatim-rank hardware
//       On hardware. See hardware_rank.hpp.
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <string>

#include "rank/hardware_rank.hpp"
#include "rank/nic_counters.hpp"
#include "rank/resources.hpp"

namespace verbatim::rank {
namespace {

// The simulator starts all ranks at the same instant by closing their standard input.
void wait_for_end_of_input() {
  char ignored = 0;
  while (read(STDIN_FILENO, &ignored, 1) > 0) {
  }
}

void run_emulated_rank(bool on_gpu, std::uint32_t rank, const workloads::JobFile& job) {
  gdaki::Bootstrap world;
  Resources resources(world, gdaki::Device(), on_gpu ? gdaki::Location::kGpu : gdaki::Location::kHost, rank,
                      job);
  const std::unique_ptr<Runner> runner =
      on_gpu ? make_gpu_runner(resources.task()) : make_cpu_runner(resources.task());
  world.barrier();

  wait_for_end_of_input();
  runner->run();
  // The QPs must stay until all ranks have finished, so that they can answer their peers' retransmissions.
  world.barrier();
}

}  // namespace
}  // namespace verbatim::rank

int main(int argc, char** argv) {
  const bool is_on_hardware = argc == 2 && std::string_view(argv[1]) == "hardware";
  if (argc != 4 && !is_on_hardware) {
    std::fputs("This program is started by `verbatim run`.\n", stderr);
    return 2;
  }
  try {
    if (is_on_hardware) {
      verbatim::rank::run_hardware_rank();
    } else {
      const bool on_gpu = std::string_view(argv[1]) == "gpu";
      const auto rank = static_cast<std::uint32_t>(std::stoul(argv[2]));
      const verbatim::workloads::JobFile job(std::stoi(argv[3]));
      verbatim::rank::run_emulated_rank(on_gpu, rank, job);
    }
  } catch (const std::exception& error) {
    const std::string which_rank = is_on_hardware ? "on " + verbatim::rank::host_name() : argv[2];
    std::fprintf(stderr, "rank %s: %s\n", which_rank.c_str(), error.what());
    return 1;
  }
}
