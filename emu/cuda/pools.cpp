// The stream-ordered allocator: cuMemAllocAsync and its memory pools. Unlike CUDA's, these pools never cache
// freed memory, so a use after the free always faults.
//
// The structs are requests that a process sends to the simulator. See handlers.hpp for how they are served.
#include <algorithm>

#include "emu/cuda/handlers.hpp"

namespace verbatim::protocol::cuda {

struct CreatePool {
  std::uint32_t device;
  std::uint64_t max_bytes;  // 0 means no limit.
  Handle pool;              // out
};
struct DestroyPool {
  Handle pool;
};
struct GetDevicePools {
  std::uint32_t device;
  Handle default_pool;  // out
  Handle current_pool;  // out
};
struct SetDevicePool {
  std::uint32_t device;
  Handle pool;
};
struct GetOrSetPoolAttribute {
  Handle pool;
  std::uint32_t attribute;  // A CUmemPool_attribute.
  Flag should_set;
  std::uint64_t value;  // The new value if `should_set`. Otherwise the simulator writes the current one.
};
struct TrimPool {
  Handle pool;
  std::uint64_t bytes_to_keep;
};
struct SetPoolAccess {
  Handle pool;
  std::uint32_t device;
  std::uint32_t access_flags;  // A CUmemAccess_flags.
};
struct AllocateInStream {
  Handle stream;
  Handle pool;  // 0 means the device's current pool.
  std::uint64_t size;
  Address address;  // out
};
struct FreeInStream {
  Handle stream;
  Address address;
};

}  // namespace verbatim::protocol::cuda

