// What the files of Verbatim's replacement for libcudart share. Like NVIDIA's runtime, the library is written
// on top of the driver API, whose handles, flags and error numbers are the same. So most of its functions are
// one call of call_driver.
#pragma once

#include <cuda_runtime_api.h>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::runtime {

// Every runtime function returns through this, which stores a failure for cudaGetLastError.
cudaError_t record_error(int status);

// Initializes the driver. If the thread has no context, this makes its device's primary context current.
CUresult ensure_context();
// Gets a device's primary context, which the runtime retains on first use.
CUresult primary_context_of(int device, CUcontext* context);

// Calls a driver function unless `status`, the result of an earlier step, is a failure. Each argument is
// converted to the driver's type for that parameter.
template <class... Parameters, class... Arguments>
cudaError_t call_driver_after(CUresult status, CUresult (*function)(Parameters...), Arguments... arguments) {
  return record_error(status != CUDA_SUCCESS ? status : function(cast_to<Parameters>(arguments)...));
}

// Calls a driver function, after making sure that the thread has a context.
template <class Function, class... Arguments>
cudaError_t call_driver(Function function, Arguments... arguments) {
  return call_driver_after(ensure_context(), function, arguments...);
}

// Calls a driver function that needs no context, so none is created.
template <class Function, class... Arguments>
cudaError_t call_driver_without_context(Function function, Arguments... arguments) {
  return call_driver_after(cuInit(0), function, arguments...);
}

// The runtime API names a kernel by the address of its host stub, and a device variable by the address of its
// host shadow. Those are a host function and a host variable that nvcc generates. These two look up the
// driver's object for such an address, and return a cudaError_t or a CUresult.
int find_kernel(const void* stub, CUkernel* kernel);
int find_variable(const void* shadow, CUdeviceptr* address, std::size_t* size);

}  // namespace verbatim::preload::runtime
