// Streams, the order that they give to operations, and host functions.
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// The legacy stream waits for the blocking streams of its context, and they wait for it.
gpu::Marker ahead_of(Session& session, Context& context, const Stream& stream) {
  if (stream.legacy) return gpu::join({stream.last, context.blocking_work.all()});
  return gpu::join({stream.last, stream.blocking ? session.streams.at(context.legacy_stream).last : nullptr});
}

gpu::Marker enqueue(Session& session, Stream& stream, const Operation& operation) {
  Context& context = session.context(stream.context);
  if (gpu::reached(stream.last))
    stream.work_queue = context.state->gpu.tasks().least_busy(context.work_queues);
  stream.last = start(session, context, operation,
                      gpu::join({ahead_of(session, context, stream), context.awaited}), stream.work_queue);
  context.state->work.add(stream.last);
  if (context.green) context.work.add(stream.last);
  if (stream.blocking && !stream.legacy) context.blocking_work.add(stream.last);
  return stream.last;
}

// After a fault only the older kind of function is called, and is told of it.
gpu::Marker call_when(Session& session, const Context& context, const gpu::Marker& due,
                      request::HostFunction call) {
  gpu::Marker returned = std::make_shared<gpu::WorkPoint>();
  gpu::when_reached(due, [&session, call, returned, weak = std::weak_ptr(context.state)]() mutable {
    const std::shared_ptr<ContextState> state = weak.lock();
    call.status = state ? status_of(*state) : request::kContextDestroyed;
    if (call.status != request::kSuccess && (call.takes_status == 0 || !state))
      return returned->reach(session.now());
    session.host_functions.add(call, returned);
  });
  return returned;
}

void serve(Caller& caller, request::CreateStream& call) {
  Stream& stream = add_stream(caller.session, caller.context(call.context).handle, call.blocking != 0);
  stream.priority = std::clamp(call.priority, request::kGreatestPriority, 0);
  call.stream = stream.id;
}

// Its work still completes.
void serve(Caller& caller, request::DestroyStream& call) {
  Session& session = caller.session;
  const Stream& stream = look_up(session.streams, call.stream);
  require(!stream.legacy, request::kInvalidHandle);
  if (stream.capture && stream.capture->origin == stream.id) {
    stream.capture->invalidated = true;
    std::erase(session.captures, stream.capture);
  }
  session.streams.erase(call.stream);
}

void serve(Caller& caller, request::DescribeStream& call) {
  const Stream& stream = caller.stream(call.stream);
  call = {call.stream,
          stream.context,
          stream.id,
          stream.priority,
          stream.blocking ? 1U : 0U,
          caller.session.context(stream.context).green ? 1U : 0U};
}

void serve(Caller& caller, request::AwaitStream& call) {
  Session& session = caller.session;
  const Stream& stream = caller.stream(call.stream);
  Context& context = session.context(stream.context);
  if (stream.capture) refuse_in(*stream.capture, request::kCaptureUnsupported);
  if (stream.legacy) require_legacy_stream_usable(session, stream);
  if (call.only_asks == 0) return caller.wait_in(context, ahead_of(session, context, stream));
  caller.poll(gpu::reached(stream.last) && gpu::reached(ahead_of(session, context, stream)));
}

void serve(Caller& caller, request::CallHost& call) {
  require(call.call.function != 0);
  if (const Stream* stream = call.call.takes_status != 0 ? &caller.stream(call.target.stream) : nullptr;
      stream != nullptr && stream->capture)
    refuse_in(*stream->capture, request::kCaptureUnsupported);
  submit(caller, call.target, call.call);
}

void serve(Caller& caller, request::NextHostFunction& call) {
  HostFunctions& functions = caller.session.host_functions;
  caller.outcome.idles = true;
  caller.wait(functions.finish(), [&] { call.call = functions.take(); });
}

}  // namespace

Stream& add_stream(Session& session, Handle context, bool blocking) {
  const Handle id = session.new_handle();
  return session.streams.emplace(id, Stream{id, context, blocking}).first->second;
}

Stream& Caller::stream(Handle handle) const {
  if (handle == request::kLegacyStream) return session.streams.at(context().legacy_stream);
  if (handle != request::kPerThreadStream) return look_up(session.streams, handle);
  Handle& own = context().thread_streams[message.thread];
  if (!session.streams.contains(own)) own = add_stream(session, context().handle, true).id;
  return session.streams.at(own);
}

Context& context_of(const Caller& caller, const request::Target& target) {
  return target.stream != 0 ? caller.session.context(caller.stream(target.stream).context) : caller.context();
}

gpu::Marker submit(Caller& caller, request::Target& target, Operation operation) {
  Session& session = caller.session;
  if (target.stream == 0) {
    Node node{std::move(operation), caller.context().handle};
    if (target.graph != 0) {
      target.node = add_node(session, target.graph, std::move(node), session.read_list(target.dependencies));
    } else {
      replace_node(session, target, std::move(node));
    }
    return nullptr;
  }
  Stream& stream = caller.stream(target.stream);
  if (stream.legacy) require_legacy_stream_usable(session, stream);
  if (!stream.capture) return enqueue(session, stream, operation);
  capture_operation(session, stream, std::move(operation));
  return nullptr;
}

gpu::Marker start(Session& session, Context& context, const Operation& operation, const gpu::Marker& after,
                  std::optional<std::size_t> work_queue) {
  gpu::Context& gpu = context.state->gpu;
  if (const auto* work = std::get_if<gpu::Operation>(&operation)) return gpu.submit(*work, after, work_queue);
  const auto* const wait = std::get_if<EventWait>(&operation);
  gpu::Marker point = gpu.submit(
      gpu::Nothing{}, gpu::join({after, wait != nullptr ? wait->event->marker : nullptr}), work_queue);
  if (const auto* record = std::get_if<EventRecord>(&operation)) {
    record->event->marker = point;
    record->event->capture = nullptr;
  }
  if (const auto* call = std::get_if<request::HostFunction>(&operation))
    return call_when(session, context, point, *call);
  if (const auto* child = std::get_if<ChildGraph>(&operation))
    return start_graph(session, *child->graph, point);
  return point;
}

std::vector<Handler> stream_handlers() {
  return {
      handler<request::CreateStream>(serve),   handler<request::DestroyStream>(serve),
      handler<request::DescribeStream>(serve), handler<request::AwaitStream>(serve),
      handler<request::CallHost>(serve),       handler<request::NextHostFunction>(serve),
  };
}

}  // namespace verbatim::cuda
