// Selects the memory operations, barriers and clock for the code that is being compiled: a kernel's or a host
// thread's. host_platform.hpp documents the interface.
#pragma once

#ifdef __CUDA_ARCH__
#include "device/detail/gpu_platform.hpp"
#else
#include "device/detail/host_platform.hpp"
#endif
