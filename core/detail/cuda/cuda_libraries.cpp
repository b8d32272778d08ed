#include "core/detail/cuda/cuda_libraries.hpp"

#ifdef GDAKI_WITH_CUDA

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

constexpr const char* kDriver = "libcuda.so.1";

void* find(void* library, const char* name, const std::string& what, const char* remedy) {
  if (library == nullptr) throw Error("cannot load " + what + ". " + remedy);
  void* const function = dlsym(library, name);
  if (function == nullptr) throw Error(what + " has no " + name + ". Install a later one");
  return function;
}

}  // namespace

void* runtime_function(const char* name) {
  static const std::string file = "libcudart.so." + std::to_string(CUDART_VERSION / 1000);
  static void* const library = dlopen(file.c_str(), RTLD_LAZY);
  return find(library, name, "the CUDA runtime, " + file, "Install it, or add its folder to LD_LIBRARY_PATH");
}

void* driver_function(const char* name) {
  static void* const library = dlopen(kDriver, RTLD_LAZY);
  return find(library, name, std::string("the CUDA driver, ") + kDriver, "Install NVIDIA's driver");
}

bool cuda_is_loaded() {
  void* const library = dlopen(kDriver, RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr && dlclose(library) == 0;
}

}  // namespace gdaki::detail

#endif
