// Stream capture, by the rules in the CUDA programming guide's "Creating a Graph Using Stream Capture".
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct BeginCapture {
  Handle stream;
  std::uint32_t mode;  // A CUstreamCaptureMode.
};
struct EndCapture {
  Handle stream;
  Handle graph;  // out
};
// All fields but the first are results.
struct DescribeCapture {
  Handle stream;
  std::uint32_t status;  // A CUstreamCaptureStatus.
  std::uint64_t id;
  Handle graph;
  Span dependencies;
};
struct UpdateCaptureDependencies {
  Handle stream;
  Span dependencies;
  Flag should_replace;  // Otherwise the nodes are added to the stream's dependencies.
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

void add_capture_dependencies(Stream& stream, const std::vector<Handle>& nodes) {
  for (const Handle node : nodes) {
    if (std::ranges::count(stream.capture_dependencies, node) == 0)
      stream.capture_dependencies.push_back(node);
  }
}

// Returns the capture of a stream that the legacy stream would have to wait for, or null if there is none.
Capture* find_capture_blocking(Session& session, const Stream& legacy_stream) {
  for (const auto& capture : session.active_captures) {
    for (const Handle handle : capture->streams) {
      const auto found = session.streams.find(handle);
      if (found == session.streams.end()) continue;
      const Stream& stream = found->second;
      if (stream.is_blocking && stream.context == legacy_stream.context) return capture.get();
    }
  }
  return nullptr;
}

// Whether the origin stream, in which the capture began, depends on everything that the other streams have
// captured.
bool is_joined(Session& session, const Capture& capture) {
  const Graph& graph = find_or_fail(session.graphs, capture.graph);
  std::vector<bool> is_ancestor(graph.nodes.size());
  std::vector<std::size_t> to_visit;
  for (const Handle node : session.streams.at(capture.origin_stream).capture_dependencies)
    to_visit.push_back(node_index(session, capture.graph, node));
  while (!to_visit.empty()) {
    const std::size_t index = to_visit.back();
    to_visit.pop_back();
    if (is_ancestor[index]) continue;
    is_ancestor[index] = true;
    const std::vector<std::size_t>& dependencies = graph.nodes[index].dependencies;
    to_visit.insert(to_visit.end(), dependencies.begin(), dependencies.end());
  }
  return std::ranges::all_of(
      capture.leaf_nodes, [&](Handle node) { return is_ancestor[node_index(session, capture.graph, node)]; });
}

void begin_capture(Call& call, requests::BeginCapture& request) {
  Session& session = call.session;
  Stream& stream = call.stream(request.stream);
  session.require_no_fault(stream.context);
  require(request.mode <= requests::kRelaxedCaptureMode);
  require(!stream.is_legacy, Status::kCaptureUnsupported);
  require(!stream.capture, Status::kIllegalState);
  const Handle graph = session.new_handle();
  session.graphs.try_emplace(graph);
  stream.capture = std::make_shared<Capture>(Capture{.graph = graph,
                                                     .origin_stream = stream.handle,
                                                     .thread = call.message.thread,
                                                     .mode = request.mode,
                                                     .streams = {stream.handle}});
  session.active_captures.push_back(stream.capture);
}

Status status_at_end(const Call& call, const Capture& capture) {
  if (capture.mode != requests::kRelaxedCaptureMode && capture.thread != call.message.thread)
    return Status::kCaptureWrongThread;
  if (capture.is_invalidated) return Status::kCaptureInvalidated;
  return is_joined(call.session, capture) ? Status::kSuccess : Status::kCaptureUnjoined;
}

// A capture that has failed ends too, but gives no graph.
void end_capture(Call& call, requests::EndCapture& request) {
  Session& session = call.session;
  const Stream& origin = call.stream(request.stream);
  const std::shared_ptr<Capture> capture = origin.capture;
  require(capture != nullptr, Status::kIllegalState);
  if (capture->origin_stream != origin.handle) fail_and_invalidate(*capture, Status::kCaptureUnmatched);
  const Status status = status_at_end(call, *capture);
  capture->has_ended = true;
  std::erase(session.active_captures, capture);
  for (const Handle handle : capture->streams) {
    if (const auto stream = session.streams.find(handle); stream != session.streams.end()) {
      stream->second.capture = nullptr;
      stream->second.capture_dependencies.clear();
    }
  }
  if (status != Status::kSuccess) {
    session.graphs.erase(capture->graph);
    throw CallError{status};
  }
  request.graph = capture->graph;
}

void describe_capture(Call& call, requests::DescribeCapture& request) {
  constexpr std::uint32_t kActive = 1;       // CU_STREAM_CAPTURE_STATUS_ACTIVE
  constexpr std::uint32_t kInvalidated = 2;  // CU_STREAM_CAPTURE_STATUS_INVALIDATED
  const Stream& stream = call.stream(request.stream);
  if (stream.is_legacy)
    require(find_capture_blocking(call.session, stream) == nullptr, Status::kCaptureImplicit);
  call.session.write_handles(request.dependencies, stream.capture_dependencies);
  if (!stream.capture) return;
  request.status = stream.capture->is_invalidated ? kInvalidated : kActive;
  request.graph = stream.capture->graph;
  request.id = request.graph;
}

void update_capture_dependencies(Call& call, requests::UpdateCaptureDependencies& request) {
  Stream& stream = call.stream(request.stream);
  require(stream.capture != nullptr, Status::kIllegalState);
  const std::vector<Handle> nodes = call.session.read_handles(request.dependencies);
  // node_index fails the call for a node of another graph.
  for (const Handle node : nodes) node_index(call.session, stream.capture->graph, node);
  // The origin stream must wait for every node in `leaf_nodes` before the capture ends. That rule does not
  // apply to the nodes that this call drops, nor to those that it adds, which may have come from cuGraphAdd*
  // calls.
  if (request.should_replace != 0) {
    for (const Handle node : stream.capture_dependencies) stream.capture->leaf_nodes.erase(node);
    stream.capture_dependencies.clear();
  }
  add_capture_dependencies(stream, nodes);
}

// Unsafe calls are those, such as cuMemAlloc, that act at once and would not be replayed with the graph. A
// capture forbids them in its own thread unless its mode is relaxed. It forbids them in another thread only
// if the capture and that thread are both in global mode.
bool forbids_unsafe_calls(const Capture& capture, const Message& message) {
  if (capture.thread == message.thread) return capture.mode != requests::kRelaxedCaptureMode;
  return capture.mode == requests::kGlobalCaptureMode && message.capture_mode == requests::kGlobalCaptureMode;
}

}  // namespace

