// CUDA streams, the order in which they run operations, and host functions.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreateStream {
  Handle context;
  Flag is_blocking;
  std::int32_t priority;
  Handle stream;  // out
};
struct DestroyStream {
  Handle stream;
};
// All fields but the first are results.
struct DescribeStream {
  Handle stream;
  Handle context;
  std::uint64_t id;
  std::int32_t priority;
  Flag is_blocking;
  Flag is_green;
};
struct SynchronizeStream {
  Handle stream;
  Flag is_query;  // The request fails with kNotReady instead of waiting.
};
struct LaunchHostFunction {
  Target target;
  HostFunction function;
};
// The libcuda replacement has a thread that calls host functions. With this request it says that the previous
// one has returned, and waits until the next one is ready to run.
struct GetNextHostFunction {
  HostFunction function;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Returns a marker (a point in the GPU's work, see objects.hpp) for the work that a stream's next operation
// must wait for. Besides its own work, the legacy stream waits for the blocking streams of its context, and
// they wait for the legacy stream.
gpu::Marker preceding_work(Session& session, Context& context, const Stream& stream) {
  if (stream.is_legacy) return gpu::join({stream.last_operation, context.blocking_stream_work.join_all()});
  const gpu::Marker legacy_work =
      stream.is_blocking ? session.streams.at(context.legacy_stream).last_operation : nullptr;
  return gpu::join({stream.last_operation, legacy_work});
}

gpu::Marker enqueue(Session& session, Stream& stream, const Operation& operation) {
  Context& context = session.context(stream.context);
  // A stream keeps its hardware work queue while it has work, and otherwise moves to the least busy one.
  const bool has_unfinished_work = !gpu::is_reached(stream.last_operation);
  if (!has_unfinished_work)
    stream.work_queue = context.state->gpu.task_scheduler().least_busy_work_queue(context.work_queues);
  const gpu::Marker after = gpu::join({preceding_work(session, context, stream), context.awaited_events});
  stream.last_operation = schedule(session, context, operation, after, stream.work_queue);
  context.state->pending_work.add(stream.last_operation);
  if (context.is_green) context.green_work.add(stream.last_operation);
  if (stream.is_blocking && !stream.is_legacy) context.blocking_stream_work.add(stream.last_operation);
  return stream.last_operation;
}

// After a kernel has faulted, only a callback of cuStreamAddCallback is still called, and it receives the
// error. Nothing is called once the context has been destroyed.
gpu::Marker schedule_host_function(Session& session, const Context& context, const gpu::Marker& after,
                                   HostFunction function) {
  gpu::Marker returned = std::make_shared<gpu::MarkerState>();
  gpu::when_reached(after,
                    [&session, function, returned, weak_state = std::weak_ptr(context.state)]() mutable {
                      const std::shared_ptr<ContextState> state = weak_state.lock();
                      function.status = state ? fault_status(*state) : Status::kContextDestroyed;
                      const bool accepts_error = state && function.is_stream_callback != 0;
                      if (function.status == Status::kSuccess || accepts_error) {
                        session.host_functions.push(function, returned);
                      } else {
                        returned->mark_reached(session.now());
                      }
                    });
  return returned;
}

void create_stream(Call& call, requests::CreateStream& request) {
  Stream& stream = add_stream(call.session, call.context(request.context).handle, request.is_blocking != 0);
  stream.priority = std::clamp(request.priority, requests::kHighestPriority, requests::kLowestPriority);
  request.stream = stream.handle;
}

// The work that is already in the stream still runs.
void destroy_stream(Call& call, requests::DestroyStream& request) {
  Session& session = call.session;
  const Stream& stream = find_or_fail(session.streams, request.stream);
  require(!stream.is_legacy, Status::kInvalidHandle);
  if (stream.capture && stream.capture->origin_stream == stream.handle) {
    stream.capture->is_invalidated = true;
    std::erase(session.active_captures, stream.capture);
  }
  session.streams.erase(request.stream);
}

void describe_stream(Call& call, requests::DescribeStream& request) {
  const Stream& stream = call.stream(request.stream);
  request.is_green = to_flag(call.session.context(stream.context).is_green);
  request.context = stream.context;
  request.id = stream.handle;
  request.priority = stream.priority;
  request.is_blocking = to_flag(stream.is_blocking);
}

void synchronize_stream(Call& call, requests::SynchronizeStream& request) {
  Session& session = call.session;
  const Stream& stream = call.stream(request.stream);
  Context& context = session.context(stream.context);
  if (stream.capture) fail_and_invalidate(*stream.capture, Status::kCaptureUnsupported);
  if (stream.is_legacy) require_legacy_stream_usable(session, stream);
  if (request.is_query == 0) return call.synchronize(context, preceding_work(session, context, stream));
  call.answer_query(gpu::is_reached(stream.last_operation) &&
                    gpu::is_reached(preceding_work(session, context, stream)));
}

void launch_host_function(Call& call, requests::LaunchHostFunction& request) {
  require(request.function.function != 0);
  if (request.function.is_stream_callback != 0) {
    // Unlike cuLaunchHostFunc, cuStreamAddCallback cannot be captured.
    const Stream& stream = call.stream(request.target.stream);
    if (stream.capture) fail_and_invalidate(*stream.capture, Status::kCaptureUnsupported);
  }
  submit(call, request.target, request.function);
}

void get_next_host_function(Call& call, requests::GetNextHostFunction& request) {
  HostFunctionQueue& queue = call.session.host_functions;
  // No host function may ever come, so this wait must not be reported as a hang.
  call.outcome.is_idle = true;
  call.wait(queue.mark_running_function_returned(), [&] { request.function = queue.start_next(); });
}

}  // namespace

Stream& add_stream(Session& session, Handle context, bool is_blocking) {
  const Handle handle = session.new_handle();
  return session.streams.emplace(handle, Stream{handle, context, is_blocking}).first->second;
}

Stream& Call::stream(Handle handle) const {
  if (handle == requests::kLegacyStream) return session.streams.at(context().legacy_stream);
  if (handle != requests::kPerThreadStream) return find_or_fail(session.streams, handle);
  // A thread's default stream is created on first use.
  Handle& thread_stream = context().per_thread_streams[message.thread];
  if (!session.streams.contains(thread_stream))
    thread_stream = add_stream(session, context().handle, /*is_blocking=*/true).handle;
  return session.streams.at(thread_stream);
}

Context& target_context(const Call& call, const Target& target) {
  return target.is_stream() ? call.session.context(call.stream(target.stream).context) : call.context();
}

gpu::Marker submit(Call& call, Target& target, Operation operation) {
  Session& session = call.session;
  if (!target.is_stream()) {
    Node node{std::move(operation), call.context().handle};
    if (target.is_new_node()) {
      target.node =
          add_node(session, target.graph, std::move(node), session.read_handles(target.dependencies));
    } else {
      replace_node(session, target, std::move(node));
    }
    return nullptr;
  }
  Stream& stream = call.stream(target.stream);
  if (stream.is_legacy) require_legacy_stream_usable(session, stream);
  if (!stream.capture) return enqueue(session, stream, operation);
  capture_operation(session, stream, std::move(operation));
  return nullptr;
}

gpu::Marker schedule(Session& session, Context& context, const Operation& operation, const gpu::Marker& after,
                     std::optional<std::size_t> work_queue) {
  gpu::Context& gpu = context.state->gpu;
  if (const auto* work = std::get_if<gpu::Operation>(&operation)) return gpu.submit(*work, after, work_queue);

  // Events, host functions and child graphs are not GPU operations. Each holds its place in the hardware work
  // queue with an empty one, and takes effect when that has completed.
  const auto* const wait = std::get_if<EventWait>(&operation);
  const gpu::Marker awaited_event = wait != nullptr ? wait->event->marker : nullptr;
  gpu::Marker ready = gpu.submit(gpu::NoOperation{}, gpu::join({after, awaited_event}), work_queue);
  if (const auto* record = std::get_if<EventRecord>(&operation)) {
    record->event->marker = ready;
    record->event->capture = nullptr;
  }
  if (const auto* function = std::get_if<HostFunction>(&operation))
    return schedule_host_function(session, context, ready, *function);
  if (const auto* child = std::get_if<ChildGraph>(&operation))
    return schedule_graph(session, *child->graph, ready);
  return ready;
}

std::vector<Handler> stream_handlers() {
  return {
      make_handler(create_stream),        make_handler(destroy_stream),
      make_handler(describe_stream),      make_handler(synchronize_stream),
      make_handler(launch_host_function), make_handler(get_next_host_function),
  };
}

}  // namespace verbatim::cuda
