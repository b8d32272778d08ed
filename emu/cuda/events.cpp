// CUDA events: creating and recording them, waiting for them, and measuring the time between two.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreateEvent {
  Flag has_timing;
  Flag is_interprocess;
  Handle event;  // out
};
struct DestroyEvent {
  Handle event;
};
struct RecordEvent {
  Target target;
  Handle event;
  Flag is_external;  // During a capture, the operation becomes a node of its own.
};
// Makes a stream or a graph wait for an event.
struct WaitForEvent {
  Target target;
  Handle event;
  Flag is_external;
};
// Makes the host wait for an event.
struct SynchronizeEvent {
  Handle event;
  Flag is_query;  // The request fails with kNotReady instead of waiting.
};
struct GetElapsedTime {
  Handle start;
  Handle end;
  std::int64_t picoseconds;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// An event that was last recorded in a capture marks a place in a graph, and no work that is running, so the
// host cannot wait for it or time it.
const Event& find_uncaptured_event(Session& session, Handle handle) {
  const Event& event = *find_or_fail(session.events, handle);
  if (event.capture && !event.capture->has_ended) fail_and_invalidate(*event.capture, Status::kCapturedEvent);
  require(!event.capture);
  return event;
}

void create_event(Call& call, requests::CreateEvent& request) {
  const bool has_timing = request.has_timing != 0;
  const bool is_interprocess = request.is_interprocess != 0;
  require(!(has_timing && is_interprocess));
  const std::uint32_t gpu_id = call.context().state->gpu.gpu().id();
  request.event = call.session.new_handle();
  call.session.events[request.event] = std::make_shared<Event>(Event{gpu_id, has_timing, is_interprocess});
}

void destroy_event(Call& call, requests::DestroyEvent& request) {
  require(call.session.events.erase(request.event) > 0, Status::kInvalidHandle);
}

void record_event(Call& call, requests::RecordEvent& request) {
  const std::shared_ptr<Event>& event = find_or_fail(call.session.events, request.event);
  const bool is_external = request.is_external != 0;
  if (request.target.is_stream()) {
    require(event->gpu_id == target_context(call, request.target).state->gpu.gpu().id(),
            Status::kInvalidHandle);
    const Stream& stream = call.stream(request.target.stream);
    require(stream.capture || !is_external, Status::kIllegalState);
    if (stream.capture && !is_external) {
      // No node is added. The event only remembers the stream's position in the graph.
      require(!stream.capture->is_invalidated, Status::kCaptureInvalidated);
      event->capture = stream.capture;
      event->captured_nodes = stream.capture_dependencies;
      return;
    }
  }
  submit(call, request.target, EventRecord{event});
}

void wait_for_event(Call& call, requests::WaitForEvent& request) {
  const std::shared_ptr<Event>& event = find_or_fail(call.session.events, request.event);
  const bool is_external = request.is_external != 0;
  if (request.target.is_stream()) {
    Stream& stream = call.stream(request.target.stream);
    require(stream.capture || !is_external, Status::kIllegalState);
    if (!is_external && (stream.capture || event->capture)) return capture_event_wait(stream, *event);
  }
  submit(call, request.target, EventWait{event});
}

void synchronize_event(Call& call, requests::SynchronizeEvent& request) {
  Session& session = call.session;
  const Event& event = find_uncaptured_event(session, request.event);
  const auto require_no_fault_on_gpu = [&session, gpu_id = event.gpu_id] {
    for (const auto& [handle, context] : session.contexts) {
      if (context.state->gpu.gpu().id() == gpu_id) session.require_no_fault(handle);
    }
  };
  if (request.is_query == 0) return call.wait(event.marker, require_no_fault_on_gpu);
  require_no_fault_on_gpu();
  call.answer_query(gpu::is_reached(event.marker));
}

void get_elapsed_time(Call& call, requests::GetElapsedTime& request) {
  const Event& start = find_uncaptured_event(call.session, request.start);
  const Event& end = find_uncaptured_event(call.session, request.end);
  const bool both_were_recorded = start.marker && end.marker;
  require(both_were_recorded && start.has_timing && end.has_timing && start.gpu_id == end.gpu_id,
          Status::kInvalidHandle);
  call.answer_query(gpu::is_reached(start.marker) && gpu::is_reached(end.marker));
  request.picoseconds = (end.marker->reached_time() - start.marker->reached_time()).count();
}

}  // namespace

std::vector<Handler> event_handlers() {
  return {
      make_handler(create_event),
      make_handler(destroy_event),
      make_handler(record_event),
      make_handler(wait_for_event),
      make_handler(synchronize_event, kUnsafeDuringCapture),
      make_handler(get_elapsed_time),
  };
}

}  // namespace verbatim::cuda
