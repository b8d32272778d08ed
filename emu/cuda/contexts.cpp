// Primary, created and green contexts.
#include <algorithm>
#include <numeric>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

Context& add_context(Session& session, Context context) {
  Context& added = session.contexts.emplace(context.handle, std::move(context)).first->second;
  Stream& legacy = add_stream(session, added.handle, true);
  legacy.legacy = true;
  added.legacy_stream = legacy.id;
  return added;
}

Context& add_whole_context(Session& session, Handle handle, std::uint32_t flags) {
  gpu::Gpu& gpu = *session.device(request::device_of(handle)).gpu;
  return add_context(session,
                     {.handle = handle,
                      .id = session.new_handle(),
                      .state = std::make_shared<ContextState>(gpu, *session.memory, session.output, handle),
                      .multiprocessors = ~gpu::Multiprocessors() >>
                                         (gpu::Multiprocessors().size() - gpu.profile().multiprocessors),
                      .work_queues = ~gpu::WorkQueues() >> (gpu::WorkQueues().size() - session.work_queues),
                      .flags = flags});
}

// A primary context that is still retained comes back after a reset, when it is next used.
Context& find_context(Session& session, Handle handle) {
  if (const auto found = session.contexts.find(handle); found != session.contexts.end()) return found->second;
  const std::uint32_t ordinal = request::device_of(handle);
  require(handle == request::primary_context(ordinal) && ordinal < session.devices.size(),
          request::kInvalidContext);
  require(session.devices[ordinal].retained > 0, request::kContextDestroyed);
  return add_whole_context(session, handle, session.devices[ordinal].primary_flags);
}

// Even after a fault.
Context& named_context(const Caller& caller, Handle handle) {
  return find_context(caller.session, handle != 0 ? handle : caller.message.context);
}

// With its green contexts, and all that was made in them.
void destroy_context(Session& session, Handle handle) {
  const auto goes = [&](Handle context) {
    return context == handle || (context != 0 && session.contexts.at(context).state->handle == handle);
  };
  if (!session.contexts.contains(handle)) return;
  for (const auto& capture : session.captures) {
    for (const Handle stream : capture->streams)
      capture->invalidated |= session.streams.contains(stream) && goes(session.streams.at(stream).context);
  }
  std::erase_if(session.streams, [&](const auto& entry) { return goes(entry.second.context); });
  std::erase_if(session.captures,
                [&](const auto& capture) { return !session.streams.contains(capture->origin); });
  std::vector<Handle> modules;
  for (const auto& [library, about] : session.libraries) {
    if (about.context == handle) modules.push_back(library);
  }
  for (const Handle module : modules) unload_library(session, module);
  std::erase_if(session.contexts, [&](const auto& entry) {
    return entry.first == handle || entry.second.state->handle == handle;
  });
  session.memory->free_all_of(handle);
}

void destroy_when_idle(Caller& caller, Handle handle) {
  const auto found = caller.session.contexts.find(handle);
  if (found == caller.session.contexts.end()) return;
  Context& context = found->second;
  caller.wait(context.green ? nullptr : context.state->work.all(),
              [&caller, handle] { destroy_context(caller.session, handle); });
}

void serve(Caller& caller, request::RetainPrimary& call) {
  ++caller.session.device(call.device).retained;
  find_context(caller.session, request::primary_context(call.device));
}

void serve(Caller& caller, request::ReleasePrimary& call) {
  Device& device = caller.session.device(call.device);
  require(device.retained > 0, request::kInvalidContext);
  if (--device.retained == 0) destroy_when_idle(caller, request::primary_context(call.device));
}

void serve(Caller& caller, request::ResetPrimary& call) {
  caller.session.device(call.device).primary_flags = 0;
  destroy_when_idle(caller, request::primary_context(call.device));
}

void serve(Caller& caller, request::DescribePrimary& call) {
  call.flags = caller.session.device(call.device).primary_flags;
  call.active = caller.session.contexts.contains(request::primary_context(call.device)) ? 1 : 0;
}

