// Copies and fills, in streams and as nodes.
#include <algorithm>
#include <tuple>

#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::runtime;

namespace {

template <class Function, class... Arguments>
cudaError_t copy(cudaMemcpyKind kind, Function function, Arguments... arguments) {
  return static_cast<unsigned>(kind) > cudaMemcpyDefault ? finish(cudaErrorInvalidMemcpyDirection)
                                                         : forward(function, arguments...);
}

template <class Description>
Description rows_of(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                    std::size_t width, std::size_t rows) {
  Description copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = word(from);
  copy.dstDevice = word(to);
  copy.srcPitch = from_pitch;
  copy.dstPitch = to_pitch;
  copy.WidthInBytes = width;
  copy.Height = rows;
  if constexpr (requires { copy.Depth; }) copy.Depth = 1;
  return copy;
}

// `outward` is the one direction besides those within the device.
template <class Copy>
cudaError_t with_variable(const void* symbol, std::size_t offset, std::size_t size, cudaMemcpyKind kind,
                          cudaMemcpyKind outward, Copy copy) {
  CUdeviceptr address = 0;
  std::size_t whole = 0;
  if (const int status = find_variable(symbol, &address, &whole)) return finish(status);
  if (offset > whole || size > whole - offset) return finish(cudaErrorInvalidValue);
  if (kind != outward && kind != cudaMemcpyDeviceToDevice && kind != cudaMemcpyDefault)
    return finish(cudaErrorInvalidMemcpyDirection);
  return copy(as<void*>(address + offset));
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
  return copy(kind, cuMemcpy, to, from, size);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy(kind, cuMemcpyAsync, to, from, size, stream);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                std::size_t size, cudaStream_t stream) {
  return forward(cuMemcpyAsync, to, from, size, stream);
}
// It comes after all the work of both devices, and before their later work. Waiting gives that order.
cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, std::size_t size) {
  for (const int device : {to_device, from_device}) {
    CUcontext context = nullptr;
    if (const cudaError_t error = forward_after(primary_context_of(device, &context), cuCtxSynchronize_v2,
                                                cuda::primary_context(static_cast<std::uint32_t>(device))))
      return error;
  }
  const cudaError_t error = forward(cuMemcpy, to, from, size);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t width, std::size_t rows, cudaMemcpyKind kind) {
  const auto rectangle = rows_of<CUDA_MEMCPY2D>(to, to_pitch, from, from_pitch, width, rows);
  return width > std::min(to_pitch, from_pitch) ? finish(cudaErrorInvalidPitchValue)
                                                : copy(kind, cuMemcpy2D_v2, &rectangle);
}
cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t width, std::size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  const auto rectangle = rows_of<CUDA_MEMCPY2D>(to, to_pitch, from, from_pitch, width, rows);
  return width > std::min(to_pitch, from_pitch) ? finish(cudaErrorInvalidPitchValue)
                                                : copy(kind, cuMemcpy2DAsync_v2, &rectangle, stream);
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const std::size_t* sizes,
                                 std::size_t count, cudaMemcpyAttributes* attributes, std::size_t* indexes,
                                 std::size_t attribute_count, cudaStream_t stream) {
  return forward(cuMemcpyBatchAsync_v2, to, from, sizes, count, attributes, indexes, attribute_count, stream);
}
#elif CUDART_VERSION >= 12080
cudaError_t cudaMemcpyBatchAsync(void** to, void** from, std::size_t* sizes, std::size_t count,
                                 cudaMemcpyAttributes* attributes, std::size_t* indexes,
                                 std::size_t attribute_count, std::size_t* failed, cudaStream_t stream) {
  return forward(cuMemcpyBatchAsync, to, from, sizes, count, attributes, indexes, attribute_count, failed,
                 stream);
}
#endif

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                               cudaMemcpyKind kind) {
  return with_variable(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                       [&](void* to) { return cudaMemcpy(to, from, size, kind); });
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 cudaMemcpyKind kind) {
  return with_variable(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                       [&](void* from) { return cudaMemcpy(to, from, size, kind); });
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t size,
                                    std::size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return with_variable(symbol, offset, size, kind, cudaMemcpyHostToDevice,
                       [&](void* to) { return cudaMemcpyAsync(to, from, size, kind, stream); });
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return with_variable(symbol, offset, size, kind, cudaMemcpyDeviceToHost,
                       [&](void* from) { return cudaMemcpyAsync(to, from, size, kind, stream); });
}

cudaError_t cudaMemset(void* to, int value, std::size_t size) {
  return forward(cuMemsetD8_v2, to, value, size);
}
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return forward(cuMemsetD8Async, to, value, size, stream);
}
cudaError_t cudaMemset2D(void* to, std::size_t pitch, int value, std::size_t width, std::size_t rows) {
  return forward(cuMemsetD2D8_v2, to, pitch, value, width, rows);
}
cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int value, std::size_t width, std::size_t rows,
                              cudaStream_t stream) {
  return forward(cuMemsetD2D8Async, to, pitch, value, width, rows, stream);
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* dependencies, std::size_t count, void* to,
                                     const void* from, std::size_t size, cudaMemcpyKind kind) {
  const auto row = rows_of<CUDA_MEMCPY3D>(to, size, from, size, size, 1);
  return copy(kind, cuGraphAddMemcpyNode, node, graph, dependencies, count, &row, nullptr);
}
cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                               const void* from, std::size_t size, cudaMemcpyKind kind) {
  const auto row = rows_of<CUDA_MEMCPY3D>(to, size, from, size, size, 1);
  return copy(kind, cuGraphExecMemcpyNodeSetParams, executable, node, &row, nullptr);
}
cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaMemcpy3DParms* wanted) {
  if (wanted == nullptr) return finish(cudaErrorInvalidValue);
  auto box = rows_of<CUDA_MEMCPY3D>(wanted->dstPtr.ptr, wanted->dstPtr.pitch, wanted->srcPtr.ptr,
                                    wanted->srcPtr.pitch, wanted->extent.width, wanted->extent.height);
  if (wanted->srcArray != nullptr || wanted->dstArray != nullptr) box.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  std::tie(box.srcXInBytes, box.srcY, box.srcZ) =
      std::tie(wanted->srcPos.x, wanted->srcPos.y, wanted->srcPos.z);
  std::tie(box.dstXInBytes, box.dstY, box.dstZ) =
      std::tie(wanted->dstPos.x, wanted->dstPos.y, wanted->dstPos.z);
  box.Depth = wanted->extent.depth;
  return copy(wanted->kind, cuGraphAddMemcpyNode, node, graph, dependencies, count, &box, nullptr);
}
cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, std::size_t count,
                                   const cudaMemsetParams* wanted) {
  return forward(cuGraphAddMemsetNode, node, graph, dependencies, count, wanted, nullptr);
}
cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* wanted) {
  return forward(cuGraphExecMemsetNodeSetParams, executable, node, wanted, nullptr);
}
}
