// Behind `verbatim info`. It is a program of its own so that `verbatim` needs no RDMA or CUDA library, and so
// that it can run under the emulator.
#include <cstdio>

#include "core/info.hpp"

int main() {
  if (std::fputs(gdaki::describe_machine().c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return 0;
  std::perror("verbatim: cannot write standard output");
  return 3;
}
