// One rank of the built-in workloads. It uses gdaki alone, so it cannot tell hardware from the emulator.
//
//   verbatim-rank gpu|cpu HOST_RANK JOB_DESCRIPTOR   connects its flows, waits for the end of its standard
//                                                    input, and runs its plan
//   verbatim-rank ordered                            does as rank 0's standard input says, and reports
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <string>

#include "rank/hardware_rank.hpp"
#include "rank/wiring.hpp"

namespace verbatim::rank {
namespace {

void run(bool on_gpu, std::uint32_t rank, const workloads::Job& job) {
  gdaki::Bootstrap world;
  Wiring wiring(world, gdaki::Device(), on_gpu ? gdaki::Location::kGpu : gdaki::Location::kHost, rank, job);
  const std::unique_ptr<Runner> runner = on_gpu ? gpu_runner(wiring.task()) : cpu_runner(wiring.task());
  world.barrier();

  for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
  }
  runner->run();
  // A QP that went away now would leave its peer's retransmissions unanswered.
  world.barrier();
}

}  // namespace
}  // namespace verbatim::rank

int main(int argc, char** argv) {
  const bool ordered = argc == 2 && std::string_view(argv[1]) == "ordered";
  if (argc != 4 && !ordered) {
    std::fputs("This program is started by `verbatim run`.\n", stderr);
    return 2;
  }
  try {
    if (ordered) {
      verbatim::rank::follow_order();
    } else {
      verbatim::rank::run(std::string_view(argv[1]) == "gpu", static_cast<std::uint32_t>(std::stoul(argv[2])),
                          verbatim::workloads::Job(std::stoi(argv[3])));
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %s: %s\n", ordered ? ("on " + verbatim::rank::host_name()).c_str() : argv[2],
                 error.what());
    return 1;
  }
}
