#include "emu/supervisor/launch/real_gpu.hpp"

#include <dlfcn.h>
#include <sys/wait.h>

#include "emu/sim/file_descriptor.hpp"

namespace verbatim::supervisor {
namespace {

// The exit status of the child that probes the driver.
enum ProbeResult : int { kUsable, kNoDriver, kNoGpu };

ProbeResult probe_driver() {
  constexpr int kCudaSuccess = 0;
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return kNoDriver;
  const auto init = reinterpret_cast<int (*)(unsigned flags)>(dlsym(driver, "cuInit"));
  const auto get_device_count = reinterpret_cast<int (*)(int* count)>(dlsym(driver, "cuDeviceGetCount"));
  if (init == nullptr || get_device_count == nullptr) return kNoGpu;
  int gpu_count = 0;
  if (init(/*flags=*/0) != kCudaSuccess || get_device_count(&gpu_count) != kCudaSuccess) return kNoGpu;
  return gpu_count > 0 ? kUsable : kNoGpu;
}

}  // namespace

// The probe runs in a child, because NVIDIA's driver starts threads, which would make later forks unsafe.
std::string why_real_gpu_is_unusable() {
  const pid_t child = throw_if_failed(fork(), "start a process");
  if (child == 0) _exit(probe_driver());
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return {};
  if (WEXITSTATUS(status) == kNoDriver) return "NVIDIA's driver, libcuda.so.1, is not installed";
  return "NVIDIA's driver finds no GPU";
}

}  // namespace verbatim::supervisor
