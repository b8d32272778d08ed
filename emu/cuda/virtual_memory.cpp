// CUDA's virtual memory management: address reservations, physical allocations, the mappings between them,
// and the file descriptors through which processes share allocations.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

// The process chooses the addresses, and keeps anything else from being mapped there.
struct ReserveAddresses {
  Span range;
};
struct FreeAddresses {
  Span range;
};
struct CreateAllocation {
  std::uint64_t size;
  AllocationProperties properties;
  Handle allocation;  // out
};
struct ReleaseAllocation {
  Handle allocation;
};
struct RetainAllocation {
  Address address;
  Handle allocation;  // out
};
struct DescribeAllocation {
  Handle allocation;
  AllocationProperties properties;  // out
};
// The reply carries a file descriptor that stands for the allocation. It is the read end of a pipe, so that
// the simulator can tell from the write end when every copy has been closed.
struct ExportAllocation {
  Handle allocation;
};
struct ImportAllocation {
  std::uint64_t inode;  // Identifies a file descriptor from ExportAllocation.
  Handle allocation;    // out
};
// If the allocation is host memory, the reply carries a file descriptor, which the process maps at `range`.
struct MapAllocation {
  Span range;
  Handle allocation;
};
struct UnmapRange {
  Span range;
};
struct SetAccess {
  Span range;
  std::uint32_t device;
  std::uint32_t access_flags;  // A CUmemAccess_flags.
};
struct GetAccess {
  Address address;
  std::uint32_t device;
  std::uint32_t access_flags;  // out
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

Allocation& find_allocation(Session& session, Handle handle) {
  return find_or_fail(session.allocations, handle, Status::kInvalidValue);
}

void erase_if_unused(Session& session, Handle handle) {
  const Allocation& allocation = session.allocations.at(handle);
  if (allocation.reference_count == 0 && allocation.mapping_count == 0) session.allocations.erase(handle);
}

// Fails the call unless the range consists exactly of whole mappings from cuMemMap.
std::vector<gpu::Mapping*> mappings_covering(Session& session, const Span& range) {
  require(range.size > 0);
  std::vector<gpu::Mapping*> mappings;
  for (std::uint64_t offset = 0; offset < range.size; offset += mappings.back()->size) {
    gpu::Mapping* mapping = session.memory->find(range.address + offset);
    require(mapping != nullptr && mapping->kind == gpu::Mapping::Kind::kVirtual);
    require(mapping->address == range.address + offset && mapping->size <= range.size - offset);
    mappings.push_back(mapping);
  }
  return mappings;
}

void reserve_addresses(Call& call, requests::ReserveAddresses& request) {
  require(call.session.memory->reserve({request.range.address, request.range.size}));
}

void free_addresses(Call& call, requests::FreeAddresses& request) {
  require(call.session.memory->release_reservation({request.range.address, request.range.size}));
}

void create_allocation(Call& call, requests::CreateAllocation& request) {
  Session& session = call.session;
  require(request.size > 0 && request.size % requests::kAllocationGranularity == 0);
  session.shared.release_closed_exports();
  std::shared_ptr<gpu::PhysicalMemory> memory;
  if (request.properties.location_type == requests::AllocationProperties::kOnDevice) {
    const Device& device = session.device(static_cast<std::uint32_t>(request.properties.location_id));
    memory = gpu::PhysicalMemory::allocate_on_gpu(*device.gpu, request.size);
  } else {
    memory = gpu::PhysicalMemory::allocate_on_host(request.size);
  }
  require(memory != nullptr, Status::kOutOfMemory);
  request.allocation = session.new_handle();
  session.allocations[request.allocation] = {std::move(memory), request.properties};
}

void release_allocation(Call& call, requests::ReleaseAllocation& request) {
  Allocation& allocation = find_allocation(call.session, request.allocation);
  require(allocation.reference_count > 0);
  --allocation.reference_count;
  erase_if_unused(call.session, request.allocation);
}

void retain_allocation(Call& call, requests::RetainAllocation& request) {
  const gpu::Mapping* mapping = call.session.memory->find(request.address);
  require(mapping != nullptr && mapping->kind == gpu::Mapping::Kind::kVirtual);
  request.allocation = mapping->handle;
  ++call.session.allocations.at(request.allocation).reference_count;
}

void describe_allocation(Call& call, requests::DescribeAllocation& request) {
  request.properties = find_allocation(call.session, request.allocation).properties;
}

void export_allocation(Call& call, requests::ExportAllocation& request) {
  Session& session = call.session;
  const Allocation& allocation = find_allocation(session, request.allocation);
  require(allocation.properties.handle_types != 0);
  session.shared.release_closed_exports();
  std::array<int, 2> pipe_ends{};
  require(pipe2(pipe_ends.data(), O_CLOEXEC) == 0, Status::kOutOfMemory);
  const auto [read_end, write_end] = pipe_ends;
  struct stat status {};
  fstat(read_end, &status);
  call.outcome.descriptor = FileDescriptor(read_end);
  session.shared.exported_allocations[status.st_ino] = {
      .pipe_write_end = FileDescriptor(write_end),
      .host = session.client.host(),
      .allocation = {allocation.memory, allocation.properties}};
}

void import_allocation(Call& call, requests::ImportAllocation& request) {
  Session& session = call.session;
  const ExportedAllocation& exported =
      find_or_fail(session.shared.exported_allocations, request.inode, Status::kInvalidValue);
  require(exported.host == session.client.host());
  Allocation allocation = exported.allocation;
  // The two processes may number the GPUs differently.
  if (const gpu::Gpu* owner = allocation.memory->gpu())
    allocation.properties.location_id = session.ordinal_of(*owner);
  request.allocation = session.new_handle();
  session.allocations[request.allocation] = std::move(allocation);
}

void map_allocation(Call& call, requests::MapAllocation& request) {
  Session& session = call.session;
  const auto [address, size] = request.range;
  Allocation& allocation = find_allocation(session, request.allocation);
  const std::optional<gpu::VirtualMemory::Range> reservation = session.memory->reservation_at(address);
  require(reservation && reservation->contains(address, size));
  require(address % requests::kAllocationGranularity == 0 && size % requests::kAllocationGranularity == 0);
  require(size <= allocation.memory->size());
  FileDescriptor host_file;
  if (allocation.memory->gpu() == nullptr) {
    host_file = FileDescriptor(fcntl(allocation.memory->file().get(), F_DUPFD_CLOEXEC, 0));
    require(host_file.get() >= 0, Status::kOutOfMemory);
  }
  constexpr Handle kNoContext = 0;  // These mappings outlive every context.
  gpu::Mapping* mapping =
      session.memory->map({address, size, gpu::Mapping::Kind::kVirtual, kNoContext, allocation.memory});
  require(mapping != nullptr);
  mapping->handle = request.allocation;
  ++allocation.mapping_count;
  call.outcome.descriptor = std::move(host_file);
}

// The range may have holes, because NVSHMEM unmaps all the addresses that another rank's heap could have
// grown into.
void unmap_range(Call& call, requests::UnmapRange& request) {
  Session& session = call.session;
  const gpu::VirtualMemory::Range range{request.range.address, request.range.size};
  const auto reservation = session.memory->reservation_at(range.address);
  require(range.size > 0 && reservation && reservation->contains(range.address, range.size));
  const gpu::Mapping* const first = session.memory->find(range.address);
  require(first == nullptr || first->address == range.address);

  // Every mapping is checked before any is removed, so that a failed call changes nothing.
  std::vector<const gpu::Mapping*> to_remove;
  const auto& mappings = session.memory->mappings();
  for (auto next = mappings.lower_bound(range.address); next != mappings.end(); ++next) {
    const auto& [address, mapping] = *next;
    if (!range.contains(address, 1)) break;
    require(mapping.kind == gpu::Mapping::Kind::kVirtual && range.contains(address, mapping.size));
    to_remove.push_back(&mapping);
  }
  for (const gpu::Mapping* mapping : to_remove) {
    const Handle allocation = mapping->handle;
    session.memory->free(mapping->address);
    --session.allocations.at(allocation).mapping_count;
    erase_if_unused(session, allocation);
  }
}

void set_access(Call& call, requests::SetAccess& request) {
  memory::AddressSpace& space = call.session.client.space();
  for (const gpu::Mapping* mapping : mappings_covering(call.session, request.range)) {
    memory::GpuPermissions rights =
        space.find(mapping->address, 1)->permissions.value_or(memory::GpuPermissions{});
    set_access_flags(call.session, rights, mapping->memory->gpu(), request.device, request.access_flags);
    space.set_permissions(mapping->address, rights);
  }
}

void get_access(Call& call, requests::GetAccess& request) {
  const memory::Region* region = call.session.client.space().find(request.address, 1);
  require(region != nullptr && region->permissions);
  request.access_flags = access_flags_of(*region->permissions, *call.session.device(request.device).gpu);
}

}  // namespace

