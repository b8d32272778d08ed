#include "emu/cuda/session.hpp"

#include <algorithm>

namespace verbatim::cuda {
namespace {

// A loop of queries must let the clock move. The real call takes about as long.
constexpr Time kQueryTime = 2us;
constexpr std::uint64_t kMaxTextSize = std::uint64_t{1} << 30;

const Handler* find_handler(std::uint64_t id) {
  static const std::unordered_map<std::uint64_t, Handler> table = [] {
    std::unordered_map<std::uint64_t, Handler> all;
    for (const auto family : {capture_handlers, context_handlers, copy_handlers, device_handlers,
                              event_handlers, graph_handlers, ipc_handlers, launch_handlers, library_handlers,
                              memory_handlers, pool_handlers, stream_handlers, virtual_memory_handlers}) {
      for (const Handler& each : family())
        ensure(all.emplace(each.id, each).second, "a request has one handler");
    }
    return all;
  }();
  const auto found = table.find(id);
  return found != table.end() ? &found->second : nullptr;
}

template <class Action>
void attempt(Caller& caller, const Action& action) {
  try {
    action();
  } catch (const Refusal& refusal) {
    caller.status = refusal.status;
  } catch (const gpu::OutOfMemory&) {
    caller.status = request::kOutOfMemory;
  } catch (const std::bad_alloc&) {
    caller.status = request::kOutOfMemory;
  } catch (const gpu::ptx::Error& error) {
    caller.session.client.report(Problem::kBadInput, error.what());
    caller.status = request::kNoKernelImage;
  }
}

}  // namespace

Driver::Driver(machine::Cluster& cluster) : shared_(new Shared{cluster}) {}
Driver::~Driver() = default;

std::shared_ptr<Session> Driver::open_session(Client& client) {
  return std::make_shared<Session>(*shared_, client);
}

bool tears_down(const Message& message) {
  const Handler* handler = find_handler(message.id);
  return handler != nullptr && (handler->traits & kTearsDown) != 0;
}

bool has_output(const Session& session) { return !session.output.empty(); }

Outcome serve(Session& session, const Message& message) {
  const auto caller = std::make_shared<Caller>(Caller{session, message});
  const auto data = std::make_shared<std::vector<std::byte>>();
  attempt(*caller, [&] {
    const Handler* handler = find_handler(message.id);
    require(handler != nullptr, request::kNotSupported);
    require(session.memory || (handler->traits & kNeedsNoDevice) != 0, request::kNotInitialized);
    data->resize(handler->size);
    require(session.client.space().read(message.request, *data));
    if ((handler->traits & kUnsafeInCapture) != 0) require_safe_during_capture(*caller);
    handler->serve(*caller, data->data());
  });
  Outcome outcome = std::move(caller->outcome);
  outcome.finish = [caller, data] {
    if (caller->continuation) attempt(*caller, caller->continuation);
    return caller->session.client.space().write(caller->message.request, *data) ? caller->status
                                                                                : request::kInvalidValue;
  };
  return outcome;
}

// All work ends first, since what waits for it may hold memory and user objects.
// NOLINTNEXTLINE(bugprone-exception-escape): `take` refuses only when none is due
Session::~Session() {
  contexts.clear();
  while (gpu::reached(host_functions.finish())) host_functions.take();
}

Device& Session::device(std::uint64_t ordinal) {
  require(ordinal < devices.size(), request::kInvalidDevice);
  return devices[ordinal];
}

std::int32_t Session::ordinal_of(const gpu::Gpu& gpu) const {
  const auto found = std::ranges::find(devices, &gpu, &Device::gpu);
  return found != devices.end() ? static_cast<std::int32_t>(found - devices.begin()) : -1;
}

std::string Session::read_text(const request::Span& text) const {
  require(text.size <= kMaxTextSize && client.space().reachable(text.address, text.size));
  std::string result(text.size, '\0');
  require(client.space().read(text.address, std::as_writable_bytes(std::span(result))));
  return result;
}

std::vector<Handle> Session::read_list(const request::Span& list) const {
  require(list.size <= kMaxTextSize / sizeof(Handle) &&
          (list.size == 0 || client.space().reachable(list.address, list.size * sizeof(Handle))));
  std::vector<Handle> values(list.size);
  require(client.space().read(list.address, std::as_writable_bytes(std::span(values))));
  return values;
}

void Session::write_list(request::Span& list, std::span<const Handle> values) const {
  require(
      client.space().write(list.address, std::as_bytes(values.first(std::min(list.size, values.size())))));
  list.size = values.size();
}

Context& Caller::context(Handle handle) const {
  return session.context(handle != 0 ? handle : message.context);
}

void Caller::wait(gpu::Marker marker, std::function<void()> then) {
  outcome.awaited = std::move(marker);
  continuation = std::move(then);
}

void Caller::wait_in(const Context& context, gpu::Marker marker) {
  wait(std::move(marker), [this, handle = context.handle] { session.require_no_fault(handle); });
}

void Caller::poll(bool done) {
  if (done) return;
  outcome.not_before = session.now() + kQueryTime;
  outcome.polls = true;
  throw Refusal{request::kNotReady};
}

}  // namespace verbatim::cuda
