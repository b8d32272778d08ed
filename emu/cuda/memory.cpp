// Allocating, pinning and describing memory.
#include <algorithm>

#include "emu/cuda/session.hpp"
#include "emu/machine/doorbell_window.hpp"

namespace verbatim::cuda {
namespace {

using MappingKind = gpu::Mapping::Kind;

void serve(Caller& caller, request::Allocate& call) {
  const ContextState& state = *caller.context().state;
  require(call.size > 0);
  caller.session.shared.drop_closed_shareables();
  const gpu::Mapping* mapping =
      caller.session.memory->allocate(state.gpu.gpu(), call.size, MappingKind::kDevice, state.handle);
  require(mapping != nullptr, request::kOutOfMemory);
  call.address = mapping->address;
}

void serve(Caller& caller, request::AllocateOnHost& call) {
  const Handle context = caller.context().state->handle;
  std::shared_ptr<gpu::PhysicalMemory> memory = gpu::PhysicalMemory::on_host(call.range.size);
  require(memory != nullptr, request::kOutOfMemory);
  gpu::Mapping* mapping = caller.session.memory->map(
      {call.range.address, call.range.size, call.managed != 0 ? MappingKind::kManaged : MappingKind::kPinned,
       context, memory});
  require(mapping != nullptr);
  mapping->flags = call.flags;
  caller.outcome.descriptor = std::move(memory->file());
}

// As in CUDA, it first waits for all the context's work.
void serve(Caller& caller, request::Free& call) {
  Session& session = caller.session;
  const auto find = [&session, &call] {
    gpu::Mapping* mapping = session.memory->find(call.address);
    require(mapping != nullptr && mapping->address == call.address);
    return mapping;
  };
  const MappingKind kind = find()->kind;
  require(call.pinned != 0 ? kind == MappingKind::kPinned
                           : kind == MappingKind::kDevice || kind == MappingKind::kManaged ||
                                 (kind == MappingKind::kPool && find()->handle != 0));
  Context& context = caller.context(find()->context);
  caller.wait(context.state->work.all(),
              [&session, &call, find, kind, id = find()->id, handle = context.handle] {
                require(find()->id == id);
                if (kind == MappingKind::kPool) leave_pool(session, *find());
                if (kind == MappingKind::kPinned || kind == MappingKind::kManaged)
                  call.host_size = find()->size;
                session.memory->free(call.address);
                session.require_no_fault(handle);
              });
}

void serve(Caller& caller, request::RegisterHost& call) {
  Session& session = caller.session;
  const auto [address, size] = call.range;
  gpu::Mapping mapping{address, size, MappingKind::kRegistered, caller.context().state->handle};
  mapping.flags = call.flags;
  require(size > 0);
  if (call.io_memory != 0) {
    using Window = machine::DoorbellWindow;
    mapping.device = session.client.doorbell_at(address);
    require(mapping.device != nullptr);
    require(session.host().gpu_doorbell, request::kNotPermitted);
    // A sender registers eight bytes, and then copies a whole WQE there.
    mapping.size =
        std::min((size + Window::kRegisterStride - 1) / Window::kRegisterStride * Window::kRegisterStride,
                 Window::kPageSize - address % Window::kPageSize);
  } else {
    const memory::Region* region = session.client.space().find(address, 1);
    require((region == nullptr || !region->on_gpu) && session.client.space().reachable(address, size));
  }
  require(session.memory->map(std::move(mapping)) != nullptr, request::kAlreadyRegistered);
}

void serve(Caller& caller, request::UnregisterHost& call) {
  const gpu::Mapping* mapping = caller.session.memory->find(call.address);
  require(mapping != nullptr && mapping->address == call.address && mapping->kind == MappingKind::kRegistered,
          request::kNotRegistered);
  caller.session.memory->free(call.address);
}

void serve(Caller& caller, request::DescribePointer& call) {
  constexpr std::uint32_t kReadWrite = 3;
  Session& session = caller.session;
  const gpu::Mapping* mapping = session.memory->find(call.address);
  const std::optional<gpu::VirtualMemory::Range> reservation = session.memory->reservation_at(call.address);
  if (reservation) call.range = {reservation->address, reservation->size};
  if (mapping == nullptr) return;
  call.mapping = {mapping->address, mapping->size};
  if (!reservation) call.range = call.mapping;
  const gpu::Gpu* const owner = mapping->memory ? mapping->memory->gpu() : nullptr;
  const std::uint32_t current =
      request::device_of(mapping->context != 0 ? mapping->context : caller.message.context);
  call.device = owner != nullptr && session.ordinal_of(*owner) >= 0 ? session.ordinal_of(*owner)
                                                                    : static_cast<std::int32_t>(current);
  call.context = mapping->context;
  call.id = mapping->id;
  call.flags = mapping->flags;
  call.on_gpu = owner != nullptr ? 1 : 0;
  call.managed = mapping->kind == MappingKind::kManaged ? 1 : 0;
  call.legacy_ipc = mapping->kind == MappingKind::kDevice ? 1 : 0;
  call.rdma_capable = mapping->kind != MappingKind::kPool ? call.on_gpu : 0;
  call.sync_memops = mapping->sync_memops ? 1 : 0;
  const std::optional<memory::Rights>& rights = session.client.space().find(call.address, 1)->rights;
  call.access = rights ? access_of(*rights, *session.device(current).gpu) : kReadWrite;
  if (mapping->kind == MappingKind::kPool) call.pool = mapping->handle;
  if (mapping->kind != MappingKind::kVirtual) return;
  const request::AllocationProperties& properties = session.allocations.at(mapping->handle).properties;
  call.handle_types = properties.handle_types;
  call.rdma_capable = properties.rdma_capable;
}

void serve(Caller& caller, request::SetSyncMemops& call) {
  gpu::Mapping* mapping = caller.session.memory->find(call.address);
  require(mapping != nullptr);
  mapping->sync_memops = call.value != 0;
}

}  // namespace

std::vector<Handler> memory_handlers() {
  return {
      handler<request::Allocate>(serve, kUnsafeInCapture),
      handler<request::AllocateOnHost>(serve, kUnsafeInCapture),
      handler<request::Free>(serve, kUnsafeInCapture | kTearsDown),
      handler<request::RegisterHost>(serve, kUnsafeInCapture),
      handler<request::UnregisterHost>(serve, kUnsafeInCapture),
      handler<request::DescribePointer>(serve),
      handler<request::SetSyncMemops>(serve),
  };
}

}  // namespace verbatim::cuda
