// CUDA contexts: their life cycle, flags, limits, synchronization and peer access. Green contexts, which use
// only a part of a GPU, are created in green_contexts.cpp, and are otherwise served here. A green context
// shares the ContextState of its device's primary context, so `state->handle` names that primary context.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct RetainPrimaryContext {
  std::uint32_t device;
};
struct ReleasePrimaryContext {
  std::uint32_t device;
};
struct ResetPrimaryContext {
  std::uint32_t device;
};
struct DescribePrimaryContext {
  std::uint32_t device;
  std::uint32_t flags;  // out
  Flag is_active;       // out
};
struct CreateContext {
  std::uint32_t device;
  std::uint32_t flags;
  Handle context;  // out
};
struct DestroyContext {
  Handle context;
};
// All fields are results. The first is also the context to describe, and may be kCurrentContext.
struct DescribeContext {
  Handle context;
  std::uint64_t id;
  std::uint32_t flags;
  Flag is_green;
  ContextResources resources;
};
struct SetContextFlags {
  Handle context;
  std::uint32_t flags;
};
struct GetOrSetLimit {
  std::uint32_t limit;  // A CUlimit.
  Flag should_set;
  std::uint64_t value;  // The new value if `should_set`. Otherwise the simulator writes the current one.
};
struct SynchronizeContext {
  Handle context;
};
struct ContextRecordEvent {
  Handle context;
  Handle event;
};
struct ContextWaitEvent {
  Handle context;
  Handle event;
};
struct SetPeerAccess {
  Handle peer_context;
  Flag should_enable;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Returns a bitset in which only the lowest `count` bits are set.
template <class Bitset>
Bitset lowest_bits(std::size_t count) {
  return ~Bitset() >> (Bitset().size() - count);
}

// Adds a context that is not green: it has its own state, and may use the whole GPU.
Context& add_ordinary_context(Session& session, Handle handle, std::uint32_t flags) {
  gpu::Gpu& gpu = *session.device(device_of(handle)).gpu;
  return add_context(
      session, {.handle = handle,
                .id = session.new_handle(),
                .state = std::make_shared<ContextState>(gpu, *session.memory, session.printf_output, handle),
                .multiprocessors = lowest_bits<gpu::MultiprocessorSet>(gpu.profile().multiprocessor_count),
                .work_queues = lowest_bits<gpu::WorkQueueSet>(session.work_queue_count),
                .flags = flags});
}

Handle resolve_context(const Call& call, Handle handle) {
  return handle != requests::kCurrentContext ? handle : call.message.context;
}

// Removes a context with its green contexts, and with the streams, modules and memory that were created in
// them.
void remove_context(Session& session, Handle handle) {
  if (!session.contexts.contains(handle)) return;
  const auto is_removed = [&](const Stream& stream) {
    return stream.context == handle ||
           (stream.context != 0 && session.contexts.at(stream.context).state->handle == handle);
  };
  for (const auto& capture : session.active_captures) {
    for (const Handle stream : capture->streams) {
      if (session.streams.contains(stream) && is_removed(session.streams.at(stream)))
        capture->is_invalidated = true;
    }
  }
  std::erase_if(session.streams, [&](const auto& entry) { return is_removed(entry.second); });
  std::erase_if(session.active_captures,
                [&](const auto& capture) { return !session.streams.contains(capture->origin_stream); });
  std::vector<Handle> modules;
  for (const auto& [library_handle, library] : session.libraries) {
    if (library.module_context == handle) modules.push_back(library_handle);
  }
  for (const Handle module : modules) remove_library(session, module);
  std::erase_if(session.contexts, [&](const auto& entry) {
    return entry.first == handle || entry.second.state->handle == handle;
  });
  session.memory->free_context_mappings(handle);
}

// Delays the reply until the context's work has completed, and then removes the context. For a green context
// the reply waits for nothing.
void remove_context_when_idle(Call& call, Handle handle) {
  const auto found = call.session.contexts.find(handle);
  if (found == call.session.contexts.end()) return;
  Context& context = found->second;
  call.wait(context.is_green ? nullptr : context.state->pending_work.join_all(),
            [&call, handle] { remove_context(call.session, handle); });
}

void retain_primary_context(Call& call, requests::RetainPrimaryContext& request) {
  ++call.session.device(request.device).primary_retain_count;
  find_context(call.session, primary_context(request.device));  // This creates the context if necessary.
}

void release_primary_context(Call& call, requests::ReleasePrimaryContext& request) {
  Device& device = call.session.device(request.device);
  require(device.primary_retain_count > 0, Status::kInvalidContext);
  --device.primary_retain_count;
  if (device.primary_retain_count == 0) remove_context_when_idle(call, primary_context(request.device));
}

void reset_primary_context(Call& call, requests::ResetPrimaryContext& request) {
  call.session.device(request.device).primary_flags = 0;
  remove_context_when_idle(call, primary_context(request.device));
}

void describe_primary_context(Call& call, requests::DescribePrimaryContext& request) {
  request.flags = call.session.device(request.device).primary_flags;
  request.is_active = to_flag(call.session.contexts.contains(primary_context(request.device)));
}

void create_context(Call& call, requests::CreateContext& request) {
  require(request.device < call.session.devices.size(), Status::kInvalidDevice);
  request.context = requests::context_handle(request.device, call.session.new_handle());
  add_ordinary_context(call.session, request.context, request.flags);
}

void destroy_context(Call& call, requests::DestroyContext& request) {
  Session& session = call.session;
  const Context& context = find_or_fail(session.contexts, request.context, Status::kInvalidContext);
  const std::uint32_t device = device_of(request.context);
  require(request.context != primary_context(device), Status::kInvalidContext);
  if (!context.is_green) return remove_context_when_idle(call, request.context);
  // A green context's streams stay usable, and move to the primary context.
  for (auto& [handle, stream] : session.streams) {
    if (stream.context == request.context && !stream.is_legacy) stream.context = context.state->handle;
  }
  remove_context(session, request.context);
  requests::ReleasePrimaryContext release{device};
  release_primary_context(call, release);
}

void describe_context(Call& call, requests::DescribeContext& request) {
  const Context& context = find_context(call.session, resolve_context(call, request.context));
  request.context = context.handle;
  request.id = context.id;
  request.flags = context.flags;
  request.is_green = to_flag(context.is_green);
  request.resources = resources_of(context);
}

// The flags of a primary context can be set before the context exists.
void set_context_flags(Call& call, requests::SetContextFlags& request) {
  const Handle handle = resolve_context(call, request.context);
  const std::uint32_t device = device_of(handle);
  if (handle == primary_context(device)) {
    call.session.device(device).primary_flags = request.flags;
    if (!call.session.contexts.contains(handle)) return;
  }
  find_context(call.session, handle).flags = request.flags;
}

void get_or_set_limit(Call& call, requests::GetOrSetLimit& request) {
  constexpr std::uint32_t kStackSizeLimit = 0;  // CU_LIMIT_STACK_SIZE
  ContextState& state = *call.context().state;
  require(request.limit < state.limits.size(), Status::kUnsupportedLimit);
  const bool is_stack_size = request.limit == kStackSizeLimit;
  std::uint64_t& value = is_stack_size ? state.gpu.stack_limit_bytes() : state.limits.at(request.limit);
  if (request.should_set != 0 && is_stack_size) {
    // CUDA reserves a stack of this size for every thread that the GPU can hold.
    gpu::Gpu& gpu = state.gpu.gpu();
    require(request.value <= gpu::kMaxLocalBytes);
    require(request.value * gpu.profile().max_resident_threads() <= gpu.free_memory_bytes(),
            Status::kOutOfMemory);
  }
  if (request.should_set != 0) value = request.value;
  request.value = value;
}

// Returns a marker that is reached when all work submitted to the context so far has completed. The work of a
// primary context includes that of its green contexts.
gpu::Marker end_of_work(Context& context) {
  return context.is_green ? context.green_work.join_all() : context.state->pending_work.join_all();
}

void synchronize_context(Call& call, requests::SynchronizeContext& request) {
  Context& context = call.context(request.context);
  require_no_capture_in(call.session, context);
  call.synchronize(context, end_of_work(context));
}

void context_record_event(Call& call, requests::ContextRecordEvent& request) {
  Context& context = call.context(request.context);
  require_no_capture_in(call.session, context);
  schedule(call.session, context, EventRecord{find_or_fail(call.session.events, request.event)},
           end_of_work(context));
}

// The wait also applies to the context's green contexts.
void context_wait_event(Call& call, requests::ContextWaitEvent& request) {
  Context& context = call.context(request.context);
  require_no_capture_in(call.session, context);
  const gpu::Marker marker = find_or_fail(call.session.events, request.event)->marker;
  for (auto& [handle, waiter] : call.session.contexts) {
    if (handle == context.handle || waiter.state->handle == context.handle)
      waiter.awaited_events = gpu::join({waiter.awaited_events, marker});
  }
}

void set_peer_access(Call& call, requests::SetPeerAccess& request) {
  gpu::Context& current = call.context().state->gpu;
  const std::uint32_t peer_gpu = call.session.context(request.peer_context).state->gpu.gpu().id();
  require(peer_gpu != current.gpu().id(), Status::kInvalidDevice);
  require(call.session.host_spec().peer_access, Status::kPeerAccessUnsupported);
  if (request.should_enable != 0) {
    require(current.enabled_peers().insert(peer_gpu).second, Status::kPeerAccessAlreadyEnabled);
  } else {
    require(current.enabled_peers().erase(peer_gpu) > 0, Status::kPeerAccessNotEnabled);
  }
}

}  // namespace

