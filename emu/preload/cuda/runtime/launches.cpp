// The runtime API's kernel attributes, occupancy queries, kernel launches into streams and graphs, and
// libraries.

#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

struct LaunchConfiguration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

// The configurations of <<<...>>> form a stack, because evaluating a launch's arguments may launch other
// kernels. The stack's greatest depth is arbitrary.
constinit thread_local std::array<LaunchConfiguration, 16> configurations{};
thread_local std::size_t pending_configurations = 0;

// The runtime API names a kernel by its stub, the host function that nvcc generates for it. This finds the
// kernel of a stub, and passes it to `call`. The driver accepts a CUkernel wherever it takes a CUfunction.
template <class Function>
cudaError_t with_kernel(const void* stub, Function call) {
  CUkernel kernel = nullptr;
  const int status = find_kernel(stub, &kernel);
  return record_error(status != 0 ? status : int{call(cast_to<CUfunction>(kernel))});
}

// The runtime has an error of its own, cudaErrorInvalidConfiguration, for a shape that no kernel could have.
bool is_valid_shape(dim3 grid, dim3 block) {
  constexpr dim3 kMaxGrid{INT32_MAX, 65535, 65535};
  constexpr dim3 kMaxBlock{1024, 1024, 64};
  constexpr unsigned kMaxThreadsPerBlock = 1024;
  const auto fits = [](dim3 size, dim3 limit) {
    return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= limit.x && size.y <= limit.y &&
           size.z <= limit.z;
  };
  return fits(grid, kMaxGrid) && fits(block, kMaxBlock) && block.x * block.y * block.z <= kMaxThreadsPerBlock;
}

template <class Function>
cudaError_t with_driver_node_params(const cudaKernelNodeParams* node, Function call) {
  if (node == nullptr) return record_error(cudaErrorInvalidValue);
  return with_kernel(node->func, [&](CUfunction function) {
    const CUDA_KERNEL_NODE_PARAMS kernel{.func = function,
                                         .gridDimX = node->gridDim.x,
                                         .gridDimY = node->gridDim.y,
                                         .gridDimZ = node->gridDim.z,
                                         .blockDimX = node->blockDim.x,
                                         .blockDimY = node->blockDim.y,
                                         .blockDimZ = node->blockDim.z,
                                         .sharedMemBytes = node->sharedMemBytes,
                                         .kernelParams = node->kernelParams,
                                         .extra = node->extra};
    return call(&kernel);
  });
}

