// Reservations, physical allocations, their mappings, and the descriptors by which processes share them.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

Allocation& find_allocation(Session& session, Handle handle) {
  Allocation& allocation = look_up(session.allocations, handle, request::kInvalidValue);
  require(allocation.references > 0);
  return allocation;
}

void drop_if_unused(Session& session, Handle handle) {
  const Allocation& allocation = session.allocations.at(handle);
  if (allocation.references == 0 && allocation.mappings == 0) session.allocations.erase(handle);
}

// The mappings that make up exactly that range.
std::vector<gpu::Mapping*> mappings_of(Session& session, const request::Span& range) {
  std::vector<gpu::Mapping*> mappings;
  require(range.size > 0);
  for (std::uint64_t done = 0; done < range.size; done += mappings.back()->size) {
    gpu::Mapping* next = session.memory->find(range.address + done);
    require(next != nullptr && next->kind == gpu::Mapping::Kind::kVirtual &&
            next->address == range.address + done && next->size <= range.size - done);
    mappings.push_back(next);
  }
  return mappings;
}

void serve(Caller& caller, request::Reserve& call) {
  require(caller.session.memory->reserve({call.range.address, call.range.size}));
}

void serve(Caller& caller, request::Unreserve& call) {
  require(caller.session.memory->release({call.range.address, call.range.size}));
}

void serve(Caller& caller, request::CreateAllocation& call) {
  Session& session = caller.session;
  require(call.size > 0 && call.size % request::kGranularity == 0);
  session.shared.drop_closed_shareables();
  std::shared_ptr<gpu::PhysicalMemory> memory =
      call.properties.location_type == request::kOnDevice
          ? gpu::PhysicalMemory::on_gpu(
                *session.device(static_cast<std::uint32_t>(call.properties.location)).gpu, call.size)
          : gpu::PhysicalMemory::on_host(call.size);
  require(memory != nullptr, request::kOutOfMemory);
  session.allocations[call.allocation = session.new_handle()] = {std::move(memory), call.properties};
}

// The memory lasts until it is unmapped too.
void serve(Caller& caller, request::ReleaseAllocation& call) {
  --find_allocation(caller.session, call.allocation).references;
  drop_if_unused(caller.session, call.allocation);
}

void serve(Caller& caller, request::RetainAllocation& call) {
  const gpu::Mapping* mapping = caller.session.memory->find(call.address);
  require(mapping != nullptr && mapping->kind == gpu::Mapping::Kind::kVirtual);
  ++caller.session.allocations.at(call.allocation = mapping->handle).references;
}

void serve(Caller& caller, request::DescribeAllocation& call) {
  call.properties = look_up(caller.session.allocations, call.allocation, request::kInvalidValue).properties;
}

void serve(Caller& caller, request::ExportAllocation& call) {
  Session& session = caller.session;
  const Allocation& allocation = look_up(session.allocations, call.allocation, request::kInvalidValue);
  require(allocation.properties.handle_types != 0);
  session.shared.drop_closed_shareables();
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, request::kOutOfMemory);
  struct stat status {};
  fstat(ends[0], &status);
  caller.outcome.descriptor = Descriptor(ends[0]);
  session.shared.shareables[status.st_ino] = {
      Descriptor(ends[1]), session.client.host(), {allocation.memory, allocation.properties}};
}

void serve(Caller& caller, request::ImportAllocation& call) {
  Session& session = caller.session;
  const Shared::Shareable& shareable = look_up(session.shared.shareables, call.inode, request::kInvalidValue);
  require(shareable.host == session.client.host());
  Allocation& allocation = session.allocations[call.allocation = session.new_handle()] = shareable.allocation;
  if (const gpu::Gpu* owner = allocation.memory->gpu())
    allocation.properties.location = session.ordinal_of(*owner);
}

