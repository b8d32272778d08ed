// The attributes of kernels, their occupancy, and their launch into a stream or a graph.
#include <tuple>

#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared;
  cudaStream_t stream;
};

// A launch's arguments may launch kernels themselves.
constinit thread_local std::array<Configuration, 16> configurations{};
thread_local std::size_t pending_configurations = 0;

// The driver takes a kernel wherever it takes a function.
template <class Use>
cudaError_t with_kernel(const void* stub, Use use) {
  CUkernel kernel = nullptr;
  const int status = find_kernel(stub, &kernel);
  return finish(status != 0 ? status : int{use(as<CUfunction>(kernel))});
}

// A shape that no kernel could have gets a status of its own.
bool is_possible(dim3 grid, dim3 block) {
  const auto within = [](unsigned value, unsigned limit) { return value - 1 < limit; };
  return within(grid.x, INT32_MAX) && within(grid.y, 65535) && within(grid.z, 65535) &&
         within(block.x, 1024) && within(block.y, 1024) && within(block.z, 64) &&
         block.x * block.y * block.z <= 1024;
}

template <class Use>
cudaError_t with_node(const cudaKernelNodeParams* node, Use use) {
  if (node == nullptr) return finish(cudaErrorInvalidValue);
  return with_kernel(node->func, [&](CUfunction function) {
    const CUDA_KERNEL_NODE_PARAMS kernel{
        function,         node->gridDim.x,  node->gridDim.y,      node->gridDim.z,    node->blockDim.x,
        node->blockDim.y, node->blockDim.z, node->sharedMemBytes, node->kernelParams, node->extra};
    return use(&kernel);
  });
}

CUresult describe(cudaFuncAttributes& result, CUfunction function) {
  CUresult status = CUDA_SUCCESS;
  const auto take = [&]<class Field>(Field& field, CUfunction_attribute attribute) {
    int value = 0;
    if (status == CUDA_SUCCESS) status = cuFuncGetAttribute(&value, attribute, function);
    field = static_cast<Field>(value);
  };
  take(result.sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  take(result.constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  take(result.localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  take(result.maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  take(result.numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  take(result.ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  take(result.binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  take(result.maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  take(result.preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  take(result.clusterDimMustBeSet, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  take(result.requiredClusterWidth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  take(result.requiredClusterHeight, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
  take(result.requiredClusterDepth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  take(result.clusterSchedulingPolicyPreference, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  take(result.nonPortableClusterSizeAllowed, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  return status;
}

// The runtime launches only on the current device. The driver would follow the stream.
bool is_of_another_device(cudaStream_t stream) {
  CUcontext context = nullptr;
  CUdevice current = 0;
  return stream != nullptr && cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
         cuCtxGetDevice(&current) == CUDA_SUCCESS &&
         static_cast<CUdevice>(cuda::device_of(word(context))) != current;
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  if (config == nullptr || config->dynamicSmemBytes > UINT32_MAX) return finish(cudaErrorInvalidValue);
  const auto& [grid, block] = std::tie(config->gridDim, config->blockDim);
  if (!is_possible(grid, block)) return finish(cudaErrorInvalidConfiguration);
  const CUlaunchConfig launch{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(config->dynamicSmemBytes),
                              config->stream,
                              as<CUlaunchAttribute*>(config->attrs),
                              config->numAttrs};
  return with_kernel(stub, [&](CUfunction function) {
    return is_of_another_device(config->stream) ? CUDA_ERROR_INVALID_HANDLE
                                                : cuLaunchKernelEx(&launch, function, arguments, nullptr);
  });
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, std::size_t shared,
                             cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared, stream};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared, cudaStream_t stream) {
  cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{grid, block, shared, stream, &cooperative, 1};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): what nvcc makes of <<<...>>>
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared, cudaStream_t stream) {
  if (pending_configurations == configurations.size()) return finish(cudaErrorInvalidConfiguration);
  configurations[pending_configurations++] = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, cudaStream_t* stream) {
  if (pending_configurations == 0) return finish(cudaErrorMissingConfiguration);
  const Configuration& top = configurations[--pending_configurations];
  std::tie(*grid, *block, *shared, *stream) = std::tie(top.grid, top.block, top.shared, top.stream);
  return cudaSuccess;
}

// Its result is kept for ever, even if it fails, so it is the stub itself.
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return with_kernel(stub, [&](CUfunction function) { return driver::give(kernel, function); });
}
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* result, const void* stub) {
  return with_kernel(
      stub, [&](CUfunction function) { return cuKernelGetFunction(result, as<CUkernel>(function)); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* stub) {
  if (result == nullptr) return finish(cudaErrorInvalidValue);
  return with_kernel(stub, [&](CUfunction function) { return describe(*result = {}, function); });
}
cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuFuncSetAttribute(function, as<CUfunction_attribute>(attribute), value);
  });
}
cudaError_t cudaFuncSetCacheConfig(const void* stub, cudaFuncCache preference) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuFuncSetCacheConfig(function, as<CUfunc_cache>(preference));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          std::size_t shared) {
  return with_kernel(stub, [&](CUfunction function) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
  });
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   std::size_t shared, unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared);
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaKernelNodeParams* wanted) {
  return with_node(wanted, [&](const auto* kernel) {
    return cuGraphAddKernelNode_v2(node, graph, dependencies, count, kernel);
  });
}
cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* wanted) {
  return with_node(wanted, [&](const auto* kernel) { return cuGraphKernelNodeSetParams_v2(node, kernel); });
}
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* wanted) {
  return with_node(wanted, [&](const auto* kernel) {
    return cuGraphExecKernelNodeSetParams_v2(executable, node, kernel);
  });
}

#if CUDART_VERSION >= 12080
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption* options,
                                void** values, unsigned count, cudaLibraryOption* hints, void** hint_values,
                                unsigned hint_count) {
  return forward_alone(cuLibraryLoadData, library, image, options, values, count, hints, hint_values,
                       hint_count);
}
cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption* options,
                                    void** values, unsigned count, cudaLibraryOption* hints,
                                    void** hint_values, unsigned hint_count) {
  return forward_alone(cuLibraryLoadFromFile, library, path, options, values, count, hints, hint_values,
                       hint_count);
}
cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return forward_alone(cuLibraryUnload, library); }
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return forward_alone(cuLibraryGetKernel, kernel, library, name);
}
cudaError_t cudaLibraryGetGlobal(void** address, std::size_t* size, cudaLibrary_t library, const char* name) {
  return forward(cuLibraryGetGlobal, address, size, library, name);
}
#endif
}
