// Stream capture, graphs and user objects.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload::runtime;

extern "C" {

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return forward_alone(cuThreadExchangeStreamCaptureMode, mode);
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return forward(cuStreamBeginCapture_v2, stream, mode);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return forward(cuStreamEndCapture, stream, graph);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return forward(cuStreamIsCapturing, stream, status);
}

// CUDA 13 gave the plain names to the versions that take the data of edges.
#if CUDART_VERSION >= 13000
#define VERBATIM_WITH_EDGES(name, version) name
#else
#define VERBATIM_WITH_EDGES(name, version) name##version
cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** nodes, std::size_t* count) {
  return forward(cuStreamGetCaptureInfo_v2, stream, status, id, graph, nodes, count);
}
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                std::size_t count, unsigned flags) {
  return forward(cuStreamUpdateCaptureDependencies, stream, nodes, count, flags);
}
cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, std::size_t count) {
  return forward(cuGraphAddDependencies, graph, from, to, count);
}
cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes, std::size_t* count) {
  return forward(cuGraphNodeGetDependencies, node, nodes, count);
}
#endif

#if CUDART_VERSION >= 12030
cudaError_t VERBATIM_WITH_EDGES(cudaStreamGetCaptureInfo,
                                _v3)(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     std::size_t* count) {
  return forward(cuStreamGetCaptureInfo_v3, stream, status, id, graph, nodes, edges, count);
}
cudaError_t VERBATIM_WITH_EDGES(cudaStreamUpdateCaptureDependencies,
                                _v2)(cudaStream_t stream, cudaGraphNode_t* nodes,
                                     const cudaGraphEdgeData* edges, std::size_t count, unsigned flags) {
  return forward(cuStreamUpdateCaptureDependencies_v2, stream, nodes, edges, count, flags);
}
cudaError_t VERBATIM_WITH_EDGES(cudaGraphAddDependencies, _v2)(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                               const cudaGraphNode_t* to,
                                                               const cudaGraphEdgeData* edges,
                                                               std::size_t count) {
  return forward(cuGraphAddDependencies_v2, graph, from, to, edges, count);
}
cudaError_t VERBATIM_WITH_EDGES(cudaGraphNodeGetDependencies,
                                _v2)(cudaGraphNode_t node, cudaGraphNode_t* nodes, cudaGraphEdgeData* edges,
                                     std::size_t* count) {
  return forward(cuGraphNodeGetDependencies_v2, node, nodes, edges, count);
}
#endif

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return forward(cuGraphCreate, graph, flags);
}
cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t original) {
  return forward(cuGraphClone, clone, original);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return forward(cuGraphDestroy, graph); }

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* dependencies, std::size_t count) {
  return forward(cuGraphAddEmptyNode, node, graph, dependencies, count);
}
cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* dependencies, std::size_t count,
                                       cudaGraph_t child) {
  return forward(cuGraphAddChildGraphNode, node, graph, dependencies, count, child);
}
cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                        const cudaGraphNode_t* dependencies, std::size_t count,
                                        cudaEvent_t event) {
  return forward(cuGraphAddEventRecordNode, node, graph, dependencies, count, event);
}
cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                      const cudaGraphNode_t* dependencies, std::size_t count,
                                      cudaEvent_t event) {
  return forward(cuGraphAddEventWaitNode, node, graph, dependencies, count, event);
}
cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, std::size_t count,
                                 const cudaHostNodeParams* call) {
  return forward(cuGraphAddHostNode, node, graph, dependencies, count, call);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return forward(cuGraphGetNodes, graph, nodes, count);
}
cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return forward(cuGraphGetRootNodes, graph, nodes, count);
}
cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return forward(cuGraphNodeGetType, node, type);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return forward(cuGraphInstantiateWithFlags, executable, graph, flags);
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}
cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  return forward(cuGraphInstantiateWithParams, executable, graph, parameters);
}
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* about) {
  return forward(cuGraphExecUpdate_v2, executable, graph, about);
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return forward(cuGraphExecDestroy, executable);
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return forward(cuGraphLaunch, executable, stream);
}
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return forward(cuGraphUpload, executable, stream);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy,
                                 unsigned references, unsigned flags) {
  return forward_alone(cuUserObjectCreate, object, data, destroy, references, flags);
}
cudaError_t cudaUserObjectRetain(cudaUserObject_t object, unsigned count) {
  return forward_alone(cuUserObjectRetain, object, count);
}
cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return forward_alone(cuUserObjectRelease, object, count);
}
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return forward_alone(cuGraphRetainUserObject, graph, object, count, flags);
}
cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count) {
  return forward_alone(cuGraphReleaseUserObject, graph, object, count);
}
}
