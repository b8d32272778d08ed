// Dispatches each CUDA request to its handler, and turns the handler's exceptions into statuses.
#include "emu/cuda/driver.hpp"

#include "emu/cuda/handlers.hpp"

namespace verbatim::cuda {
namespace {

// A query such as cuStreamQuery that finds its work unfinished takes this much simulated time, so that a loop
// of queries lets the clock advance. The call takes about as long on hardware.
constexpr Time kQueryTime = 2us;

using HandlerTable = std::unordered_map<std::uint64_t, Handler>;

HandlerTable build_handler_table() {
  HandlerTable table;
  for (const auto family :
       {capture_handlers, context_handlers, copy_handlers, device_handlers, event_handlers, graph_handlers,
        green_context_handlers, ipc_handlers, launch_handlers, library_handlers, memory_handlers,
        pool_handlers, stream_handlers, user_object_handlers, virtual_memory_handlers}) {
    for (const Handler& handler : family()) {
      const bool is_new = table.emplace(handler.request_id, handler).second;
      ensure(is_new, "each CUDA request has exactly one handler");
    }
  }
  return table;
}

const Handler* find_handler(std::uint64_t request_id) {
  static const HandlerTable table = build_handler_table();
  const auto found = table.find(request_id);
  return found != table.end() ? &found->second : nullptr;
}

// Runs one step of a call. If the step fails, the call's status says why.
template <class Step>
void run_catching_errors(Call& call, const Step& step) {
  try {
    step();
  } catch (const CallError& error) {
    call.status = error.status;
  } catch (const gpu::OutOfMemory&) {
    call.status = Status::kOutOfMemory;
  } catch (const std::bad_alloc&) {
    call.status = Status::kOutOfMemory;
  } catch (const gpu::ptx::Error& error) {
    call.session.client.report(Problem::kBadInput, error.what());
    call.status = Status::kNoKernelImage;
  }
}

}  // namespace

Driver::Driver(machine::Cluster& cluster) : shared_(new SharedState{cluster}) {}
Driver::~Driver() = default;

std::shared_ptr<Session> Driver::open_session(Client& client) {
  return std::make_shared<Session>(*shared_, client);
}

bool may_free_memory(const Message& message) {
  const Handler* handler = find_handler(message.request_id);
  return handler != nullptr && (handler->flags & kMayFreeMemory) != 0;
}

bool has_printf_output(const Session& session) { return !session.printf_output.empty(); }

Outcome serve(Session& session, const Message& message) {
  // The call and its request must live until the reply, because a handler may finish its work after a wait.
  const auto call = std::make_shared<Call>(Call{session, message});
  const auto request = std::make_shared<std::vector<std::byte>>();
  run_catching_errors(*call, [&] {
    const Handler* handler = find_handler(message.request_id);
    require(handler != nullptr, Status::kNotSupported);
    const bool is_initialized = session.memory.has_value();
    require(is_initialized || (handler->flags & kAllowedBeforeInit) != 0, Status::kNotInitialized);
    request->resize(handler->request_bytes);
    require(session.client.space().read(message.request_address, *request));
    if ((handler->flags & kUnsafeDuringCapture) != 0) require_unsafe_calls_allowed(*call);
    handler->serve(*call, request->data());
  });
  Outcome outcome = std::move(call->outcome);
  outcome.finish = [call, request] {
    if (call->after_wait) run_catching_errors(*call, call->after_wait);
    const bool wrote_results = call->session.client.space().write(call->message.request_address, *request);
    return wrote_results ? call->status : Status::kInvalidValue;
  };
  return outcome;
}

Context& Call::context(Handle handle) const {
  return session.context(handle != requests::kCurrentContext ? handle : message.context);
}

void Call::wait(gpu::Marker marker, std::function<void()> then) {
  outcome.awaited = std::move(marker);
  after_wait = std::move(then);
}

void Call::synchronize(const Context& context, gpu::Marker marker) {
  wait(std::move(marker), [this, handle = context.handle] { session.require_no_fault(handle); });
}

void Call::answer_query(bool is_complete) {
  if (is_complete) return;
  outcome.not_before = session.now() + kQueryTime;
  outcome.is_polling = true;
  throw CallError{Status::kNotReady};
}

}  // namespace verbatim::cuda
