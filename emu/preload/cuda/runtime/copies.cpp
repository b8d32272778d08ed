// The runtime API's memcpy and memset functions, for streams and for graph nodes.
#include <algorithm>

#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

// The direction is only checked for being a valid value. The pointers determine the direction of the copy.
template <class Function, class... Arguments>
cudaError_t call_copy_function(cudaMemcpyKind kind, Function function, Arguments... arguments) {
  if (static_cast<unsigned>(kind) > cudaMemcpyDefault) return record_error(cudaErrorInvalidMemcpyDirection);
  return call_driver(function, arguments...);
}

// Makes a CUDA_MEMCPY2D or a CUDA_MEMCPY3D.
template <class Params>
Params make_copy_params(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                        std::size_t width, std::size_t rows) {
  Params copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = to_integer(from);
  copy.dstDevice = to_integer(to);
  copy.srcPitch = from_pitch;
  copy.dstPitch = to_pitch;
  copy.WidthInBytes = width;
  copy.Height = rows;
  if constexpr (std::is_same_v<Params, CUDA_MEMCPY3D>) copy.Depth = 1;
  return copy;
}

// Checks a range of a device variable, and calls `copy` with its address. `host_direction` is the one
// direction to or from the host that the call allows.
template <class Copy>
cudaError_t copy_with_variable(const void* symbol, std::size_t offset, std::size_t size, cudaMemcpyKind kind,
                               cudaMemcpyKind host_direction, Copy copy) {
  CUdeviceptr address = 0;
  std::size_t variable_size = 0;
  if (const int status = find_variable(symbol, &address, &variable_size)) return record_error(status);
  if (offset > variable_size || size > variable_size - offset) return record_error(cudaErrorInvalidValue);
  if (kind != host_direction && kind != cudaMemcpyDeviceToDevice && kind != cudaMemcpyDefault)
    return record_error(cudaErrorInvalidMemcpyDirection);
  return copy(cast_to<void*>(address + offset));
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
  return call_copy_function(kind, cuMemcpy, to, from, size);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call_copy_function(kind, cuMemcpyAsync, to, from, size, stream);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                std::size_t size, cudaStream_t stream) {
  return call_driver(cuMemcpyAsync, to, from, size, stream);
}
// The copy must follow all earlier work of both devices, and precede their later work. Waiting on the host
// before and after the copy gives that order.
cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, std::size_t size) {
  for (const int device : {to_device, from_device}) {
    CUcontext context = nullptr;
    const CUresult status = primary_context_of(device, &context);
    if (const cudaError_t error = call_driver_after(status, cuCtxSynchronize_v2, context)) return error;
  }
  const cudaError_t error = call_driver(cuMemcpy, to, from, size);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t width, std::size_t rows, cudaMemcpyKind kind) {
  const auto rectangle = make_copy_params<CUDA_MEMCPY2D>(to, to_pitch, from, from_pitch, width, rows);
  if (width > std::min(to_pitch, from_pitch)) return record_error(cudaErrorInvalidPitchValue);
  return call_copy_function(kind, cuMemcpy2D_v2, &rectangle);
}
cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t width, std::size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  const auto rectangle = make_copy_params<CUDA_MEMCPY2D>(to, to_pitch, from, from_pitch, width, rows);
  if (width > std::min(to_pitch, from_pitch)) return record_error(cudaErrorInvalidPitchValue);
  return call_copy_function(kind, cuMemcpy2DAsync_v2, &rectangle, stream);
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const std::size_t* sizes,
                                 std::size_t count, cudaMemcpyAttributes* attributes, std::size_t* indexes,
                                 std::size_t attribute_count, cudaStream_t stream) {
  return call_driver(cuMemcpyBatchAsync_v2, to, from, sizes, count, attributes, indexes, attribute_count,
                     stream);
}
#elif CUDART_VERSION >= 12080
cudaError_t cudaMemcpyBatchAsync(void** to, void** from, std::size_t* sizes, std::size_t count,
                                 cudaMemcpyAttributes* attributes, std::size_t* indexes,
                                 std::size_t attribute_count, std::size_t* failed, cudaStream_t stream) {
  return call_driver(cuMemcpyBatchAsync, to, from, sizes, count, attributes, indexes, attribute_count, failed,
                     stream);
}
#endif

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                               cudaMemcpyKind kind) {
  return copy_with_variable(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                            [&](void* to) { return cudaMemcpy(to, from, size, kind); });
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 cudaMemcpyKind kind) {
  return copy_with_variable(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                            [&](void* from) { return cudaMemcpy(to, from, size, kind); });
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t size,
                                    std::size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_with_variable(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                            [&](void* to) { return cudaMemcpyAsync(to, from, size, kind, stream); });
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_with_variable(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                            [&](void* from) { return cudaMemcpyAsync(to, from, size, kind, stream); });
}

cudaError_t cudaMemset(void* to, int value, std::size_t size) {
  return call_driver(cuMemsetD8_v2, to, value, size);
}
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return call_driver(cuMemsetD8Async, to, value, size, stream);
}
cudaError_t cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width, std::size_t rows) {
  return call_driver(cuMemsetD2D8_v2, to, pitch, value, width, rows);
}
cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width, std::size_t rows,
                              cudaStream_t stream) {
  return call_driver(cuMemsetD2D8Async, to, pitch, value, width, rows, stream);
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* dependencies, std::size_t count, void* to,
                                     const void* from, std::size_t size, cudaMemcpyKind kind) {
  const auto row = make_copy_params<CUDA_MEMCPY3D>(to, size, from, size, /*width=*/size, /*rows=*/1);
  return call_copy_function(kind, cuGraphAddMemcpyNode, node, graph, dependencies, count, &row,
                            /*context=*/nullptr);
}
cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                               const void* from, std::size_t size, cudaMemcpyKind kind) {
  const auto row = make_copy_params<CUDA_MEMCPY3D>(to, size, from, size, /*width=*/size, /*rows=*/1);
  return call_copy_function(kind, cuGraphExecMemcpyNodeSetParams, executable, node, &row,
                            /*context=*/nullptr);
}
cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaMemcpy3DParms* params) {
  if (params == nullptr) return record_error(cudaErrorInvalidValue);
  auto box =
      make_copy_params<CUDA_MEMCPY3D>(params->dstPtr.ptr, params->dstPtr.pitch, params->srcPtr.ptr,
                                      params->srcPtr.pitch, params->extent.width, params->extent.height);
  // The driver refuses CUDA arrays on either side, so marking the source is enough.
  if (params->srcArray != nullptr || params->dstArray != nullptr) box.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  box.srcXInBytes = params->srcPos.x;
  box.srcY = params->srcPos.y;
  box.srcZ = params->srcPos.z;
  box.dstXInBytes = params->dstPos.x;
  box.dstY = params->dstPos.y;
  box.dstZ = params->dstPos.z;
  box.Depth = params->extent.depth;
  return call_copy_function(params->kind, cuGraphAddMemcpyNode, node, graph, dependencies, count, &box,
                            /*context=*/nullptr);
}
cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaMemsetParams* params) {
  return call_driver(cuGraphAddMemsetNode, node, graph, dependencies, count, params, /*context=*/nullptr);
}
cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* params) {
  return call_driver(cuGraphExecMemsetNodeSetParams, executable, node, params, /*context=*/nullptr);
}
}
