// Copies and fills, in streams and as nodes. Addresses are unified, so a direction follows from its pointers.
#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

constexpr cuda::Flag kSynchronous = 1;

CUresult copy(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream,
              cuda::Flag synchronous = 0) {
  return send(cuda::Copy{into(stream), to, from, size, 1, 0, 0, synchronous});
}

// For CUDA_MEMCPY2D and CUDA_MEMCPY3D, whose fields have the same names.
template <class Description>
CUresult describe_copy(cuda::Copy& message, const Description* wanted) {
  if (wanted == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Description& copy = *wanted;
  if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY || copy.dstMemoryType == CU_MEMORYTYPE_ARRAY)
    return refuse("A copy of a CUDA array");
  if constexpr (requires { copy.Depth; }) {
    if (copy.Depth > 1 || copy.srcZ != 0 || copy.dstZ != 0) return refuse("A copy in three dimensions");
  }
  const CUdeviceptr to = copy.dstMemoryType == CU_MEMORYTYPE_HOST ? word(copy.dstHost) : copy.dstDevice;
  const CUdeviceptr from = copy.srcMemoryType == CU_MEMORYTYPE_HOST ? word(copy.srcHost) : copy.srcDevice;
  message.to = to + copy.dstY * copy.dstPitch + copy.dstXInBytes;
  message.from = from + copy.srcY * copy.srcPitch + copy.srcXInBytes;
  message.width = copy.WidthInBytes;
  message.rows = copy.Height;
  message.to_pitch = copy.dstPitch;
  message.from_pitch = copy.srcPitch;
  return CUDA_SUCCESS;
}

template <class Description>
CUresult copy_rows(cuda::Copy message, const Description* wanted) {
  const CUresult status = describe_copy(message, wanted);
  return status != CUDA_SUCCESS ? status : send(message);
}

CUresult describe_fill(cuda::Fill& message, const CUDA_MEMSET_NODE_PARAMS* wanted) {
  constexpr std::array<std::uint32_t, 5> kRepeat{0, 0x0101'0101, 0x0001'0001, 0, 1};
  if (wanted == nullptr || wanted->elementSize > 4 || kRepeat.at(wanted->elementSize) == 0 ||
      wanted->dst % wanted->elementSize != 0 || wanted->width > SIZE_MAX / 4)
    return CUDA_ERROR_INVALID_VALUE;
  message.to = wanted->dst;
  message.pattern =
      (wanted->value & UINT32_MAX >> (32 - 8 * wanted->elementSize)) * kRepeat.at(wanted->elementSize);
  message.width = wanted->width * wanted->elementSize;
  message.rows = wanted->height;
  message.pitch = wanted->pitch;
  return CUDA_SUCCESS;
}

CUresult fill(cuda::Fill message, const CUDA_MEMSET_NODE_PARAMS* wanted) {
  const CUresult status = describe_fill(message, wanted);
  return status != CUDA_SUCCESS ? status : send(message);
}

template <class Element>
CUresult fill_rows(CUdeviceptr to, std::size_t pitch, Element value, std::size_t width, std::size_t rows,
                   CUstream stream, cuda::Flag synchronous = 0) {
  const CUDA_MEMSET_NODE_PARAMS wanted{to, pitch, value, sizeof value, width, rows};
  return fill({.target = into(stream), .synchronous = synchronous}, &wanted);
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return copy(to, from, size, nullptr, kSynchronous);
}
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, std::size_t size) {
  return cuMemcpy(to, word(from), size);
}
CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, std::size_t size) {
  return cuMemcpy(word(to), from, size);
}
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return cuMemcpy(to, from, size);
}
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from, CUcontext /*from_context*/,
                      std::size_t size) {
  return cuMemcpy(to, from, size);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(to, from, size, stream);
}
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return copy(to, word(from), size, stream);
}
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(word(to), from, size, stream);
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(to, from, size, stream);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, std::size_t size, CUstream stream) {
  return copy(to, from, size, stream);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) {
  return copy_rows({.target = into(nullptr), .synchronous = kSynchronous}, copy);
}
CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* copy) { return cuMemcpy2D_v2(copy); }
CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return copy_rows({into(stream)}, copy);
}

#if CUDA_VERSION >= 12080
// One after the other, which is one of the orders that it allows.
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                               CUmemcpyAttributes* /*attributes*/, std::size_t* /*indexes*/,
                               std::size_t /*attribute_count*/, CUstream stream) {
  if (to == nullptr || from == nullptr || sizes == nullptr || count == 0 ||
      handle_of(stream) == cuda::kLegacyStream)
    return CUDA_ERROR_INVALID_VALUE;
  CUresult status = CUDA_SUCCESS;
  for (std::size_t at = 0; at < count && status == CUDA_SUCCESS; ++at)
    status = copy(to[at], from[at], sizes[at], stream);
  return status;
}
CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                            CUmemcpyAttributes* attributes, std::size_t* indexes, std::size_t attribute_count,
                            std::size_t* failed, CUstream stream) {
  offer(failed, SIZE_MAX);
  return cuMemcpyBatchAsync_v2(to, from, sizes, count, attributes, indexes, attribute_count, stream);
}
#endif

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, std::size_t count) {
  return fill_rows(to, 0, value, count, 1, nullptr, kSynchronous);
}
CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, std::size_t count) {
  return fill_rows(to, 0, value, count, 1, nullptr, kSynchronous);
}
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, std::size_t count) {
  return fill_rows(to, 0, value, count, 1, nullptr, kSynchronous);
}
CUresult cuMemsetD2D8_v2(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                         std::size_t rows) {
  return fill_rows(to, pitch, value, width, rows, nullptr, kSynchronous);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t count, CUstream stream) {
  return fill_rows(to, 0, value, count, 1, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, std::size_t count, CUstream stream) {
  return fill_rows(to, 0, value, count, 1, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return fill_rows(to, 0, value, count, 1, stream);
}
CUresult cuMemsetD2D8Async(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                           std::size_t rows, CUstream stream) {
  return fill_rows(to, pitch, value, width, rows, stream);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMCPY3D* copy, CUcontext /*context*/) {
  cuda::Copy message{into(graph, dependencies, count)};
  const CUresult status = describe_copy(message, copy);
  return status != CUDA_SUCCESS ? status : add_node(node, message);
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D* copy,
                                        CUcontext /*context*/) {
  return copy_rows({in_place_of(node, executable)}, copy);
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMSET_NODE_PARAMS* wanted,
                              CUcontext /*context*/) {
  cuda::Fill message{into(graph, dependencies, count)};
  const CUresult status = describe_fill(message, wanted);
  return status != CUDA_SUCCESS ? status : add_node(node, message);
}
CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* wanted, CUcontext /*context*/) {
  return fill({in_place_of(node, executable)}, wanted);
}
}