void serve(Caller& caller, request::Map& call) {
  Session& session = caller.session;
  const auto [address, size] = call.range;
  Allocation& allocation = look_up(session.allocations, call.allocation, request::kInvalidValue);
  const std::optional<gpu::VirtualMemory::Range> reservation = session.memory->reservation_at(address);
  require(reservation && reservation->holds(address, size) && (address | size) % request::kGranularity == 0 &&
          size <= allocation.memory->size());
  Descriptor file(
      allocation.memory->gpu() == nullptr ? fcntl(allocation.memory->file().get(), F_DUPFD_CLOEXEC, 0) : -1);
  require(allocation.memory->gpu() != nullptr || file.get() >= 0, request::kOutOfMemory);
  gpu::Mapping* mapping =
      session.memory->map({address, size, gpu::Mapping::Kind::kVirtual, 0, allocation.memory});
  require(mapping != nullptr);
  mapping->handle = call.allocation;
  ++allocation.mappings;
  caller.outcome.descriptor = std::move(file);
}

// The range may have holes: NVSHMEM unmaps all the addresses that a peer's heap could have grown to.
void serve(Caller& caller, request::Unmap& call) {
  Session& session = caller.session;
  const gpu::VirtualMemory::Range range{call.range.address, call.range.size};
  const auto reservation = session.memory->reservation_at(range.address);
  const gpu::Mapping* const first = session.memory->find(range.address);
  require(range.size > 0 && reservation && reservation->holds(range.address, range.size) &&
          (first == nullptr || first->address == range.address));
  std::vector<const gpu::Mapping*> inside;
  const auto& all = session.memory->mappings();
  for (auto next = all.lower_bound(range.address); next != all.end() && range.holds(next->first, 1); ++next) {
    require(next->second.kind == gpu::Mapping::Kind::kVirtual && range.holds(next->first, next->second.size));
    inside.push_back(&next->second);
  }
  for (const gpu::Mapping* mapping : inside) {
    const Handle allocation = mapping->handle;
    session.memory->free(mapping->address);
    --session.allocations.at(allocation).mappings;
    drop_if_unused(session, allocation);
  }
}

void serve(Caller& caller, request::SetAccess& call) {
  memory::AddressSpace& space = caller.session.client.space();
  for (const gpu::Mapping* mapping : mappings_of(caller.session, call.range)) {
    memory::Rights rights = space.find(mapping->address, 1)->rights.value_or(memory::Rights{});
    grant(caller.session, rights, mapping->memory->gpu(), call.device, call.access);
    space.set_rights(mapping->address, rights);
  }
}

void serve(Caller& caller, request::GetAccess& call) {
  const memory::Region* region = caller.session.client.space().find(call.address, 1);
  require(region != nullptr && region->rights);
  call.access = access_of(region->rights.value_or(memory::Rights{}), *caller.session.device(call.device).gpu);
}

}  // namespace

void Shared::drop_closed_shareables() {
  std::vector<pollfd> pipes;
  pipes.reserve(shareables.size());
  for (const auto& [inode, shareable] : shareables) pipes.push_back({shareable.pipe.get(), 0, 0});
  if (pipes.empty() || poll(pipes.data(), pipes.size(), 0) <= 0) return;
  std::erase_if(shareables,
                [next = pipes.begin()](const auto& /*entry*/) mutable { return (next++)->revents != 0; });
}

std::uint32_t access_of(const memory::Rights& rights, const gpu::Gpu& gpu) {
  return (rights.allow(gpu.id(), false) ? 1U : 0U) | (rights.allow(gpu.id(), true) ? 2U : 0U);
}

void grant(Session& session, memory::Rights& rights, const gpu::Gpu* owner, std::uint32_t device,
           std::uint32_t access) {
  const gpu::Gpu& user = *session.device(device).gpu;
  require(access <= 3 && access != 2);
  require(owner == nullptr || owner == &user || session.host().peer_access, request::kInvalidDevice);
  rights.set(user.id(), (access & 1) != 0, (access & 2) != 0);
}

std::vector<Handler> virtual_memory_handlers() {
  return {
      handler<request::Reserve>(serve),
      handler<request::Unreserve>(serve),
      handler<request::CreateAllocation>(serve),
      handler<request::ReleaseAllocation>(serve),
      handler<request::RetainAllocation>(serve),
      handler<request::DescribeAllocation>(serve),
      handler<request::ExportAllocation>(serve),
      handler<request::ImportAllocation>(serve),
      handler<request::Map>(serve),
      handler<request::Unmap>(serve, kTearsDown),
      handler<request::SetAccess>(serve),
      handler<request::GetAccess>(serve),
  };
}

}  // namespace verbatim::cuda