void fail_and_invalidate(Capture& capture, Status status) {
  capture.is_invalidated = true;
  throw CallError{status};
}

void require_unsafe_calls_allowed(const Call& call) {
  if (call.message.capture_mode == requests::kRelaxedCaptureMode) return;
  for (const auto& capture : call.session.active_captures) {
    if (forbids_unsafe_calls(*capture, call.message))
      fail_and_invalidate(*capture, Status::kCaptureUnsupported);
  }
}

void require_no_capture_in(Session& session, const Context& context) {
  for (const auto& capture : session.active_captures) {
    if (session.streams.at(capture->origin_stream).context == context.handle)
      fail_and_invalidate(*capture, Status::kCaptureUnsupported);
  }
}

void require_legacy_stream_usable(Session& session, const Stream& legacy_stream) {
  if (Capture* capture = find_capture_blocking(session, legacy_stream))
    fail_and_invalidate(*capture, Status::kCaptureImplicit);
}

void capture_operation(Session& session, Stream& stream, Operation operation) {
  Capture& capture = *stream.capture;
  require(!capture.is_invalidated, Status::kCaptureInvalidated);
  const Handle node =
      add_node(session, capture.graph, {std::move(operation), stream.context}, stream.capture_dependencies);
  for (const Handle dependency : stream.capture_dependencies) capture.leaf_nodes.erase(dependency);
  capture.leaf_nodes.insert(node);
  stream.capture_dependencies = {node};
}

void capture_event_wait(Stream& stream, const Event& event) {
  if (!event.capture) {
    // Captured work must not depend on work outside the capture. An event that was never recorded is ignored.
    if (event.marker) fail_and_invalidate(*stream.capture, Status::kCaptureIsolation);
    return;
  }
  require(!event.capture->has_ended);
  require(!event.capture->is_invalidated, Status::kCaptureInvalidated);
  if (stream.is_legacy) fail_and_invalidate(*event.capture, Status::kCaptureImplicit);
  if (stream.capture && stream.capture != event.capture)
    fail_and_invalidate(*stream.capture, Status::kCaptureMerge);
  // A stream that waits for a captured event joins that event's capture.
  stream.capture = event.capture;
  stream.capture->streams.insert(stream.handle);
  add_capture_dependencies(stream, event.captured_nodes);
}

std::vector<Handler> capture_handlers() {
  return {
      make_handler(begin_capture),
      make_handler(end_capture),
      make_handler(describe_capture),
      make_handler(update_capture_dependencies),
  };
}

}  // namespace verbatim::cuda
