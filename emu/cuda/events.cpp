// Events.
#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// One that stands for a capture's nodes has no time.
const Event& uncaptured_event(Session& session, Handle handle) {
  const Event& event = *look_up(session.events, handle);
  if (event.capture && !event.capture->ended) refuse_in(*event.capture, request::kCapturedEvent);
  require(!event.capture);
  return event;
}

void serve(Caller& caller, request::CreateEvent& call) {
  require(call.timed == 0 || call.interprocess == 0);
  const std::uint32_t gpu = caller.context().state->gpu.gpu().id();
  caller.session.events[call.event = caller.session.new_handle()] =
      std::make_shared<Event>(Event{gpu, call.timed != 0, call.interprocess != 0});
}

void serve(Caller& caller, request::DestroyEvent& call) {
  require(caller.session.events.erase(call.event) > 0, request::kInvalidHandle);
}

void serve(Caller& caller, request::RecordEvent& call) {
  const std::shared_ptr<Event>& event = look_up(caller.session.events, call.event);
  if (call.target.stream != 0) {
    require(event->gpu == context_of(caller, call.target).state->gpu.gpu().id(), request::kInvalidHandle);
    const Stream& stream = caller.stream(call.target.stream);
    require(stream.capture || call.external == 0, request::kIllegalState);
    if (stream.capture && call.external == 0) {
      require(!stream.capture->invalidated, request::kCaptureInvalidated);
      event->capture = stream.capture;
      event->nodes = stream.dependencies;
      return;
    }
  }
  submit(caller, call.target, EventRecord{event});
}

void serve(Caller& caller, request::WaitForEvent& call) {
  const std::shared_ptr<Event>& event = look_up(caller.session.events, call.event);
  if (call.target.stream != 0) {
    Stream& stream = caller.stream(call.target.stream);
    require(stream.capture || call.external == 0, request::kIllegalState);
    if (call.external == 0 && (stream.capture || event->capture)) return capture_wait(stream, *event);
  }
  submit(caller, call.target, EventWait{event});
}

void serve(Caller& caller, request::AwaitEvent& call) {
  Session& session = caller.session;
  const Event& event = uncaptured_event(session, call.event);
  const auto check = [&session, gpu = event.gpu] {
    for (const auto& [handle, context] : session.contexts) {
      if (context.state->gpu.gpu().id() == gpu) session.require_no_fault(handle);
    }
  };
  if (call.only_asks == 0) return caller.wait(event.marker, check);
  check();
  caller.poll(gpu::reached(event.marker));
}

void serve(Caller& caller, request::ElapsedTime& call) {
  const Event& first = uncaptured_event(caller.session, call.start);
  const Event& last = uncaptured_event(caller.session, call.end);
  require(first.timed && last.timed && first.marker && last.marker && first.gpu == last.gpu,
          request::kInvalidHandle);
  caller.poll(gpu::reached(first.marker) && gpu::reached(last.marker));
  call.picoseconds = (last.marker->time() - first.marker->time()).count();
}

}  // namespace

std::vector<Handler> event_handlers() {
  return {
      handler<request::CreateEvent>(serve),
      handler<request::DestroyEvent>(serve),
      handler<request::RecordEvent>(serve),
      handler<request::WaitForEvent>(serve),
      handler<request::AwaitEvent>(serve, kUnsafeInCapture),
      handler<request::ElapsedTime>(serve),
  };
}

}  // namespace verbatim::cuda
