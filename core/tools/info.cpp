// The program that `verbatim info` runs. It is separate so that the `verbatim` command needs no RDMA or CUDA
// library, and so that the report can also run under the emulator.
#include <cstdio>

#include "core/info.hpp"

int main() {
  constexpr int kInternalErrorStatus = 3;  // The exit status of `verbatim` for its own failures.
  if (std::fputs(gdaki::describe_machine().c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return 0;
  std::perror("verbatim: cannot write standard output");
  return kInternalErrorStatus;
}
