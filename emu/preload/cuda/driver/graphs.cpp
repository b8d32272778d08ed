// Stream capture, graphs and user objects. The nodes of kernels and copies are with their streams' forms.
#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "emu/preload/cuda/driver/driver.hpp"

namespace verbatim::preload::driver {
namespace {

thread_local std::uint32_t thread_capture_mode = cuda::kGlobalCapture;

// Sends the request until its list has had room for all.
template <class Request>
CUresult fetch_list(std::vector<CUgraphNode>& nodes, Request& message, cuda::Span Request::*list) {
  for (nodes.resize(8);;) {
    message.*list = {word(nodes.data()), nodes.size()};
    if (const CUresult status = send(message)) return status;
    const bool whole = (message.*list).size <= nodes.size();
    nodes.resize((message.*list).size);
    if (whole) return CUDA_SUCCESS;
  }
}

// With no room it only counts. Room that is left over is set to null.
CUresult give_list(CUgraphNode* room, std::size_t* count, const std::vector<CUgraphNode>& nodes) {
  if (count == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (std::size_t at = 0; room != nullptr && at < *count; ++at)
    room[at] = at < nodes.size() ? nodes[at] : nullptr;
  *count = room != nullptr ? std::min(*count, nodes.size()) : nodes.size();
  return CUDA_SUCCESS;
}

template <class Request>
CUresult list_into(CUgraphNode* room, std::size_t* count, Request message, cuda::Span Request::*list) {
  std::vector<CUgraphNode> nodes;
  const CUresult status = fetch_list(nodes, message, list);
  return status != CUDA_SUCCESS ? status : give_list(room, count, nodes);
}

// The program may read a stream's dependencies until its next call on that stream.
struct Dependencies {
  std::vector<CUgraphNode> nodes;
  std::vector<std::uint64_t> edges;  // each a CUgraphEdgeData, of the ordinary kind
};
struct CapturingStreams {
  std::mutex mutex;
  std::map<Handle, std::map<Handle, Dependencies>> by_graph;
};
CapturingStreams& capturing_streams() {
  static auto* const streams = new CapturingStreams;
  return *streams;
}

CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                          const CUgraphNode** nodes, const void** edges, std::size_t* count) {
  cuda::DescribeCapture capture{handle_of(stream)};
  std::vector<CUgraphNode> list;
  if (const CUresult error = fetch_list(list, capture, &cuda::DescribeCapture::dependencies)) return error;
  if (const CUresult error = give(status, capture.status);
      error != CUDA_SUCCESS || *status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return error;
  offer(id, capture.id);
  offer(graph, capture.graph);
  offer(count, list.size());
  if (nodes == nullptr) return CUDA_SUCCESS;
  const std::scoped_lock lock(capturing_streams().mutex);
  Dependencies& kept = capturing_streams().by_graph[capture.graph][capture.stream];
  if (kept.nodes != list) kept = {list, std::vector<std::uint64_t>(list.size())};
  *nodes = kept.nodes.data();
  offer(edges, kept.edges.data());
  return CUDA_SUCCESS;
}

CUresult count_references(const cuda::CountReferences& message, unsigned count) {
  return count == 0 || count > INT32_MAX ? CUDA_ERROR_INVALID_VALUE : send(cuda::CountReferences(message));
}

}  // namespace

std::uint32_t& capture_mode() { return thread_capture_mode; }

}  // namespace verbatim::preload::driver

using namespace verbatim::preload;
using namespace verbatim::preload::driver;

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  return give(mode, std::exchange(capture_mode(), *mode));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return send(cuda::BeginCapture{handle_of(stream), mode});
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  cuda::DescribeCapture capture{handle_of(stream)};
  send(capture);
  offer(graph, Handle{0});
  const CUresult status = fetch(graph, cuda::EndCapture{handle_of(stream)}, &cuda::EndCapture::graph);
  const std::scoped_lock lock(capturing_streams().mutex);
  capturing_streams().by_graph.erase(capture.graph);
  return status;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return fetch(status, cuda::DescribeCapture{handle_of(stream)}, &cuda::DescribeCapture::status);
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  return describe_capture(stream, status, id, nullptr, nullptr, nullptr, nullptr);
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, std::size_t* count) {
  return describe_capture(stream, status, id, graph, nodes, nullptr, count);
}
CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, std::size_t count,
                                           unsigned flags) {
  if (flags > CU_STREAM_SET_CAPTURE_DEPENDENCIES) return CUDA_ERROR_INVALID_VALUE;
  return send(cuda::UpdateCaptureDependencies{handle_of(stream), {word(nodes), count}, flags});
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return flags != 0 ? CUDA_ERROR_INVALID_VALUE : fetch(graph, cuda::CreateGraph{}, &cuda::CreateGraph::graph);
}
CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  return original == nullptr ? CUDA_ERROR_INVALID_VALUE
                             : fetch(clone, cuda::CreateGraph{word(original)}, &cuda::CreateGraph::graph);
}
CUresult cuGraphDestroy(CUgraph graph) { return send(cuda::DestroyGraph{word(graph)}); }

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             std::size_t count) {
  return add_node(node, cuda::AddEmptyNode{into(graph, dependencies, count)});
}
CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  std::size_t count, CUgraph child) {
  return add_node(node, cuda::AddChildGraph{into(graph, dependencies, count), word(child)});
}
CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                   std::size_t count, CUevent event) {
  return add_node(node, cuda::RecordEvent{into(graph, dependencies, count), word(event)});
}
CUresult cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, CUevent event) {
  return add_node(node, cuda::WaitForEvent{into(graph, dependencies, count), word(event)});
}
CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            std::size_t count, const CUDA_HOST_NODE_PARAMS* call) {
  if (const CUresult status = call != nullptr ? start_host_function_thread() : CUDA_ERROR_INVALID_VALUE)
    return status;
  return add_node(node, cuda::CallHost{into(graph, dependencies, count),
                                       {as<std::uint64_t>(call->fn), word(call->userData)}});
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                std::size_t count) {
  CUresult status =
      count == 0 || (from != nullptr && to != nullptr) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  for (std::size_t at = 0; at < count && status == CUDA_SUCCESS; ++at)
    status = send(cuda::AddDependency{word(graph), word(from[at]), word(to[at])});
  return status;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return list_into(nodes, count, cuda::ListNodes{word(graph), 0}, &cuda::ListNodes::nodes);
}
CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return list_into(nodes, count, cuda::ListNodes{word(graph), 1}, &cuda::ListNodes::nodes);
}
CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, std::size_t* count) {
  return list_into(nodes, count, cuda::DescribeNode{word(node)}, &cuda::DescribeNode::dependencies);
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return fetch(type, cuda::DescribeNode{word(node)}, &cuda::DescribeNode::type);
}

