// The driver API's stream capture, graphs and user objects. The functions for kernel nodes are in
// launches.cpp, and those for memcpy and memset nodes are in copies.cpp.
#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

thread_local std::uint32_t thread_capture_mode = cuda::kGlobalCaptureMode;

// Sends a request whose result is a list of nodes. If the list did not fit, the request is repeated with more
// room.
template <class Request>
CUresult send_for_nodes(std::vector<CUgraphNode>& nodes, Request& request, cuda::Span Request::*list) {
  constexpr std::size_t kInitialCapacity = 8;
  nodes.resize(kInitialCapacity);
  while (true) {
    request.*list = {to_integer(nodes.data()), nodes.size()};
    if (const CUresult status = send_request(request)) return status;
    const bool did_fit = (request.*list).size <= nodes.size();
    nodes.resize((request.*list).size);
    if (did_fit) return CUDA_SUCCESS;
  }
}

// Returns a list of nodes as cuGraphGetNodes does. With a null array, only the count is stored. Otherwise
// `count` gives the array's size, and unused elements are set to null.
template <class Request>
CUresult get_node_list(CUgraphNode* array, std::size_t* count, Request request, cuda::Span Request::*list) {
  std::vector<CUgraphNode> nodes;
  if (const CUresult status = send_for_nodes(nodes, request, list)) return status;
  if (count == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (array == nullptr) return set_result(count, nodes.size());
  for (std::size_t i = 0; i < *count; ++i) array[i] = i < nodes.size() ? nodes[i] : nullptr;
  *count = std::min(*count, nodes.size());
  return CUDA_SUCCESS;
}

// cuStreamGetCaptureInfo returns pointers to these arrays, which the program may read until its next call on
// that stream.
struct CaptureDependencies {
  std::vector<CUgraphNode> nodes;
  std::vector<std::uint64_t> edges;  // Each is a zeroed CUgraphEdgeData, which means an ordinary edge.
};
struct DependencyStore {
  std::mutex mutex;
  std::map<Handle, std::map<Handle, CaptureDependencies>> by_graph_and_stream;
};
// The store is never destroyed, because exit handlers use CUDA too.
DependencyStore& dependency_store() {
  static auto* const store = new DependencyStore;
  return *store;
}

CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                          const CUgraphNode** nodes, const void** edges, std::size_t* count) {
  cuda::DescribeCapture capture{stream_handle(stream)};
  std::vector<CUgraphNode> list;
  if (const CUresult error = send_for_nodes(list, capture, &cuda::DescribeCapture::dependencies))
    return error;
  if (const CUresult error = set_result(status, capture.status)) return error;
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;
  set_optional_result(id, capture.id);
  set_optional_result(graph, capture.graph);
  set_optional_result(count, list.size());
  if (nodes == nullptr) return CUDA_SUCCESS;
  const std::scoped_lock lock(dependency_store().mutex);
  CaptureDependencies& stored = dependency_store().by_graph_and_stream[capture.graph][capture.stream];
  if (stored.nodes != list) stored = {list, std::vector<std::uint64_t>(list.size())};
  *nodes = stored.nodes.data();
  set_optional_result(edges, stored.edges.data());
  return CUDA_SUCCESS;
}

// A graph and the program can each hold references to a user object. A sign is 1 to give that holder more
// references, -1 to release some, or 0 to change nothing.
struct ReferenceChange {
  int graph_sign = 0;
  int program_sign = 0;
};
CUresult change_references(CUuserObject object, CUgraph graph, unsigned count, ReferenceChange change) {
  if (count == 0 || count > INT32_MAX) return CUDA_ERROR_INVALID_VALUE;
  return send_request(
      cuda::ChangeReferenceCounts{.object = to_integer(object),
                                  .graph = to_integer(graph),
                                  .graph_delta = change.graph_sign * std::int64_t{count},
                                  .program_delta = change.program_sign * std::int64_t{count}});
}

}  // namespace

