#include "core/detail/cuda/cuda_libraries.hpp"

#ifdef GDAKI_WITH_CUDA

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string>

#include "core/error.hpp"

namespace gdaki::detail {
namespace {

constexpr const char* kDriverLibrary = "libcuda.so.1";
constexpr int kRuntimeMajorVersion = CUDART_VERSION / 1000;

// `library` is null if it could not be loaded. The last two arguments are for the error message.
void* find_function(void* library, const char* name, const std::string& description, const char* remedy) {
  if (library == nullptr) throw Error("cannot load " + description + ". " + remedy);
  void* const function = dlsym(library, name);
  if (function == nullptr) throw Error(description + " has no " + name + ". Install a newer version");
  return function;
}

}  // namespace

void* load_runtime_function(const char* name) {
  static const std::string file = "libcudart.so." + std::to_string(kRuntimeMajorVersion);
  static void* const library = dlopen(file.c_str(), RTLD_LAZY);
  return find_function(library, name, "the CUDA runtime, " + file,
                       "Install it, or add its folder to LD_LIBRARY_PATH");
}

void* load_driver_function(const char* name) {
  static void* const library = dlopen(kDriverLibrary, RTLD_LAZY);
  return find_function(library, name, std::string("the CUDA driver, ") + kDriverLibrary,
                       "Install NVIDIA's driver");
}

bool is_cuda_loaded() {
  void* const library = dlopen(kDriverLibrary, RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr && dlclose(library) == 0;
}

}  // namespace gdaki::detail

#endif
