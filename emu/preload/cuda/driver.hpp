#pragma once

#include <type_traits>

#include "emu/preload/cuda/common.hpp"

namespace verbatim::preload::driver {

inline CUresult finish(int status) { return static_cast<CUresult>(status); }

template <class... Arguments>
CUresult forward(Call kind, Arguments... arguments) {
  return finish(cuda_call(kind, arguments...).status);
}

template <class T>
CUresult give(T* result, std::type_identity_t<T> value, int status = CUDA_SUCCESS) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (status != CUDA_SUCCESS) return finish(status);
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace verbatim::preload::driver
