// scripts/lint has clang-tidy include this file before each .cu file, because clang cannot read the headers
// that nvcc includes implicitly. It declares the parts of those headers that this project's kernels use. It
// is never part of a build, so the declarations need only be close enough for type checking.
#pragma once
#pragma clang system_header

#include <__clang_cuda_builtin_vars.h>

#define __CUDACC__
#include <cuda_runtime_api.h>

#include <cassert>
#include <cstddef>

// This comes before <cstring>, so that std::memcpy also gets the overload for device code.
extern "C" __device__ void* memcpy(void* to, const void* from, std::size_t size);

#include <cmath>
#include <cstring>

// With nvcc's macros undefined, these headers implement the small floating-point types in plain C++. The
// pragma makes those functions callable from kernels too.
#pragma push_macro("__CUDA_ARCH__")
#undef __CUDA_ARCH__
#undef __CUDACC__
#pragma clang force_cuda_host_device begin
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#pragma clang force_cuda_host_device end
#pragma pop_macro("__CUDA_ARCH__")
#define __CUDACC__

extern "C" {
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared = 0, void* stream = nullptr);
cudaError_t cudaConfigureCall(dim3 grid, dim3 block, std::size_t shared = 0, cudaStream_t stream = nullptr);
__device__ int printf(const char* format, ...);
__device__ void __assert_fail(const char* text, const char* file, unsigned line,
                              const char* function) noexcept;
__device__ void* malloc(std::size_t size);
__device__ void free(void* memory);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, std::size_t size);
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, std::size_t size);

template <class T>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel);

#define VERBATIM_INTRINSIC(result, name) \
  template <class... Arguments>          \
  __device__ result name(Arguments...)

VERBATIM_INTRINSIC(bool, isnan);
VERBATIM_INTRINSIC(float, ceil);
VERBATIM_INTRINSIC(float, copysign);
VERBATIM_INTRINSIC(float, cos);
VERBATIM_INTRINSIC(float, exp);
VERBATIM_INTRINSIC(float, fabs);
VERBATIM_INTRINSIC(float, floor);
VERBATIM_INTRINSIC(float, fma);
VERBATIM_INTRINSIC(float, fmax);
VERBATIM_INTRINSIC(float, fmin);
VERBATIM_INTRINSIC(float, log);
VERBATIM_INTRINSIC(float, rint);
VERBATIM_INTRINSIC(float, sin);
VERBATIM_INTRINSIC(float, sqrt);
VERBATIM_INTRINSIC(int, __all_sync);
VERBATIM_INTRINSIC(int, __any_sync);
VERBATIM_INTRINSIC(int, __clz);
VERBATIM_INTRINSIC(int, __ffs);
VERBATIM_INTRINSIC(int, __popcll);
VERBATIM_INTRINSIC(int, __reduce_min_sync);
VERBATIM_INTRINSIC(int, __syncthreads_count);
VERBATIM_INTRINSIC(int, __syncthreads_or);
VERBATIM_INTRINSIC(int, atomicAdd);
VERBATIM_INTRINSIC(int, atomicCAS);
VERBATIM_INTRINSIC(int, atomicExch);
VERBATIM_INTRINSIC(long long, clock64);
VERBATIM_INTRINSIC(std::size_t, __cvta_generic_to_global);
VERBATIM_INTRINSIC(unsigned, __activemask);
VERBATIM_INTRINSIC(unsigned, __ballot_sync);
VERBATIM_INTRINSIC(unsigned, __brev);
VERBATIM_INTRINSIC(unsigned, __byte_perm);
VERBATIM_INTRINSIC(unsigned, __funnelshift_l);
VERBATIM_INTRINSIC(unsigned, __funnelshift_rc);
VERBATIM_INTRINSIC(unsigned, __match_any_sync);
VERBATIM_INTRINSIC(unsigned, __reduce_add_sync);
VERBATIM_INTRINSIC(unsigned, __reduce_max_sync);
VERBATIM_INTRINSIC(unsigned, __reduce_xor_sync);
VERBATIM_INTRINSIC(unsigned, __shfl_down_sync);
VERBATIM_INTRINSIC(unsigned, __shfl_sync);
VERBATIM_INTRINSIC(unsigned, __shfl_up_sync);
VERBATIM_INTRINSIC(unsigned, __shfl_xor_sync);
VERBATIM_INTRINSIC(unsigned, __umulhi);
VERBATIM_INTRINSIC(void, __nanosleep);
VERBATIM_INTRINSIC(void, __syncwarp);
VERBATIM_INTRINSIC(void, __threadfence);
VERBATIM_INTRINSIC(void, __threadfence_block);
VERBATIM_INTRINSIC(void, __threadfence_system);
VERBATIM_INTRINSIC(void, __trap);

namespace cooperative_groups {
struct grid_group {
  __device__ void sync() const;
};
__device__ grid_group this_grid();
}  // namespace cooperative_groups

// The device functions of NVIDIA's DOCA GPUNetIO need libcu++, which clang cannot read with this prelude. So
// their header is skipped by defining its include guard, and the functions in use are declared here. The
// types come from GPUNetIO's own header.
#if __has_include(<nccl_device/gin/gdaki/doca_gpunetio/doca_gpunetio_device.h>)
#define DOCA_GPUNETIO_DEVICE_H
#include <nccl_device/gin/gdaki/doca_gpunetio/common/doca_gpunetio_verbs_dev.h>

#define VERBATIM_OPERATION(name)                  \
  template <auto... Settings, class... Arguments> \
  __device__ void name(Arguments...)
VERBATIM_OPERATION(doca_gpu_dev_verbs_put);
VERBATIM_OPERATION(doca_gpu_dev_verbs_put_counter);
VERBATIM_OPERATION(doca_gpu_dev_verbs_put_signal);
VERBATIM_OPERATION(doca_gpu_dev_verbs_wait);
#endif