std::uint32_t& capture_mode() { return thread_capture_mode; }

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  return set_result(mode, std::exchange(capture_mode(), *mode));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return send_request(cuda::BeginCapture{stream_handle(stream), mode});
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  // The arrays in dependency_store() are dropped below by the graph's handle. A failed capture returns no
  // graph, so the handle is fetched first.
  cuda::DescribeCapture capture{stream_handle(stream)};
  send_request(capture);
  set_optional_result(graph, Handle{0});
  const CUresult status =
      send_for_result(graph, cuda::EndCapture{stream_handle(stream)}, &cuda::EndCapture::graph);
  const std::scoped_lock lock(dependency_store().mutex);
  dependency_store().by_graph_and_stream.erase(capture.graph);
  return status;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return send_for_result(status, cuda::DescribeCapture{stream_handle(stream)},
                         &cuda::DescribeCapture::status);
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  return describe_capture(stream, status, id, /*graph=*/nullptr, /*nodes=*/nullptr, /*edges=*/nullptr,
                          /*count=*/nullptr);
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, std::size_t* count) {
  return describe_capture(stream, status, id, graph, nodes, /*edges=*/nullptr, count);
}
CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, std::size_t count,
                                           unsigned flags) {
  if (flags > CU_STREAM_SET_CAPTURE_DEPENDENCIES) return CUDA_ERROR_INVALID_VALUE;
  return send_request(cuda::UpdateCaptureDependencies{
      .stream = stream_handle(stream), .dependencies = {to_integer(nodes), count}, .should_replace = flags});
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(graph, cuda::CreateGraph{}, &cuda::CreateGraph::graph);
}
CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  if (original == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return send_for_result(clone, cuda::CreateGraph{to_integer(original)}, &cuda::CreateGraph::graph);
}
CUresult cuGraphDestroy(CUgraph graph) { return send_request(cuda::DestroyGraph{to_integer(graph)}); }

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             std::size_t count) {
  return send_add_node(node, cuda::AddEmptyNode{new_node_target(graph, dependencies, count)});
}
CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  std::size_t count, CUgraph child) {
  return send_add_node(node,
                       cuda::AddChildGraph{new_node_target(graph, dependencies, count), to_integer(child)});
}
CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                   std::size_t count, CUevent event) {
  return send_add_node(node,
                       cuda::RecordEvent{new_node_target(graph, dependencies, count), to_integer(event)});
}
CUresult cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, CUevent event) {
  return send_add_node(node,
                       cuda::WaitForEvent{new_node_target(graph, dependencies, count), to_integer(event)});
}
CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            std::size_t count, const CUDA_HOST_NODE_PARAMS* params) {
  if (params == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = start_host_function_thread()) return status;
  return send_add_node(
      node, cuda::LaunchHostFunction{new_node_target(graph, dependencies, count),
                                     {cast_to<std::uint64_t>(params->fn), to_integer(params->userData)}});
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                std::size_t count) {
  if (count > 0 && (from == nullptr || to == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  for (std::size_t i = 0; i < count; ++i) {
    if (const CUresult status =
            send_request(cuda::AddDependency{to_integer(graph), to_integer(from[i]), to_integer(to[i])}))
      return status;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return get_node_list(nodes, count, cuda::ListNodes{.graph = to_integer(graph)}, &cuda::ListNodes::nodes);
}
CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return get_node_list(nodes, count, cuda::ListNodes{.graph = to_integer(graph), .only_roots = 1},
                       &cuda::ListNodes::nodes);
}
CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, std::size_t* count) {
  return get_node_list(nodes, count, cuda::DescribeNode{to_integer(node)}, &cuda::DescribeNode::dependencies);
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return send_for_result(type, cuda::DescribeNode{to_integer(node)}, &cuda::DescribeNode::type);
}

#if CUDA_VERSION >= 12030
// These versions take edge data, which can let a kernel start before its predecessor has finished. Verbatim
// treats every edge as an ordinary one, which gives one of the orders that the other kinds allow.
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, const CUgraphEdgeData** edges,
                                   std::size_t* count) {
  static_assert(sizeof(CUgraphEdgeData) == sizeof(std::uint64_t));
  return describe_capture(stream, status, id, graph, nodes, reinterpret_cast<const void**>(edges), count);
}
CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* nodes,
                                              const CUgraphEdgeData* /*edges*/, std::size_t count,
                                              unsigned flags) {
  return cuStreamUpdateCaptureDependencies(stream, nodes, count, flags);
}
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* /*edges*/, std::size_t count) {
  return cuGraphAddDependencies(graph, from, to, count);
}
CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* edges,
                                       std::size_t* count) {
  if (edges != nullptr && count != nullptr) std::fill_n(edges, *count, CUgraphEdgeData{});
  return cuGraphNodeGetDependencies(node, nodes, count);
}
#endif

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0)
    return report_unimplemented("A graph that kernels launch");
  return send_for_result(executable, cuda::InstantiateGraph{to_integer(graph)},
                         &cuda::InstantiateGraph::executable);
}
CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  if (parameters == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out =
      status == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  return status;
}
CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo* result_info) {
  cuda::UpdateExecutable update{
      .executable = to_integer(executable), .graph = to_integer(graph), .result = CU_GRAPH_EXEC_UPDATE_ERROR};
  const CUresult status = send_request(update);
  set_optional_result(result_info,
                      CUgraphExecUpdateResultInfo{static_cast<CUgraphExecUpdateResult>(update.result),
                                                  cast_to<CUgraphNode>(update.error_node)});
  return status;
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return send_request(cuda::DestroyExecutable{to_integer(executable)});
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return send_request(cuda::LaunchGraph{stream_target(stream), to_integer(executable)});
}
CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return send_request(cuda::LaunchGraph{
      .target = stream_target(stream), .executable = to_integer(executable), .is_upload = 1});
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult status = start_host_function_thread()) return status;
  const cuda::HostFunction destructor{.function = cast_to<std::uint64_t>(destroy),
                                      .user_data = to_integer(data)};
  return send_for_result(object, cuda::CreateUserObject{destructor, references},
                         &cuda::CreateUserObject::object);
}
CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  return change_references(object, /*graph=*/nullptr, count, {.program_sign = 1});
}
CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return change_references(object, /*graph=*/nullptr, count, {.program_sign = -1});
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  const bool moves_references = flags == CU_GRAPH_USER_OBJECT_MOVE;
  return change_references(object, graph, count,
                           {.graph_sign = 1, .program_sign = moves_references ? -1 : 0});
}
CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  return change_references(object, graph, count, {.graph_sign = -1});
}
}
