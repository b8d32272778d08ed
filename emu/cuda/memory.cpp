// Allocating and freeing device, pinned and managed memory, registering host memory, and pointer attributes.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"
#include "emu/machine/doorbell_window.hpp"

namespace verbatim::protocol::cuda {

struct AllocateOnDevice {
  std::uint64_t size;
  Address address;  // out
};
// Allocates pinned or managed memory. The reply carries a file descriptor, which the process maps at `range`.
struct AllocateOnHost {
  Span range;
  std::uint32_t flags;
  Flag is_managed;
};
struct FreeMemory {
  Address address;
  Flag is_pinned;                // The call is cuMemFreeHost, not cuMemFree.
  std::uint64_t bytes_to_unmap;  // out: the size of the process's own mapping, if it has one
};
struct RegisterHostMemory {
  Span range;
  std::uint32_t flags;
  Flag is_io_memory;  // The range is in a NIC's doorbell page.
};
struct UnregisterHostMemory {
  Address address;
};
// All fields but the first are results. For memory that CUDA does not know, the request succeeds and leaves
// `mapping` empty.
struct DescribePointer {
  Address address;
  Span mapping;  // The allocated, mapped or registered range that contains the address.
  Span range;    // The address reservation if there is one, and otherwise the mapping.
  Handle context;
  Handle pool;
  std::uint64_t buffer_id;
  std::int32_t device;
  std::uint32_t host_flags;
  std::uint32_t handle_types;
  std::uint32_t access_flags;  // A CUmemAccess_flags, for the current device.
  Flag is_on_gpu;
  Flag is_managed;
  Flag is_legacy_ipc_capable;
  Flag is_rdma_capable;
  Flag has_sync_memops;
};
struct SetSyncMemops {
  Address address;
  Flag value;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

using MappingKind = gpu::Mapping::Kind;

void allocate_on_device(Call& call, requests::AllocateOnDevice& request) {
  const ContextState& state = *call.context().state;
  require(request.size > 0);
  // Memory that only a closed file descriptor was keeping alive is available again.
  call.session.shared.release_closed_exports();
  const gpu::Mapping* mapping =
      call.session.memory->allocate(state.gpu.gpu(), request.size, MappingKind::kDevice, state.handle);
  require(mapping != nullptr, Status::kOutOfMemory);
  request.address = mapping->address;
}

void allocate_on_host(Call& call, requests::AllocateOnHost& request) {
  const Handle context = call.context().state->handle;
  std::shared_ptr<gpu::PhysicalMemory> memory = gpu::PhysicalMemory::allocate_on_host(request.range.size);
  require(memory != nullptr, Status::kOutOfMemory);
  const MappingKind kind = request.is_managed != 0 ? MappingKind::kManaged : MappingKind::kPinned;
  gpu::Mapping* mapping =
      call.session.memory->map({request.range.address, request.range.size, kind, context, memory});
  require(mapping != nullptr);
  mapping->flags = request.flags;
  call.outcome.descriptor = std::move(memory->file());
}

gpu::Mapping& mapping_starting_at(Session& session, Address address) {
  gpu::Mapping* mapping = session.memory->find(address);
  require(mapping != nullptr && mapping->address == address);
  return *mapping;
}

bool is_freeable_by(const gpu::Mapping& mapping, const requests::FreeMemory& request) {
  if (request.is_pinned != 0) return mapping.kind == MappingKind::kPinned;
  return mapping.kind == MappingKind::kDevice || mapping.kind == MappingKind::kManaged ||
         is_live_pool_allocation(mapping);
}

// As in CUDA, a free first waits for all work of the memory's context.
void free_memory(Call& call, requests::FreeMemory& request) {
  Session& session = call.session;
  const gpu::Mapping& before_wait = mapping_starting_at(session, request.address);
  require(is_freeable_by(before_wait, request));
  Context& context = call.context(before_wait.context_id);
  const auto free_now = [&session, &request, kind = before_wait.kind, id = before_wait.id,
                         context_handle = context.handle] {
    // Another thread may have freed the memory during the wait.
    gpu::Mapping& mapping = mapping_starting_at(session, request.address);
    require(mapping.id == id);
    if (kind == MappingKind::kPool) detach_from_pool(session, mapping);
    if (kind == MappingKind::kPinned || kind == MappingKind::kManaged) request.bytes_to_unmap = mapping.size;
    session.memory->free(request.address);
    session.require_no_fault(context_handle);
  };
  call.wait(context.state->pending_work.join_all(), free_now);
}

// A program may register only the first eight bytes of a doorbell register, and its kernels may then copy a
// whole WQE there (mlx5's BlueFlame). So a registration is extended to whole registers, within the page.
std::uint64_t doorbell_mapping_bytes(const Span& range) {
  using Window = machine::DoorbellWindow;
  const std::uint64_t registers = (range.size + Window::kRegisterStride - 1) / Window::kRegisterStride;
  const std::uint64_t rest_of_page = Window::kPageSize - range.address % Window::kPageSize;
  return std::min(registers * Window::kRegisterStride, rest_of_page);
}

void register_host_memory(Call& call, requests::RegisterHostMemory& request) {
  Session& session = call.session;
  const auto [address, size] = request.range;
  gpu::Mapping mapping{address, size, MappingKind::kRegistered, call.context().state->handle};
  mapping.flags = request.flags;
  require(size > 0);
  if (request.is_io_memory != 0) {
    mapping.device = session.client.doorbell_at(address);
    require(mapping.device != nullptr);
    require(session.host_spec().gpu_doorbell, Status::kNotPermitted);
    mapping.size = doorbell_mapping_bytes(request.range);
  } else {
    const memory::Region* region = session.client.space().find(address, 1);
    require(region == nullptr || !region->on_gpu);
    require(session.client.space().is_accessible(address, size));
  }
  require(session.memory->map(std::move(mapping)) != nullptr, Status::kAlreadyRegistered);
}

void unregister_host_memory(Call& call, requests::UnregisterHostMemory& request) {
  const gpu::Mapping* mapping = call.session.memory->find(request.address);
  require(
      mapping != nullptr && mapping->address == request.address && mapping->kind == MappingKind::kRegistered,
      Status::kNotRegistered);
  call.session.memory->free(request.address);
}

void describe_pointer(Call& call, requests::DescribePointer& request) {
  Session& session = call.session;
  const gpu::Mapping* mapping = session.memory->find(request.address);
  const std::optional<gpu::VirtualMemory::Range> reservation =
      session.memory->reservation_at(request.address);
  if (reservation) request.range = {reservation->address, reservation->size};
  if (mapping == nullptr) return;
  request.mapping = {mapping->address, mapping->size};
  if (!reservation) request.range = request.mapping;

  // Memory that is not on a visible GPU counts as belonging to its context's device, or else to the current
  // one.
  const gpu::Gpu* const owner = mapping->memory ? mapping->memory->gpu() : nullptr;
  const std::int32_t owner_ordinal = owner != nullptr ? session.ordinal_of(*owner) : -1;
  const std::uint32_t context_device =
      device_of(mapping->context_id != 0 ? mapping->context_id : call.message.context);
  request.device = owner_ordinal >= 0 ? owner_ordinal : static_cast<std::int32_t>(context_device);

  request.context = mapping->context_id;
  request.buffer_id = mapping->id;
  request.host_flags = mapping->flags;
  request.is_on_gpu = to_flag(owner != nullptr);
  request.is_managed = to_flag(mapping->kind == MappingKind::kManaged);
  request.is_legacy_ipc_capable = to_flag(mapping->kind == MappingKind::kDevice);
  request.is_rdma_capable = to_flag(owner != nullptr && mapping->kind != MappingKind::kPool);
  request.has_sync_memops = to_flag(mapping->sync_memops);
  const std::optional<memory::GpuPermissions>& rights =
      session.client.space().find(request.address, 1)->permissions;
  request.access_flags =
      rights ? access_flags_of(*rights, *session.device(context_device).gpu) : kReadWriteAccess;
  if (mapping->kind == MappingKind::kPool) request.pool = mapping->handle;
  if (mapping->kind == MappingKind::kVirtual) {
    const requests::AllocationProperties& properties = session.allocations.at(mapping->handle).properties;
    request.handle_types = properties.handle_types;
    request.is_rdma_capable = properties.is_rdma_capable;
  }
}

void set_sync_memops(Call& call, requests::SetSyncMemops& request) {
  gpu::Mapping* mapping = call.session.memory->find(request.address);
  require(mapping != nullptr);
  mapping->sync_memops = request.value != 0;
}

}  // namespace

std::vector<Handler> memory_handlers() {
  return {
      make_handler(allocate_on_device, kUnsafeDuringCapture),
      make_handler(allocate_on_host, kUnsafeDuringCapture),
      make_handler(free_memory, kUnsafeDuringCapture | kMayFreeMemory),
      make_handler(register_host_memory, kUnsafeDuringCapture),
      make_handler(unregister_host_memory, kUnsafeDuringCapture),
      make_handler(describe_pointer),
      make_handler(set_sync_memops),
  };
}

}  // namespace verbatim::cuda
