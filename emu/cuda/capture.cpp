// Stream capture, by the rules of the CUDA programming guide's "Creating a Graph Using Stream Capture".
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

void add_dependencies(Stream& stream, const std::vector<Handle>& nodes) {
  for (const Handle node : nodes) {
    if (std::ranges::count(stream.dependencies, node) == 0) stream.dependencies.push_back(node);
  }
}

// Null unless a stream that the legacy one would wait for is being captured.
Capture* capture_behind(Session& session, const Stream& legacy) {
  for (const auto& capture : session.captures) {
    for (const Handle member : capture->streams) {
      const auto stream = session.streams.find(member);
      if (stream != session.streams.end() && stream->second.blocking &&
          stream->second.context == legacy.context)
        return capture.get();
    }
  }
  return nullptr;
}

// Whether the stream in which a capture began comes after all that the others have captured.
bool is_joined(Session& session, const Capture& capture) {
  const Graph& graph = look_up(session.graphs, capture.graph);
  std::vector<bool> before(graph.nodes.size());
  std::vector<std::size_t> work;
  for (const Handle node : session.streams.at(capture.origin).dependencies)
    work.push_back(index_of_node(session, capture.graph, node));
  while (!work.empty()) {
    const std::size_t node = work.back();
    work.pop_back();
    if (!before[node])
      work.insert(work.end(), graph.nodes[node].dependencies.begin(), graph.nodes[node].dependencies.end());
    before[node] = true;
  }
  return std::ranges::all_of(
      capture.ends, [&](Handle node) { return before[index_of_node(session, capture.graph, node)]; });
}

void serve(Caller& caller, request::BeginCapture& call) {
  Session& session = caller.session;
  Stream& stream = caller.stream(call.stream);
  session.require_no_fault(stream.context);
  require(call.mode <= request::kRelaxedCapture);
  require(!stream.legacy, request::kCaptureUnsupported);
  require(!stream.capture, request::kIllegalState);
  const Handle graph = session.new_handle();
  session.graphs[graph];
  stream.capture =
      std::make_shared<Capture>(Capture{graph, stream.id, caller.message.thread, call.mode, {stream.id}});
  session.captures.push_back(stream.capture);
}

void serve(Caller& caller, request::EndCapture& call) {
  Session& session = caller.session;
  const Stream& origin = caller.stream(call.stream);
  const std::shared_ptr<Capture> capture = origin.capture;
  require(capture != nullptr, request::kIllegalState);
  if (capture->origin != origin.id) refuse_in(*capture, request::kCaptureUnmatched);
  request::Status status = request::kSuccess;
  if (capture->mode != request::kRelaxedCapture && capture->thread != caller.message.thread) {
    status = request::kCaptureWrongThread;
  } else if (capture->invalidated) {
    status = request::kCaptureInvalidated;
  } else if (!is_joined(session, *capture)) {
    status = request::kCaptureUnjoined;
  }
  capture->ended = true;
  std::erase(session.captures, capture);
  for (const Handle member : capture->streams) {
    if (const auto stream = session.streams.find(member); stream != session.streams.end()) {
      stream->second.capture = nullptr;
      stream->second.dependencies.clear();
    }
  }
  if (status != request::kSuccess) session.graphs.erase(capture->graph);
  require(status == request::kSuccess, status);
  call.graph = capture->graph;
}

void serve(Caller& caller, request::DescribeCapture& call) {
  const Stream& stream = caller.stream(call.stream);
  require(!stream.legacy || capture_behind(caller.session, stream) == nullptr, request::kCaptureImplicit);
  caller.session.write_list(call.dependencies, stream.dependencies);
  if (!stream.capture) return;
  call.status = stream.capture->invalidated ? 2 : 1;
  call.id = call.graph = stream.capture->graph;
}

void serve(Caller& caller, request::UpdateCaptureDependencies& call) {
  Stream& stream = caller.stream(call.stream);
  require(stream.capture != nullptr, request::kIllegalState);
  const std::vector<Handle> nodes = caller.session.read_list(call.dependencies);
  for (const Handle node : nodes) index_of_node(caller.session, stream.capture->graph, node);
  // Nodes that are taken out this way need not be joined, and neither need those that were not captured.
  if (call.replaces != 0) {
    for (const Handle node : std::exchange(stream.dependencies, {})) stream.capture->ends.erase(node);
  }
  add_dependencies(stream, nodes);
}

}  // namespace

void refuse_in(Capture& capture, request::Status status) {
  capture.invalidated = true;
  throw Refusal{status};
}

void require_safe_during_capture(const Caller& caller) {
  if (caller.message.capture_mode == request::kRelaxedCapture) return;
  for (const auto& capture : caller.session.captures) {
    const bool forbids = capture->thread == caller.message.thread
                             ? capture->mode != request::kRelaxedCapture
                             : capture->mode == request::kGlobalCapture &&
                                   caller.message.capture_mode == request::kGlobalCapture;
    if (forbids) refuse_in(*capture, request::kCaptureUnsupported);
  }
}

void require_no_capture_in(Session& session, const Context& context) {
  for (const auto& capture : session.captures) {
    if (session.streams.at(capture->origin).context == context.handle)
      refuse_in(*capture, request::kCaptureUnsupported);
  }
}

void require_legacy_stream_usable(Session& session, const Stream& legacy) {
  if (Capture* capture = capture_behind(session, legacy)) refuse_in(*capture, request::kCaptureImplicit);
}

void capture_operation(Session& session, Stream& stream, Operation operation) {
  require(!stream.capture->invalidated, request::kCaptureInvalidated);
  const Handle node =
      add_node(session, stream.capture->graph, {std::move(operation), stream.context}, stream.dependencies);
  for (const Handle earlier : std::exchange(stream.dependencies, {node})) stream.capture->ends.erase(earlier);
  stream.capture->ends.insert(node);
}

// A stream that waits for a captured event becomes part of that capture.
void capture_wait(Stream& stream, const Event& event) {
  if (!event.capture) {
    if (event.marker) refuse_in(*stream.capture, request::kCaptureIsolation);
    return;
  }
  require(!event.capture->ended);
  require(!event.capture->invalidated, request::kCaptureInvalidated);
  if (stream.legacy) refuse_in(*event.capture, request::kCaptureImplicit);
  if (stream.capture && stream.capture != event.capture) refuse_in(*stream.capture, request::kCaptureMerge);
  stream.capture = event.capture;
  stream.capture->streams.insert(stream.id);
  add_dependencies(stream, event.nodes);
}

std::vector<Handler> capture_handlers() {
  return {
      handler<request::BeginCapture>(serve),
      handler<request::EndCapture>(serve),
      handler<request::DescribeCapture>(serve),
      handler<request::UpdateCaptureDependencies>(serve),
  };
}

}  // namespace verbatim::cuda
