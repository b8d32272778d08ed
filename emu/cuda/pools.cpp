// The stream-ordered allocator. A pool here keeps nothing back, so that memory which is used after its free
// always faults.
#include <algorithm>

#include "emu/cuda/session.hpp"

namespace verbatim::cuda {
namespace {

// Of CUmemPool_attribute.
constexpr std::size_t kReleaseThreshold = 4;
constexpr std::size_t kReserved = 5;
constexpr std::size_t kReservedHigh = 6;
constexpr std::size_t kUsed = 7;
constexpr std::size_t kUsedHigh = 8;

Pool& find_pool(Session& session, Handle pool) {
  return look_up(session.pools, pool, request::kInvalidValue);
}

Handle add_pool(Session& session, std::uint32_t device, std::uint64_t max_size) {
  memory::Rights rights;
  rights.set(session.device(device).gpu->id(), true, true);
  const Handle pool = session.new_handle();
  session.pools[pool] = {device, max_size != 0 ? max_size : UINT64_MAX, rights};
  return pool;
}

Device& device_with_pools(Session& session, std::uint32_t ordinal) {
  Device& device = session.device(ordinal);
  if (device.default_pool == 0) device.default_pool = add_pool(session, ordinal, 0);
  if (!session.pools.contains(device.current_pool)) device.current_pool = device.default_pool;
  return device;
}

void set_used(Pool& pool, std::uint64_t bytes) {
  pool.attributes[kUsed] = pool.attributes[kReserved] = bytes;
  for (const std::size_t high : {kUsedHigh, kReservedHigh})
    pool.attributes.at(high) = std::max(pool.attributes.at(high), bytes);
}

// The memory is freed when the last copy of the result goes.
std::shared_ptr<void> free_later(Session& session, const gpu::Mapping& mapping) {
  return {&session, [&session, address = mapping.address, id = mapping.id](void* /*unused*/) {
            const gpu::Mapping* now = session.memory->find(address);
            if (now != nullptr && now->id == id) session.memory->free(address);
          }};
}

void serve(Caller& caller, request::CreatePool& call) {
  call.pool = add_pool(caller.session, call.device, call.max_size);
}

// Its allocations stay until they are freed.
void serve(Caller& caller, request::DestroyPool& call) {
  require(caller.session.device(find_pool(caller.session, call.pool).device).default_pool != call.pool);
  caller.session.pools.erase(call.pool);
}

void serve(Caller& caller, request::GetDevicePools& call) {
  const Device& device = device_with_pools(caller.session, call.device);
  call = {call.device, device.default_pool, device.current_pool};
}

void serve(Caller& caller, request::SetDevicePool& call) {
  require(find_pool(caller.session, call.pool).device == call.device);
  caller.session.device(call.device).current_pool = call.pool;
}

void serve(Caller& caller, request::AccessPoolAttribute& call) {
  Pool& pool = find_pool(caller.session, call.pool);
  require(call.attribute > 0 && call.attribute < pool.attributes.size());
  if (call.sets != 0) {
    const bool resets = (call.attribute == kReservedHigh || call.attribute == kUsedHigh) && call.value == 0;
    require(call.attribute <= kReleaseThreshold || resets);
    pool.attributes.at(call.attribute) = call.value;
    set_used(pool, pool.attributes[kUsed]);
  }
  call.value = pool.attributes.at(call.attribute);
}

void serve(Caller& caller, request::TrimPool& call) { find_pool(caller.session, call.pool); }

void serve(Caller& caller, request::SetPoolAccess& call) {
  Session& session = caller.session;
  Pool& pool = find_pool(session, call.pool);
  require(call.device != pool.device || call.access == 3);
  grant(session, pool.rights, session.device(pool.device).gpu, call.device, call.access);
  for (const auto& [address, mapping] : session.memory->mappings()) {
    if (mapping.handle == call.pool) session.client.space().set_rights(address, pool.rights);
  }
}

// In a capture too, the memory exists from now on, and all launches of the graph use the same.
void serve(Caller& caller, request::AllocateInStream& call) {
  Session& session = caller.session;
  request::Target target{call.stream, 0, {}, 0, 0};
  const std::uint32_t device = request::device_of(context_of(caller, target).handle);
  const Handle handle = call.pool != 0 ? call.pool : device_with_pools(session, device).current_pool;
  Pool& pool = find_pool(session, handle);
  if (call.size == 0) return;
  require(call.size <= pool.max_size - pool.attributes[kUsed], request::kOutOfMemory);
  submit(caller, target, gpu::Nothing{});
  gpu::Mapping* mapping =
      session.memory->allocate(*session.device(pool.device).gpu, call.size, gpu::Mapping::Kind::kPool);
  require(mapping != nullptr, request::kOutOfMemory);
  mapping->handle = handle;
  session.client.space().set_rights(call.address = mapping->address, pool.rights);
  set_used(pool, pool.attributes[kUsed] + call.size);
}

void serve(Caller& caller, request::FreeInStream& call) {
  Session& session = caller.session;
  gpu::Mapping* mapping = session.memory->find(call.address);
  require(mapping != nullptr && mapping->address == call.address &&
          (mapping->kind == gpu::Mapping::Kind::kDevice ||
           (mapping->kind == gpu::Mapping::Kind::kPool && mapping->handle != 0)));
  request::Target target{call.stream, 0, {}, 0, 0};
  const gpu::Marker due = submit(caller, target, gpu::Nothing{});
  mapping->kind = gpu::Mapping::Kind::kPool;
  leave_pool(session, *mapping);
  if (const std::shared_ptr<Capture>& capture = caller.stream(call.stream).capture) {
    session.graphs.at(capture->graph).held.emplace(0, free_later(session, *mapping));
  } else {
    // The stream's next allocation would take the same memory.
    mapping->memory->give_back_room();
    gpu::when_reached(due, [memory = free_later(session, *mapping)] {});
  }
}

}  // namespace

void leave_pool(Session& session, gpu::Mapping& mapping) {
  if (const auto pool = session.pools.find(std::exchange(mapping.handle, 0)); pool != session.pools.end())
    set_used(pool->second, pool->second.attributes[kUsed] - mapping.size);
}

std::vector<Handler> pool_handlers() {
  return {
      handler<request::CreatePool>(serve),          handler<request::DestroyPool>(serve),
      handler<request::GetDevicePools>(serve),      handler<request::SetDevicePool>(serve),
      handler<request::AccessPoolAttribute>(serve), handler<request::TrimPool>(serve),
      handler<request::SetPoolAccess>(serve),       handler<request::AllocateInStream>(serve),
      handler<request::FreeInStream>(serve),
  };
}

}  // namespace verbatim::cuda