void serve(Caller& caller, request::CreateContext& call) {
  caller.session.device(call.device);
  call.context = request::context_handle(call.device, caller.session.new_handle());
  add_whole_context(caller.session, call.context, call.flags);
}

// Those that the fewest balanced contexts have. Ordinary streams fill the queues from the other end.
gpu::WorkQueues least_shared_queues(const Session& session, const Context& primary, std::uint32_t count) {
  std::vector<std::size_t> queues(primary.work_queues.count());
  std::iota(queues.rbegin(), queues.rend(), 0);
  std::ranges::stable_sort(queues, {}, [&](std::size_t queue) {
    return std::ranges::count_if(session.contexts, [&](const auto& entry) {
      return entry.second.state == primary.state && entry.second.balanced && entry.second.work_queues[queue];
    });
  });
  gpu::WorkQueues chosen;
  for (std::size_t at = 0; at < std::min<std::size_t>(count, queues.size()); ++at) chosen.set(queues[at]);
  return chosen;
}

// It retains the primary context while it exists.
void serve(Caller& caller, request::CreateGreenContext& call) {
  Session& session = caller.session;
  Device& device = session.device(call.device);
  gpu::Multiprocessors multiprocessors;
  for (std::size_t index = 0; index < device.gpu->profile().multiprocessors; ++index)
    multiprocessors[index] = (call.resources.multiprocessors.at(index / 64) >> index % 64 & 1) != 0;
  require(multiprocessors.any());
  ++device.retained;
  const Context& primary = find_context(session, request::primary_context(call.device));
  const gpu::WorkQueues queues = (gpu::WorkQueues(call.resources.work_queues) & primary.work_queues) |
                                 least_shared_queues(session, primary, call.resources.balanced_queues);
  call.context = request::context_handle(call.device, session.new_handle());
  add_context(session, {.handle = call.context,
                        .id = session.new_handle(),
                        .state = primary.state,
                        .multiprocessors = multiprocessors,
                        .work_queues = queues.any() ? queues : primary.work_queues,
                        .green = true,
                        .balanced = call.resources.balanced_queues > 0});
}

void serve(Caller& caller, request::DestroyContext& call) {
  Session& session = caller.session;
  const Context& context = look_up(session.contexts, call.context, request::kInvalidContext);
  const std::uint32_t device = request::device_of(call.context);
  require(call.context != request::primary_context(device), request::kInvalidContext);
  if (!context.green) return destroy_when_idle(caller, call.context);
  // Its streams stay usable, in the primary context.
  for (auto& [handle, stream] : session.streams) {
    if (stream.context == call.context && !stream.legacy) stream.context = context.state->handle;
  }
  destroy_context(session, call.context);
  request::ReleasePrimary release{device};
  serve(caller, release);
}

void serve(Caller& caller, request::DescribeContext& call) {
  const Context& context = named_context(caller, call.context);
  call.context = context.handle;
  call.id = context.id;
  call.flags = context.flags;
  call.green = context.green ? 1 : 0;
  call.resources = {{},
                    static_cast<std::uint32_t>(context.work_queues.to_ulong()),
                    static_cast<std::uint32_t>(context.balanced ? context.work_queues.count() : 0)};
  for (std::size_t index = 0; index < 64 * call.resources.multiprocessors.size(); ++index) {
    if (context.multiprocessors[index])
      call.resources.multiprocessors.at(index / 64) |= std::uint64_t{1} << index % 64;
  }
}

void serve(Caller& caller, request::SetContextFlags& call) {
  const Handle handle = call.context != 0 ? call.context : caller.message.context;
  const std::uint32_t device = request::device_of(handle);
  if (handle == request::primary_context(device)) {
    caller.session.device(device).primary_flags = call.flags;
    if (!caller.session.contexts.contains(handle)) return;
  }
  named_context(caller, handle).flags = call.flags;
}

