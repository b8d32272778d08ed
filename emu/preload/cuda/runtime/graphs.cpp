// The runtime API's stream capture, graphs and user objects. The functions for kernel nodes are in
// launches.cpp, and those for memcpy and memset nodes are in copies.cpp.
#include "emu/preload/cuda/runtime/runtime.hpp"

using namespace verbatim::preload::runtime;

extern "C" {

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return call_driver_without_context(cuThreadExchangeStreamCaptureMode, mode);
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call_driver(cuStreamBeginCapture_v2, stream, mode);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call_driver(cuStreamEndCapture, stream, graph);
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call_driver(cuStreamIsCapturing, stream, status);
}

// CUDA 12.3 added versions of four functions that take edge data, under names with a suffix. CUDA 13 gave
// those versions the plain names. The macro gives the name that they have in this toolkit.
#if CUDART_VERSION >= 13000
#define VERBATIM_WITH_EDGES(name, version) name
#else
#define VERBATIM_WITH_EDGES(name, version) name##version
cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** nodes, std::size_t* count) {
  return call_driver(cuStreamGetCaptureInfo_v2, stream, status, id, graph, nodes, count);
}
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                std::size_t count, unsigned flags) {
  return call_driver(cuStreamUpdateCaptureDependencies, stream, nodes, count, flags);
}
cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, std::size_t count) {
  return call_driver(cuGraphAddDependencies, graph, from, to, count);
}
cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes, std::size_t* count) {
  return call_driver(cuGraphNodeGetDependencies, node, nodes, count);
}
#endif

#if CUDART_VERSION >= 12030
cudaError_t VERBATIM_WITH_EDGES(cudaStreamGetCaptureInfo,
                                _v3)(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     std::size_t* count) {
  return call_driver(cuStreamGetCaptureInfo_v3, stream, status, id, graph, nodes, edges, count);
}
cudaError_t VERBATIM_WITH_EDGES(cudaStreamUpdateCaptureDependencies,
                                _v2)(cudaStream_t stream, cudaGraphNode_t* nodes,
                                     const cudaGraphEdgeData* edges, std::size_t count, unsigned flags) {
  return call_driver(cuStreamUpdateCaptureDependencies_v2, stream, nodes, edges, count, flags);
}
cudaError_t VERBATIM_WITH_EDGES(cudaGraphAddDependencies, _v2)(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                               const cudaGraphNode_t* to,
                                                               const cudaGraphEdgeData* edges,
                                                               std::size_t count) {
  return call_driver(cuGraphAddDependencies_v2, graph, from, to, edges, count);
}
cudaError_t VERBATIM_WITH_EDGES(cudaGraphNodeGetDependencies,
                                _v2)(cudaGraphNode_t node, cudaGraphNode_t* nodes, cudaGraphEdgeData* edges,
                                     std::size_t* count) {
  return call_driver(cuGraphNodeGetDependencies_v2, node, nodes, edges, count);
}
#endif

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return call_driver(cuGraphCreate, graph, flags);
}
cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t original) {
  return call_driver(cuGraphClone, clone, original);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return call_driver(cuGraphDestroy, graph); }

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* dependencies, std::size_t count) {
  return call_driver(cuGraphAddEmptyNode, node, graph, dependencies, count);
}
cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* dependencies, std::size_t count,
                                       cudaGraph_t child) {
  return call_driver(cuGraphAddChildGraphNode, node, graph, dependencies, count, child);
}
cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                        const cudaGraphNode_t* dependencies, std::size_t count,
                                        cudaEvent_t event) {
  return call_driver(cuGraphAddEventRecordNode, node, graph, dependencies, count, event);
}
cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                      const cudaGraphNode_t* dependencies, std::size_t count,
                                      cudaEvent_t event) {
  return call_driver(cuGraphAddEventWaitNode, node, graph, dependencies, count, event);
}
cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, std::size_t count,
                                 const cudaHostNodeParams* params) {
  return call_driver(cuGraphAddHostNode, node, graph, dependencies, count, params);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return call_driver(cuGraphGetNodes, graph, nodes, count);
}
cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return call_driver(cuGraphGetRootNodes, graph, nodes, count);
}
cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return call_driver(cuGraphNodeGetType, node, type);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return call_driver(cuGraphInstantiateWithFlags, executable, graph, flags);
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}
cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  return call_driver(cuGraphInstantiateWithParams, executable, graph, parameters);
}
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* result_info) {
  return call_driver(cuGraphExecUpdate_v2, executable, graph, result_info);
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call_driver(cuGraphExecDestroy, executable);
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call_driver(cuGraphLaunch, executable, stream);
}
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return call_driver(cuGraphUpload, executable, stream);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data, cudaHostFn_t destroy,
                                 unsigned references, unsigned flags) {
  return call_driver_without_context(cuUserObjectCreate, object, data, destroy, references, flags);
}
cudaError_t cudaUserObjectRetain(cudaUserObject_t object, unsigned count) {
  return call_driver_without_context(cuUserObjectRetain, object, count);
}
cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return call_driver_without_context(cuUserObjectRelease, object, count);
}
cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return call_driver_without_context(cuGraphRetainUserObject, graph, object, count, flags);
}
cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count) {
  return call_driver_without_context(cuGraphReleaseUserObject, graph, object, count);
}
}
