// The attributes of kernels, their occupancy, and their launch into a stream or a graph.
#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

using Attribute = cuda::AccessKernelAttribute;

// `extra` is a list of names and values, which may give all arguments in one buffer.
CUresult take_arguments(cuda::Launch& launch, void** arguments, void** extra) {
  launch.arguments = word(arguments);
  for (; extra != nullptr && word(extra[0]) != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
    if (word(extra[0]) == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      launch.buffer.address = word(extra[1]);
    } else if (word(extra[0]) == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT && extra[1] != nullptr) {
      launch.buffer.size = *static_cast<std::size_t*>(extra[1]);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult launch(cuda::Launch message, void** arguments, void** extra) {
  const CUresult status = take_arguments(message, arguments, extra);
  return status != CUDA_SUCCESS ? status : send(message);
}

// An event that may fire while the kernel runs fires when it has ended, which is the latest that CUDA allows.
CUresult take_attribute(cuda::Launch& launch, const CUlaunchAttribute& attribute,
                        std::array<CUevent, 2>& events) {
  constexpr int kPreferredCluster = 11;
  constexpr int kCompletionEvent = 12;
  constexpr int kPreferredCarveout = 14;
  constexpr int kNvlinkCentricScheduling = 16;
  const CUlaunchAttributeValue& value = attribute.value;
  switch (static_cast<int>(attribute.id)) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launch.cooperative = flag(value.cooperative != 0); break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      break;
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      launch.has_priority = 1;
      launch.priority = value.priority;
      break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT: events[0] = value.programmaticEvent.event; break;
    case kCompletionEvent:
      events[1] = value.programmaticEvent.event;
      break;  // it begins alike
    // These are hints, or allow an overlap that need not happen.
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case kPreferredCluster:
    case kPreferredCarveout:
    case kNvlinkCentricScheduling: break;
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY: return CUDA_ERROR_INVALID_VALUE;
    default: return refuse("A launch with that attribute");
  }
  return CUDA_SUCCESS;
}

CUresult describe_node(cuda::Launch& launch, const CUDA_KERNEL_NODE_PARAMS* node) {
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  launch.kernel = node->func != nullptr ? word(node->func) : word(node->kern);
  launch.grid = {node->gridDimX, node->gridDimY, node->gridDimZ};
  launch.block = {node->blockDimX, node->blockDimY, node->blockDimZ};
  launch.dynamic_shared = node->sharedMemBytes;
  return take_arguments(launch, node->kernelParams, node->extra);
}

CUresult access_on(CUdevice device, Attribute& message) {
  if (const CUresult status = check_device(device)) return status;
  const auto ordinal = static_cast<std::uint32_t>(device);
  message.context = current_context() != 0 && cuda::device_of(current_context()) == ordinal
                        ? current_context()
                        : cuda::primary_context(ordinal);
  return send(message);
}

}  // namespace

extern "C" {

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return fetch(value, Attribute{word(function), 0, attribute}, &Attribute::value);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return send(Attribute{word(function), 0, attribute, 1, value});
}
// It is a wish, and there is no cache to grant it.
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache /*preference*/) {
  return send(Attribute{word(function)});
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
  Attribute message{word(kernel), 0, attribute};
  const CUresult status = access_on(device, message);
  return give(value, message.value, status);
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  Attribute message{word(kernel), 0, attribute, 1, value};
  return access_on(device, message);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t shared) {
  return fetch(blocks, cuda::Occupancy{word(function), static_cast<std::uint32_t>(threads), shared},
               &cuda::Occupancy::blocks);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function, int threads,
                                                              std::size_t shared, unsigned /*flags*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
  return launch(
      {into(stream), word(function), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, shared},
      arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void** arguments) {
  return launch(
      {into(stream), word(function), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, shared, 1},
      arguments, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  if (config == nullptr || (config->attrs == nullptr && config->numAttrs > 0))
    return CUDA_ERROR_INVALID_VALUE;
  cuda::Launch message{into(config->hStream),
                       word(function),
                       {config->gridDimX, config->gridDimY, config->gridDimZ},
                       {config->blockDimX, config->blockDimY, config->blockDimZ},
                       {},
                       config->sharedMemBytes};
  std::array<CUevent, 2> events{};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (const CUresult status = take_attribute(message, attribute, events)) return status;
  }
  CUresult status = launch(message, arguments, extra);
  for (CUevent event : events) {
    if (event != nullptr && status == CUDA_SUCCESS) status = cuEventRecord(event, config->hStream);
  }
  return status;
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  cuda::Launch message{into(graph, dependencies, count)};
  const CUresult status = describe_node(message, kernel);
  return status != CUDA_SUCCESS ? status : add_node(node, message);
}
CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* kernel) {
  cuda::Launch message{in_place_of(node, executable)};
  const CUresult status = describe_node(message, kernel);
  return status != CUDA_SUCCESS ? status : send(message);
}
CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return cuGraphExecKernelNodeSetParams_v2(nullptr, node, kernel);
}
}
