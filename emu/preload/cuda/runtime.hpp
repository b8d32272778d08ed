#pragma once

#include <cuda_runtime_api.h>

#include "emu/preload/cuda/common.hpp"

namespace verbatim::preload {

// Every runtime function returns through this, which keeps the thread's last error.
cudaError_t finish(int status);

template <class... Arguments>
cudaError_t forward(Call kind, Arguments... arguments) {
  return finish(cuda_call(kind, arguments...).status);
}

template <class T>
cudaError_t give(T* result, std::type_identity_t<T> value) {
  if (result == nullptr) return finish(cudaErrorInvalidValue);
  *result = value;
  return cudaSuccess;
}

}  // namespace verbatim::preload