#if CUDA_VERSION >= 12030
// These versions know kinds of edge that let a kernel start early. Here every edge is of the ordinary kind,
// which gives one of the orders that the others allow.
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
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) return refuse("A graph that kernels launch");
  return fetch(executable, cuda::Instantiate{word(graph)}, &cuda::Instantiate::executable);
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
CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* about) {
  cuda::UpdateExecutable update{word(executable), word(graph), CU_GRAPH_EXEC_UPDATE_ERROR};
  const CUresult status = send(update);
  offer(about, CUgraphExecUpdateResultInfo{static_cast<CUgraphExecUpdateResult>(update.result),
                                           as<CUgraphNode>(update.node)});
  return status;
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return send(cuda::DestroyExecutable{word(executable)});
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return send(cuda::LaunchGraph{into(stream), word(executable), 0});
}
CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return send(cuda::LaunchGraph{into(stream), word(executable), 1});
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  if (const CUresult status = flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC ? start_host_function_thread()
                                                                         : CUDA_ERROR_INVALID_VALUE)
    return status;
  return fetch(object, cuda::CreateUserObject{{as<std::uint64_t>(destroy), word(data)}, references},
               &cuda::CreateUserObject::object);
}
CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  return count_references({word(object), 0, 0, count}, count);
}
CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return count_references({word(object), 0, 0, -std::int64_t{count}}, count);
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  return count_references(
      {word(object), word(graph), count, flags == CU_GRAPH_USER_OBJECT_MOVE ? -std::int64_t{count} : 0},
      count);
}
CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  return count_references({word(object), word(graph), -std::int64_t{count}, 0}, count);
}
}
