// The driver API's memcpy and memset functions, for streams and for graph nodes. With unified addressing the
// pointers determine a copy's direction, so all the directional variants are the same.
#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

// Named values for the field is_synchronous of a request.
constexpr cuda::Flag kAsynchronous = 0;
constexpr cuda::Flag kSynchronous = 1;

CUresult copy_bytes(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream,
                    cuda::Flag is_synchronous = kAsynchronous) {
  return send_request(cuda::Copy{.target = stream_target(stream),
                                 .destination = to,
                                 .source = from,
                                 .width = size,
                                 .rows = 1,
                                 .is_synchronous = is_synchronous});
}

// Fills in a request from a CUDA_MEMCPY2D or a CUDA_MEMCPY3D, whose fields have the same names.
template <class Params>
CUresult read_copy_params(cuda::Copy& request, const Params* params) {
  if (params == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Params& copy = *params;
  if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY || copy.dstMemoryType == CU_MEMORYTYPE_ARRAY)
    return report_unimplemented("A copy of a CUDA array");
  if constexpr (std::is_same_v<Params, CUDA_MEMCPY3D>) {
    if (copy.Depth > 1 || copy.srcZ != 0 || copy.dstZ != 0)
      return report_unimplemented("A copy in three dimensions");
  }
  const CUdeviceptr to = copy.dstMemoryType == CU_MEMORYTYPE_HOST ? to_integer(copy.dstHost) : copy.dstDevice;
  const CUdeviceptr from =
      copy.srcMemoryType == CU_MEMORYTYPE_HOST ? to_integer(copy.srcHost) : copy.srcDevice;
  request.destination = to + copy.dstY * copy.dstPitch + copy.dstXInBytes;
  request.source = from + copy.srcY * copy.srcPitch + copy.srcXInBytes;
  request.width = copy.WidthInBytes;
  request.rows = copy.Height;
  request.destination_pitch = copy.dstPitch;
  request.source_pitch = copy.srcPitch;
  return CUDA_SUCCESS;
}

template <class Params>
CUresult send_copy(cuda::Copy request, const Params* params) {
  if (const CUresult status = read_copy_params(request, params)) return status;
  return send_request(request);
}

// Repeats an element of 1, 2 or 4 bytes until it fills 4 bytes.
std::uint32_t repeat_element(std::uint32_t value, unsigned element_bytes) {
  if (element_bytes == 1) return (value & 0xff) * 0x0101'0101;
  if (element_bytes == 2) return (value & 0xffff) * 0x0001'0001;
  return value;
}

CUresult read_memset_params(cuda::Fill& request, const CUDA_MEMSET_NODE_PARAMS* params) {
  if (params == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const unsigned element_bytes = params->elementSize;
  if (element_bytes != 1 && element_bytes != 2 && element_bytes != 4) return CUDA_ERROR_INVALID_VALUE;
  // The limit on the width keeps its product with the largest element size from overflowing.
  if (params->dst % element_bytes != 0 || params->width > SIZE_MAX / 4) return CUDA_ERROR_INVALID_VALUE;
  request.destination = params->dst;
  request.pattern = repeat_element(params->value, element_bytes);
  request.width = params->width * element_bytes;
  request.rows = params->height;
  request.pitch = params->pitch;
  return CUDA_SUCCESS;
}

CUresult send_fill(cuda::Fill request, const CUDA_MEMSET_NODE_PARAMS* params) {
  if (const CUresult status = read_memset_params(request, params)) return status;
  return send_request(request);
}

// `width` counts elements.
template <class Element>
CUresult fill_2d(CUdeviceptr to, std::size_t pitch, Element value, std::size_t width, std::size_t rows,
                 CUstream stream, cuda::Flag is_synchronous = kAsynchronous) {
  const CUDA_MEMSET_NODE_PARAMS params{
      .dst = to, .pitch = pitch, .value = value, .elementSize = sizeof value, .width = width, .height = rows};
  return send_fill({.target = stream_target(stream), .is_synchronous = is_synchronous}, &params);
}

template <class Element>
CUresult fill_1d(CUdeviceptr to, Element value, std::size_t count, CUstream stream,
                 cuda::Flag is_synchronous = kAsynchronous) {
  return fill_2d(to, /*pitch=*/0, value, count, /*rows=*/1, stream, is_synchronous);
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return copy_bytes(to, from, size, /*stream=*/nullptr, kSynchronous);
}
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, std::size_t size) {
  return cuMemcpy(to, to_integer(from), size);
}
CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, std::size_t size) {
  return cuMemcpy(to_integer(to), from, size);
}
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return cuMemcpy(to, from, size);
}
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from, CUcontext /*from_context*/,
                      std::size_t size) {
  return cuMemcpy(to, from, size);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy_bytes(to, from, size, stream);
}
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return copy_bytes(to, to_integer(from), size, stream);
}
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy_bytes(to_integer(to), from, size, stream);
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy_bytes(to, from, size, stream);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, std::size_t size, CUstream stream) {
  return copy_bytes(to, from, size, stream);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) {
  return send_copy({.target = stream_target(nullptr), .is_synchronous = kSynchronous}, copy);
}
CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* copy) { return cuMemcpy2D_v2(copy); }
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return send_copy({stream_target(stream)}, copy);
}

