// CUDA's libraries are found at run time, so that programs start on machines that have none. Not public.
#pragma once

// These stand for the function of that name. They throw if it, or its library, is missing.
#define GDAKI_RUNTIME(name) GDAKI_FIND(runtime_function, name)
#define GDAKI_DRIVER(name) GDAKI_FIND(driver_function, name)
// A second step, so that the headers' macros first add the function's version to its name.
#define GDAKI_FIND(where, name) reinterpret_cast<decltype(&(name))>(::gdaki::detail::where(#name))

namespace gdaki::detail {

void* runtime_function(const char* name);
void* driver_function(const char* name);
// A process without it holds no GPU memory.
bool cuda_is_loaded();

}  // namespace gdaki::detail