Context& add_context(Session& session, Context context) {
  Context& added = session.contexts.emplace(context.handle, std::move(context)).first->second;
  Stream& legacy_stream = add_stream(session, added.handle, /*is_blocking=*/true);
  legacy_stream.is_legacy = true;
  added.legacy_stream = legacy_stream.handle;
  return added;
}

Context& find_context(Session& session, Handle handle) {
  if (const auto found = session.contexts.find(handle); found != session.contexts.end()) return found->second;
  // A primary context that is retained is created on its first use, and again on its first use after a reset.
  const std::uint32_t ordinal = device_of(handle);
  require(handle == primary_context(ordinal) && ordinal < session.devices.size(), Status::kInvalidContext);
  require(session.devices[ordinal].primary_retain_count > 0, Status::kContextDestroyed);
  return add_ordinary_context(session, handle, session.devices[ordinal].primary_flags);
}

Status fault_status(const ContextState& state) {
  const std::optional<gpu::Fault>& fault = state.gpu.fault();
  if (!fault) return Status::kSuccess;
  switch (fault->kind) {
    case gpu::Fault::Kind::kIllegalAddress: return Status::kIllegalAddress;
    case gpu::Fault::Kind::kMisalignedAddress: return Status::kMisalignedAddress;
    case gpu::Fault::Kind::kAssertion: return Status::kAssertion;
    case gpu::Fault::Kind::kOutOfMemory: return Status::kOutOfMemory;
    case gpu::Fault::Kind::kTrap: return Status::kLaunchFailure;
    default: return Status::kIllegalInstruction;
  }
}

Context& Session::context(Handle handle) {
  Context& found = find_context(*this, handle);
  const Status status = fault_status(*found.state);
  require(status == Status::kSuccess, status);
  return found;
}

std::vector<Handler> context_handlers() {
  return {
      make_handler(retain_primary_context),
      make_handler(release_primary_context),
      make_handler(reset_primary_context, kMayFreeMemory),
      make_handler(describe_primary_context),
      make_handler(create_context),
      make_handler(destroy_context, kMayFreeMemory),
      make_handler(describe_context),
      make_handler(set_context_flags),
      make_handler(get_or_set_limit),
      make_handler(synchronize_context),
      make_handler(context_record_event),
      make_handler(context_wait_event),
      make_handler(set_peer_access),
  };
}

}  // namespace verbatim::cuda