#if CUDA_VERSION >= 12080
// The copies run one after the other, which is one of the orders that CUDA allows.
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                               CUmemcpyAttributes* /*attributes*/, std::size_t* /*indexes*/,
                               std::size_t /*attribute_count*/, CUstream stream) {
  if (to == nullptr || from == nullptr || sizes == nullptr || count == 0 ||
      stream_handle(stream) == cuda::kLegacyStream)
    return CUDA_ERROR_INVALID_VALUE;
  CUresult status = CUDA_SUCCESS;
  for (std::size_t i = 0; i < count && status == CUDA_SUCCESS; ++i)
    status = copy_bytes(to[i], from[i], sizes[i], stream);
  return status;
}
CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                            CUmemcpyAttributes* attributes, std::size_t* indexes, std::size_t attribute_count,
                            std::size_t* failed_index, CUstream stream) {
  set_optional_result(failed_index, SIZE_MAX);
  return cuMemcpyBatchAsync_v2(to, from, sizes, count, attributes, indexes, attribute_count, stream);
}
#endif

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, std::size_t count) {
  return fill_1d(to, value, count, /*stream=*/nullptr, kSynchronous);
}
CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, std::size_t count) {
  return fill_1d(to, value, count, /*stream=*/nullptr, kSynchronous);
}
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, std::size_t count) {
  return fill_1d(to, value, count, /*stream=*/nullptr, kSynchronous);
}
CUresult cuMemsetD2D8_v2(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                         std::size_t rows) {
  return fill_2d(to, pitch, value, width, rows, /*stream=*/nullptr, kSynchronous);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t count, CUstream stream) {
  return fill_1d(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, std::size_t count, CUstream stream) {
  return fill_1d(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return fill_1d(to, value, count, stream);
}
CUresult cuMemsetD2D8Async(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                           std::size_t rows, CUstream stream) {
  return fill_2d(to, pitch, value, width, rows, stream);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMCPY3D* copy, CUcontext /*context*/) {
  cuda::Copy request{new_node_target(graph, dependencies, count)};
  const CUresult status = read_copy_params(request, copy);
  return status != CUDA_SUCCESS ? status : send_add_node(node, request);
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D* copy,
                                        CUcontext /*context*/) {
  return send_copy({existing_node_target(node, executable)}, copy);
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMSET_NODE_PARAMS* params,
                              CUcontext /*context*/) {
  cuda::Fill request{new_node_target(graph, dependencies, count)};
  const CUresult status = read_memset_params(request, params);
  return status != CUDA_SUCCESS ? status : send_add_node(node, request);
}
CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* params, CUcontext /*context*/) {
  return send_fill({existing_node_target(node, executable)}, params);
}
}
