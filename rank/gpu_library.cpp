#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

#include "rank/runner.hpp"

namespace verbatim::rank {

std::unique_ptr<Runner> gpu_runner(Task& task) {
  const std::string file =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libverbatim-rank-gpu.so");
  void* const library = dlopen(file.c_str(), RTLD_LAZY);
  void* const maker = library != nullptr ? dlsym(library, "verbatim_new_gpu_runner") : nullptr;
  if (maker == nullptr) throw std::runtime_error(std::string("cannot load the kernels: ") + dlerror());
  return std::unique_ptr<Runner>(reinterpret_cast<decltype(&verbatim_new_gpu_runner)>(maker)(task));
}

}  // namespace verbatim::rank