CUresult read_attributes(cudaFuncAttributes& result, CUfunction function) {
  result = {};
  CUresult status = CUDA_SUCCESS;
  const auto read = [&]<class Field>(Field& field, CUfunction_attribute attribute) {
    int value = 0;
    if (status == CUDA_SUCCESS) status = cuFuncGetAttribute(&value, attribute, function);
    field = static_cast<Field>(value);
  };
  read(result.sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  read(result.constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  read(result.localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  read(result.maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  read(result.numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  read(result.ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  read(result.binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  read(result.maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  read(result.preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  read(result.clusterDimMustBeSet, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  read(result.requiredClusterWidth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  read(result.requiredClusterHeight, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
  read(result.requiredClusterDepth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  read(result.clusterSchedulingPolicyPreference, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  read(result.nonPortableClusterSizeAllowed, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  return status;
}

// The runtime launches only on the current device, whereas the driver would launch on the stream's device.
bool is_on_another_device(cudaStream_t stream) {
  CUcontext context = nullptr;
  CUdevice current = 0;
  return stream != nullptr && cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
         cuCtxGetDevice(&current) == CUDA_SUCCESS &&
         static_cast<CUdevice>(cuda::device_of(to_integer(context))) != current;
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  if (config == nullptr || config->dynamicSmemBytes > UINT32_MAX) return record_error(cudaErrorInvalidValue);
  const dim3 grid = config->gridDim;
  const dim3 block = config->blockDim;
  if (!is_valid_shape(grid, block)) return record_error(cudaErrorInvalidConfiguration);
  const CUlaunchConfig launch{.gridDimX = grid.x,
                              .gridDimY = grid.y,
                              .gridDimZ = grid.z,
                              .blockDimX = block.x,
                              .blockDimY = block.y,
                              .blockDimZ = block.z,
                              .sharedMemBytes = static_cast<unsigned>(config->dynamicSmemBytes),
                              .hStream = config->stream,
                              .attrs = cast_to<CUlaunchAttribute*>(config->attrs),
                              .numAttrs = config->numAttrs};
  return with_kernel(stub, [&](CUfunction function) {
    if (is_on_another_device(config->stream)) return CUDA_ERROR_INVALID_HANDLE;
    return cuLaunchKernelEx(&launch, function, arguments, /*extra=*/nullptr);
  });
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared_bytes, cudaStream_t stream) {
  cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{.gridDim = grid,
                                  .blockDim = block,
                                  .dynamicSmemBytes = shared_bytes,
                                  .stream = stream,
                                  .attrs = &cooperative,
                                  .numAttrs = 1};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

// nvcc compiles the syntax <<<...>>> into calls of the next four functions.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  if (pending_configurations == configurations.size()) return record_error(cudaErrorInvalidConfiguration);
  configurations[pending_configurations++] = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (pending_configurations == 0) return record_error(cudaErrorMissingConfiguration);
  const LaunchConfiguration& top = configurations[--pending_configurations];
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  return cudaSuccess;
}

// nvcc's code caches this result for ever, even after a failure. So the result is the stub itself, and the
// kernel is looked up at each launch.
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return with_kernel(stub, [&](CUfunction function) { return driver::set_result(kernel, function); });
}
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* result, const void* stub) {
  return with_kernel(
      stub, [&](CUfunction function) { return cuKernelGetFunction(result, cast_to<CUkernel>(function)); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* stub) {
  if (result == nullptr) return record_error(cudaErrorInvalidValue);
  return with_kernel(stub, [&](CUfunction function) { return read_attributes(*result, function); });
}
cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuFuncSetAttribute(function, cast_to<CUfunction_attribute>(attribute), value);
  });
}
cudaError_t cudaFuncSetCacheConfig(const void* stub, cudaFuncCache preference) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuFuncSetCacheConfig(function, cast_to<CUfunc_cache>(preference));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          std::size_t shared_bytes) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
  });
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   std::size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared_bytes);
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaKernelNodeParams* params) {
  return with_driver_node_params(params, [&](const auto* kernel) {
    return cuGraphAddKernelNode_v2(node, graph, dependencies, count, kernel);
  });
}
cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* params) {
  return with_driver_node_params(
      params, [&](const auto* kernel) { return cuGraphKernelNodeSetParams_v2(node, kernel); });
}
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* params) {
  return with_driver_node_params(params, [&](const auto* kernel) {
    return cuGraphExecKernelNodeSetParams_v2(executable, node, kernel);
  });
}

#if CUDART_VERSION >= 12080
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption* options,
                                void** values, unsigned count, cudaLibraryOption* hints, void** hint_values,
                                unsigned hint_count) {
  return call_driver_without_context(cuLibraryLoadData, library, image, options, values, count, hints,
                                     hint_values, hint_count);
}
cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption* options,
                                    void** values, unsigned count, cudaLibraryOption* hints,
                                    void** hint_values, unsigned hint_count) {
  return call_driver_without_context(cuLibraryLoadFromFile, library, path, options, values, count, hints,
                                     hint_values, hint_count);
}
cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return call_driver_without_context(cuLibraryUnload, library);
}
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return call_driver_without_context(cuLibraryGetKernel, kernel, library, name);
}
cudaError_t cudaLibraryGetGlobal(void** address, std::size_t* size, cudaLibrary_t library, const char* name) {
  return call_driver(cuLibraryGetGlobal, address, size, library, name);
}
#endif
}