// The write end of a pipe reports POLLERR once every copy of the read end has been closed.
void SharedState::release_closed_exports() {
  std::vector<pollfd> pipes;
  pipes.reserve(exported_allocations.size());
  for (const auto& [inode, exported] : exported_allocations)
    pipes.push_back({.fd = exported.pipe_write_end.get(), .events = 0, .revents = 0});
  if (pipes.empty() || poll(pipes.data(), pipes.size(), /*timeout=*/0) <= 0) return;
  auto entry = exported_allocations.begin();
  for (const pollfd& pipe : pipes)
    entry = pipe.revents != 0 ? exported_allocations.erase(entry) : std::next(entry);
}

std::uint32_t access_flags_of(const memory::GpuPermissions& rights, const gpu::Gpu& gpu) {
  if (rights.allows(gpu.id(), /*is_write=*/true)) return kReadWriteAccess;
  return rights.allows(gpu.id(), /*is_write=*/false) ? kReadAccess : kNoAccess;
}

void set_access_flags(Session& session, memory::GpuPermissions& rights, const gpu::Gpu* owner,
                      std::uint32_t device, std::uint32_t access_flags) {
  const gpu::Gpu& accessor = *session.device(device).gpu;
  require(access_flags == kNoAccess || access_flags == kReadAccess || access_flags == kReadWriteAccess);
  const bool is_peer_access = owner != nullptr && owner != &accessor;
  require(!is_peer_access || session.host_spec().peer_access, Status::kInvalidDevice);
  const bool may_read = access_flags != kNoAccess;
  const bool may_write = access_flags == kReadWriteAccess;
  rights.set(accessor.id(), may_read, may_write);
}

std::vector<Handler> virtual_memory_handlers() {
  return {
      make_handler(reserve_addresses), make_handler(free_addresses),
      make_handler(create_allocation), make_handler(release_allocation),
      make_handler(retain_allocation), make_handler(describe_allocation),
      make_handler(export_allocation), make_handler(import_allocation),
      make_handler(map_allocation),    make_handler(unmap_range, kMayFreeMemory),
      make_handler(set_access),        make_handler(get_access),
  };
}

}  // namespace verbatim::cuda
