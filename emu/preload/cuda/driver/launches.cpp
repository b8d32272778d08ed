// The driver API's kernel attributes, occupancy queries, and kernel launches into streams and graphs.
#include "emu/preload/cuda/driver/driver.hpp"

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

namespace {

using AttributeRequest = cuda::GetOrSetKernelAttribute;

// `extra` is a list of alternating names and values, through which the program may pass all arguments in one
// buffer.
CUresult read_arguments(cuda::LaunchKernel& launch, void** arguments, void** extra) {
  launch.argument_pointers = to_integer(arguments);
  for (; extra != nullptr && to_integer(extra[0]) != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
    if (to_integer(extra[0]) == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      launch.argument_buffer.address = to_integer(extra[1]);
    } else if (to_integer(extra[0]) == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT && extra[1] != nullptr) {
      launch.argument_buffer.size = *static_cast<std::size_t*>(extra[1]);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult send_launch(cuda::LaunchKernel request, void** arguments, void** extra) {
  const CUresult status = read_arguments(request, arguments, extra);
  return status != CUDA_SUCCESS ? status : send_request(request);
}

// The events that a launch's attributes name. CUDA may complete them while the kernel runs. Verbatim records
// them after the kernel, which is the latest that CUDA allows.
struct LaunchEvents {
  CUevent programmatic = nullptr;
  CUevent launch_completion = nullptr;
};

CUresult apply_launch_attribute(cuda::LaunchKernel& launch, const CUlaunchAttribute& attribute,
                                LaunchEvents& events) {
  // Values of CUlaunchAttributeID that older toolkits lack.
  constexpr int kPreferredClusterDimension = 11;
  constexpr int kLaunchCompletionEvent = 12;
  constexpr int kPreferredSharedMemoryCarveout = 14;
  constexpr int kNvlinkUtilCentricScheduling = 16;
  const CUlaunchAttributeValue& value = attribute.value;
  switch (static_cast<int>(attribute.id)) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
      launch.is_cooperative = cuda::to_flag(value.cooperative != 0);
      break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      break;
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      launch.has_priority = 1;
      launch.priority = value.priority;
      break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT: events.programmatic = value.programmaticEvent.event; break;
    case kLaunchCompletionEvent:
      // Older toolkits lack this member of the union, but both members start with the event.
      events.launch_completion = value.programmaticEvent.event;
      break;
    // The following attributes are hints, or allow kernels to overlap without requiring it. So they can be
    // ignored.
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case kPreferredClusterDimension:
    case kPreferredSharedMemoryCarveout:
    case kNvlinkUtilCentricScheduling: break;
    // This attribute is valid only for streams.
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY: return CUDA_ERROR_INVALID_VALUE;
    default: return report_unimplemented("An attribute of this kernel launch");
  }
  return CUDA_SUCCESS;
}

CUresult read_kernel_node_params(cuda::LaunchKernel& launch, const CUDA_KERNEL_NODE_PARAMS* node) {
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  launch.kernel = node->func != nullptr ? to_integer(node->func) : to_integer(node->kern);
  launch.grid = {node->gridDimX, node->gridDimY, node->gridDimZ};
  launch.block = {node->blockDimX, node->blockDimY, node->blockDimZ};
  launch.dynamic_shared_bytes = node->sharedMemBytes;
  return read_arguments(launch, node->kernelParams, node->extra);
}

// A CUkernel has separate attributes in each context. This uses the current context if that is on the device,
// and otherwise the device's primary context.
CUresult send_for_device(CUdevice device, AttributeRequest& request) {
  if (const CUresult status = check_device(device)) return status;
  const Handle current = current_context();
  const bool is_current_on_device = current != 0 && cuda::device_of(current) == ordinal_of(device);
  request.context = is_current_on_device ? current : cuda::primary_context(ordinal_of(device));
  return send_request(request);
}

}  // namespace

extern "C" {

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return send_for_result(value, AttributeRequest{.kernel = to_integer(function), .attribute = attribute},
                         &AttributeRequest::value);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return send_request(AttributeRequest{
      .kernel = to_integer(function), .attribute = attribute, .should_set = 1, .value = value});
}
// The configuration is only a preference, and the virtual GPU has no cache.
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache /*preference*/) {
  // Reading any attribute checks the handle.
  return send_request(AttributeRequest{.kernel = to_integer(function)});
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
  AttributeRequest request{.kernel = to_integer(kernel), .attribute = attribute};
  const CUresult status = send_for_device(device, request);
  return set_result(value, request.value, status);
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  AttributeRequest request{
      .kernel = to_integer(kernel), .attribute = attribute, .should_set = 1, .value = value};
  return send_for_device(device, request);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t shared_bytes) {
  return send_for_result(
      blocks, cuda::GetOccupancy{to_integer(function), static_cast<std::uint32_t>(threads), shared_bytes},
      &cuda::GetOccupancy::blocks_per_multiprocessor);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function, int threads,
                                                              std::size_t shared_bytes, unsigned /*flags*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  const cuda::LaunchKernel request{.target = stream_target(stream),
                                   .kernel = to_integer(function),
                                   .grid = {grid_x, grid_y, grid_z},
                                   .block = {block_x, block_y, block_z},
                                   .dynamic_shared_bytes = shared_bytes};
  return send_launch(request, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z,
                                   unsigned shared_bytes, CUstream stream, void** arguments) {
  const cuda::LaunchKernel request{.target = stream_target(stream),
                                   .kernel = to_integer(function),
                                   .grid = {grid_x, grid_y, grid_z},
                                   .block = {block_x, block_y, block_z},
                                   .dynamic_shared_bytes = shared_bytes,
                                   .is_cooperative = 1};
  return send_launch(request, arguments, /*extra=*/nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  if (config == nullptr || (config->attrs == nullptr && config->numAttrs > 0))
    return CUDA_ERROR_INVALID_VALUE;
  cuda::LaunchKernel request{.target = stream_target(config->hStream),
                             .kernel = to_integer(function),
                             .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                             .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                             .dynamic_shared_bytes = config->sharedMemBytes};
  LaunchEvents events;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (const CUresult status = apply_launch_attribute(request, attribute, events)) return status;
  }
  CUresult status = send_launch(request, arguments, extra);
  for (CUevent event : {events.programmatic, events.launch_completion}) {
    if (event != nullptr && status == CUDA_SUCCESS) status = cuEventRecord(event, config->hStream);
  }
  return status;
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  cuda::LaunchKernel request{new_node_target(graph, dependencies, count)};
  const CUresult status = read_kernel_node_params(request, kernel);
  return status != CUDA_SUCCESS ? status : send_add_node(node, request);
}
CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* kernel) {
  cuda::LaunchKernel request{existing_node_target(node, executable)};
  const CUresult status = read_kernel_node_params(request, kernel);
  return status != CUDA_SUCCESS ? status : send_request(request);
}
CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return cuGraphExecKernelNodeSetParams_v2(/*hGraphExec=*/nullptr, node, kernel);
}
}
