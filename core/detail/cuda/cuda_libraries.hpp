// Loads CUDA's runtime and driver libraries when they are first needed, so that a program that uses gdaki can
// start on a machine without CUDA.
#pragma once

// Each macro evaluates to a pointer to the CUDA function `name`. It throws if the function or its library is
// missing.
#define GDAKI_RUNTIME(name) GDAKI_LOAD_FUNCTION(load_runtime_function, name)
#define GDAKI_DRIVER(name) GDAKI_LOAD_FUNCTION(load_driver_function, name)
// This second level lets CUDA's own macros add a version suffix to `name` before it becomes a string.
#define GDAKI_LOAD_FUNCTION(loader, name) reinterpret_cast<decltype(&(name))>(::gdaki::detail::loader(#name))

namespace gdaki::detail {

void* load_runtime_function(const char* name);
void* load_driver_function(const char* name);
// Whether this process has loaded the CUDA driver. A process that has not loaded it has no GPU memory.
bool is_cuda_loaded();

}  // namespace gdaki::detail