namespace verbatim::cuda {
namespace {

// Values of CUmemPool_attribute. Those after the release threshold are statistics.
constexpr std::size_t kReleaseThreshold = 4;
constexpr std::size_t kReservedMemCurrent = 5;
constexpr std::size_t kReservedMemHigh = 6;
constexpr std::size_t kUsedMemCurrent = 7;
constexpr std::size_t kUsedMemHigh = 8;

Pool& find_pool(Session& session, Handle pool) {
  return find_or_fail(session.pools, pool, Status::kInvalidValue);
}

Handle add_pool(Session& session, std::uint32_t device, std::uint64_t max_bytes) {
  memory::GpuPermissions rights;
  rights.set(session.device(device).gpu->id(), /*can_read=*/true, /*can_write=*/true);
  const Handle pool = session.new_handle();
  session.pools[pool] = {.device = device, .max_bytes = max_bytes, .rights = rights};
  return pool;
}

// Creates the device's default pool on first use. That pool is also the current one, unless the program has
// set another that still exists.
Device& device_with_pools(Session& session, std::uint32_t ordinal) {
  Device& device = session.device(ordinal);
  if (device.default_pool == 0) device.default_pool = add_pool(session, ordinal, UINT64_MAX);
  if (!session.pools.contains(device.current_pool)) device.current_pool = device.default_pool;
  return device;
}

std::uint64_t used_bytes(const Pool& pool) { return pool.attributes[kUsedMemCurrent]; }

void set_used_bytes(Pool& pool, std::uint64_t bytes) {
  pool.attributes[kUsedMemCurrent] = bytes;
  pool.attributes[kReservedMemCurrent] = bytes;
  for (const std::size_t high_water_mark : {kUsedMemHigh, kReservedMemHigh})
    pool.attributes.at(high_water_mark) = std::max(pool.attributes.at(high_water_mark), bytes);
}

// Returns a pointer that frees the mapping when its last copy is destroyed. Only its deleter matters, and not
// the address that it holds.
std::shared_ptr<void> make_deferred_free(Session& session, const gpu::Mapping& mapping) {
  const auto free_if_still_mapped = [&session, address = mapping.address, id = mapping.id](void* /*unused*/) {
    const gpu::Mapping* current = session.memory->find(address);
    if (current != nullptr && current->id == id) session.memory->free(address);
  };
  return {&session, free_if_still_mapped};
}

void create_pool(Call& call, requests::CreatePool& request) {
  request.pool =
      add_pool(call.session, request.device, request.max_bytes != 0 ? request.max_bytes : UINT64_MAX);
}

// The pool's allocations stay valid until they are freed.
void destroy_pool(Call& call, requests::DestroyPool& request) {
  const Device& device = call.session.device(find_pool(call.session, request.pool).device);
  require(request.pool != device.default_pool);
  call.session.pools.erase(request.pool);
}

void get_device_pools(Call& call, requests::GetDevicePools& request) {
  const Device& device = device_with_pools(call.session, request.device);
  request.default_pool = device.default_pool;
  request.current_pool = device.current_pool;
}

void set_device_pool(Call& call, requests::SetDevicePool& request) {
  require(find_pool(call.session, request.pool).device == request.device);
  call.session.device(request.device).current_pool = request.pool;
}

void get_or_set_pool_attribute(Call& call, requests::GetOrSetPoolAttribute& request) {
  Pool& pool = find_pool(call.session, request.pool);
  require(request.attribute > 0 && request.attribute < pool.attributes.size());
  if (request.should_set != 0) {
    // The only statistics that can be set are the high-water marks, and only to zero.
    const bool is_high_water_mark =
        request.attribute == kReservedMemHigh || request.attribute == kUsedMemHigh;
    require(request.attribute <= kReleaseThreshold || (is_high_water_mark && request.value == 0));
    pool.attributes.at(request.attribute) = request.value;
    set_used_bytes(pool, used_bytes(pool));  // A high-water mark restarts from the current use.
  }
  request.value = pool.attributes.at(request.attribute);
}

// A pool has no cached memory to release, so only the handle is checked.
void trim_pool(Call& call, requests::TrimPool& request) { find_pool(call.session, request.pool); }

void set_pool_access(Call& call, requests::SetPoolAccess& request) {
  Session& session = call.session;
  Pool& pool = find_pool(session, request.pool);
  // The pool's own device must keep full access.
  require(request.device != pool.device || request.access_flags == kReadWriteAccess);
  set_access_flags(session, pool.rights, session.device(pool.device).gpu, request.device,
                   request.access_flags);
  for (const auto& [address, mapping] : session.memory->mappings()) {
    if (mapping.handle == request.pool) session.client.space().set_permissions(address, pool.rights);
  }
}

// The memory is allocated at once, even during a capture, so all launches of the graph use the same memory.
void allocate_in_stream(Call& call, requests::AllocateInStream& request) {
  Session& session = call.session;
  Target target{};
  target.stream = request.stream;
  const std::uint32_t device = device_of(target_context(call, target).handle);
  const Handle pool_handle =
      request.pool != 0 ? request.pool : device_with_pools(session, device).current_pool;
  Pool& pool = find_pool(session, pool_handle);
  if (request.size == 0) return;
  require(request.size <= pool.max_bytes - used_bytes(pool), Status::kOutOfMemory);
  // The empty operation stands for the allocation in the stream, or in the graph during a capture.
  submit(call, target, gpu::NoOperation{});
  gpu::Mapping* mapping =
      session.memory->allocate(*session.device(pool.device).gpu, request.size, gpu::Mapping::Kind::kPool);
  require(mapping != nullptr, Status::kOutOfMemory);
  mapping->handle = pool_handle;
  request.address = mapping->address;
  session.client.space().set_permissions(mapping->address, pool.rights);
  set_used_bytes(pool, used_bytes(pool) + request.size);
}

void free_in_stream(Call& call, requests::FreeInStream& request) {
  Session& session = call.session;
  gpu::Mapping* mapping = session.memory->find(request.address);
  require(mapping != nullptr && mapping->address == request.address);
  require(mapping->kind == gpu::Mapping::Kind::kDevice || is_live_pool_allocation(*mapping));
  Target target{};
  target.stream = request.stream;
  const gpu::Marker last_use = submit(call, target, gpu::NoOperation{});
  // The memory becomes pool memory that belongs to no pool, so that a second free fails while the first is
  // waiting for the stream.
  mapping->kind = gpu::Mapping::Kind::kPool;
  detach_from_pool(session, *mapping);
  if (const std::shared_ptr<Capture>& capture = call.stream(request.stream).capture) {
    // Any launch of the graph may use the memory, so it is freed with the last copy of the graph. The key 0
    // says that the entry is no user object.
    session.graphs.at(capture->graph).retained_objects.emplace(0, make_deferred_free(session, *mapping));
  } else {
    // In CUDA the stream's next allocation could reuse this memory, so it counts as free from now on.
    mapping->memory->count_as_free();
    // The callback does nothing. Its destruction, once the stream has got this far, frees the memory.
    gpu::when_reached(last_use, [deferred_free = make_deferred_free(session, *mapping)] {});
  }
}

}  // namespace

bool is_live_pool_allocation(const gpu::Mapping& mapping) {
  return mapping.kind == gpu::Mapping::Kind::kPool && mapping.handle != 0;
}

void detach_from_pool(Session& session, gpu::Mapping& mapping) {
  const auto pool = session.pools.find(mapping.handle);
  mapping.handle = 0;
  if (pool != session.pools.end()) set_used_bytes(pool->second, used_bytes(pool->second) - mapping.size);
}

std::vector<Handler> pool_handlers() {
  return {
      make_handler(create_pool),
      make_handler(destroy_pool),
      make_handler(get_device_pools),
      make_handler(set_device_pool),
      make_handler(get_or_set_pool_attribute),
      make_handler(trim_pool),
      make_handler(set_pool_access),
      make_handler(allocate_in_stream),
      make_handler(free_in_stream),
  };
}

}  // namespace verbatim::cuda
