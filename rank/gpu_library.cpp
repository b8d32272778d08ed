// Loads the library that is built from gpu_runner.cu. It is installed beside the rank program.
#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

#include "rank/runner.hpp"

namespace verbatim::rank {

std::unique_ptr<Runner> make_gpu_runner(Task& task) {
  const std::string path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libverbatim-rank-gpu.so");
  void* const library = dlopen(path.c_str(), RTLD_LAZY);
  void* const symbol = library != nullptr ? dlsym(library, "verbatim_new_gpu_runner") : nullptr;
  if (symbol == nullptr) throw std::runtime_error(std::string("cannot load the kernels: ") + dlerror());
  const auto new_gpu_runner = reinterpret_cast<decltype(&verbatim_new_gpu_runner)>(symbol);
  return std::unique_ptr<Runner>(new_gpu_runner(task));
}

}  // namespace verbatim::rank
