// The stand-in for libcudart. As NVIDIA's is, it is written over the driver API, whose handles, flags and
// statuses it shares.
#pragma once

#include <cuda_runtime_api.h>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::runtime {

// Every function returns through this, which keeps the thread's last error.
cudaError_t finish(int status);

// Initializes the driver and, if the thread has no context, makes its device's primary one current.
CUresult enter();
// A device's primary context, which the runtime retains on first use.
CUresult primary_context_of(int device, CUcontext* context);

template <class... Parameters, class... Arguments>
cudaError_t forward_after(CUresult status, CUresult (*function)(Parameters...), Arguments... arguments) {
  return finish(status != CUDA_SUCCESS ? status : function(as<Parameters>(arguments)...));
}

// Calls the driver in the thread's context.
template <class Function, class... Arguments>
cudaError_t forward(Function function, Arguments... arguments) {
  return forward_after(enter(), function, arguments...);
}

// The same for a function that needs none, and so makes none.
template <class Function, class... Arguments>
cudaError_t forward_alone(Function function, Arguments... arguments) {
  return forward_after(cuInit(0), function, arguments...);
}

// These two take the address of what the host has in the place of a kernel or a variable.
int find_kernel(const void* stub, CUkernel* kernel);
int find_variable(const void* shadow, CUdeviceptr* address, std::size_t* size);

}  // namespace verbatim::preload::runtime
