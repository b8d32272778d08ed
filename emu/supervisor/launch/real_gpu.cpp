#include "emu/supervisor/launch/real_gpu.hpp"

#include <dlfcn.h>
#include <sys/wait.h>

#include "emu/sim/descriptor.hpp"

namespace verbatim::supervisor {
namespace {

enum Verdict : int { kUsable, kNoDriver, kNoGpu };

Verdict ask_driver() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return kNoDriver;
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int gpus = 0;
  return start != nullptr && count != nullptr && start(0) == 0 && count(&gpus) == 0 && gpus > 0 ? kUsable
                                                                                                : kNoGpu;
}

}  // namespace

// In a child, because the driver starts threads, and the simulator forks.
std::string refusal_of_real_gpu() {
  const pid_t child = checked(fork(), "start a process");
  if (child == 0) _exit(ask_driver());
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return {};
  return WEXITSTATUS(status) == kNoDriver ? "NVIDIA's driver, libcuda.so.1, is not installed"
                                          : "NVIDIA's driver finds no GPU";
}

}  // namespace verbatim::supervisor