void serve(Caller& caller, request::AccessLimit& call) {
  ContextState& state = *caller.context().state;
  require(call.limit < state.limits.size(), request::kUnsupportedLimit);
  std::uint64_t& value = call.limit == 0 ? state.gpu.stack_limit() : state.limits.at(call.limit);
  if (call.sets != 0 && call.limit == 0) {
    // CUDA sets so much aside for every thread that the GPU can hold.
    gpu::Gpu& gpu = state.gpu.gpu();
    require(call.value <= gpu::kMaxLocalBytes);
    require(call.value * gpu.profile().max_threads() <= gpu.free_memory(), request::kOutOfMemory);
  }
  if (call.sets != 0) value = call.value;
  call.value = value;
}

gpu::Marker work_of(Context& context) { return (context.green ? context.work : context.state->work).all(); }

void serve(Caller& caller, request::AwaitContext& call) {
  Context& context = caller.context(call.context);
  require_no_capture_in(caller.session, context);
  caller.wait_in(context, work_of(context));
}

void serve(Caller& caller, request::RecordContextEvent& call) {
  Context& context = caller.context(call.context);
  require_no_capture_in(caller.session, context);
  start(caller.session, context, EventRecord{look_up(caller.session.events, call.event)}, work_of(context));
}

void serve(Caller& caller, request::MakeContextWait& call) {
  Context& context = caller.context(call.context);
  require_no_capture_in(caller.session, context);
  const gpu::Marker marker = look_up(caller.session.events, call.event)->marker;
  for (auto& [handle, each] : caller.session.contexts) {
    if (handle == context.handle || each.state->handle == context.handle)
      each.awaited = gpu::join({each.awaited, marker});
  }
}

void serve(Caller& caller, request::SetPeerAccess& call) {
  gpu::Context& own = caller.context().state->gpu;
  const std::uint32_t peer = caller.session.context(call.peer).state->gpu.gpu().id();
  require(peer != own.gpu().id(), request::kInvalidDevice);
  require(caller.session.host().peer_access, request::kPeerAccessUnsupported);
  if (call.enabled != 0) {
    require(own.peers().insert(peer).second, request::kPeerAccessAlreadyEnabled);
  } else {
    require(own.peers().erase(peer) > 0, request::kPeerAccessNotEnabled);
  }
}

}  // namespace

request::Status status_of(const ContextState& state) {
  const std::optional<gpu::Fault>& fault = state.gpu.fault();
  if (!fault) return request::kSuccess;
  switch (fault->kind) {
    case gpu::Fault::Kind::kIllegalAddress: return request::kIllegalAddress;
    case gpu::Fault::Kind::kMisalignedAddress: return request::kMisalignedAddress;
    case gpu::Fault::Kind::kAssertion: return request::kAssertion;
    case gpu::Fault::Kind::kOutOfMemory: return request::kOutOfMemory;
    case gpu::Fault::Kind::kTrap: return request::kLaunchFailure;
    default: return request::kIllegalInstruction;
  }
}

Context& Session::context(Handle handle) {
  Context& found = find_context(*this, handle);
  const request::Status status = status_of(*found.state);
  require(status == request::kSuccess, status);
  return found;
}

std::vector<Handler> context_handlers() {
  return {
      handler<request::RetainPrimary>(serve),
      handler<request::ReleasePrimary>(serve),
      handler<request::ResetPrimary>(serve, kTearsDown),
      handler<request::DescribePrimary>(serve),
      handler<request::CreateContext>(serve),
      handler<request::CreateGreenContext>(serve),
      handler<request::DestroyContext>(serve, kTearsDown),
      handler<request::DescribeContext>(serve),
      handler<request::SetContextFlags>(serve),
      handler<request::AccessLimit>(serve),
      handler<request::AwaitContext>(serve),
      handler<request::RecordContextEvent>(serve),
      handler<request::MakeContextWait>(serve),
      handler<request::SetPeerAccess>(serve),
  };
}

}  // namespace verbatim::cuda
