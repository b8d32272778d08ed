#include "emu/gpu/memory/virtual_memory.hpp"

namespace verbatim::gpu {
namespace {

using memory::Address;

constexpr Address page_after(Address end) { return (end + 2 * kPageSize - 1) / kPageSize * kPageSize; }

}  // namespace

VirtualMemory::~VirtualMemory() {
  while (!mappings_.empty()) free(mappings_.rbegin()->first);
}

std::optional<Address> VirtualMemory::find_room(Address from, std::uint64_t size) const {
  Address address = page_after(from);
  for (auto next = mappings_.lower_bound(from); next != mappings_.end(); ++next) {
    if (page_after(address + size) <= next->first) break;
    address = page_after(next->first + next->second.size);
  }
  return heap_.holds(address, size + kPageSize) ? std::optional(address) : std::nullopt;
}

Mapping* VirtualMemory::allocate(Gpu& gpu, std::uint64_t size, Mapping::Kind kind, std::uint64_t context) {
  std::shared_ptr<PhysicalMemory> memory = PhysicalMemory::on_gpu(gpu, size);
  return memory ? map_in_heap(std::move(memory), kind, context) : nullptr;
}

Mapping* VirtualMemory::map_in_heap(std::shared_ptr<PhysicalMemory> memory, Mapping::Kind kind,
                                    std::uint64_t context) {
  const std::uint64_t size = memory->size();
  // Addresses are used again as late as possible, so that a stale pointer faults.
  std::optional<Address> address = find_room(next_, size);
  if (!address) address = find_room(heap_.address, size);
  if (!address) return nullptr;
  next_ = *address + size;
  return map({*address, size, kind, context, std::move(memory)});
}

Mapping* VirtualMemory::map(Mapping mapping) {
  using Kind = memory::Region::Kind;
  memory::Region region = mapping.memory
                              ? mapping.memory->region_at(mapping.address, mapping.size)
                              : memory::Region{.base = mapping.address,
                                               .size = mapping.size,
                                               .kind = mapping.device ? Kind::kMmio : Kind::kRemote,
                                               .device = mapping.device.get()};
  if (mapping.kind == Mapping::Kind::kVirtual) region.rights.emplace();
  if (!space_.map(region)) return nullptr;
  mapping.id = ++ids_;
  return &mappings_.emplace(region.base, std::move(mapping)).first->second;
}

void VirtualMemory::free(Address address) {
  if (const auto mapping = mappings_.extract(address)) space_.unmap(address);
}

void VirtualMemory::free_all_of(std::uint64_t context) {
  std::vector<Address> addresses;
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.context == context && mapping.kind != Mapping::Kind::kInternal) addresses.push_back(address);
  }
  for (; !addresses.empty(); addresses.pop_back()) free(addresses.back());
}

Mapping* VirtualMemory::find(Address address) {
  const auto next = mappings_.upper_bound(address);
  if (next == mappings_.begin()) return nullptr;
  Mapping& mapping = std::prev(next)->second;
  return address - mapping.address < mapping.size ? &mapping : nullptr;
}

bool VirtualMemory::reserve(const Range& range) {
  const auto next = reservations_.lower_bound(range.address);
  if (range.address + range.size <= range.address || reservation_at(range.address) ||
      (next != reservations_.end() && range.holds(next->first, 1)))
    return false;
  reservations_[range.address] = range;
  return true;
}

bool VirtualMemory::release(const Range& range) {
  const auto found = reservations_.find(range.address);
  const auto inside = mappings_.lower_bound(range.address);
  if (found == reservations_.end() || found->second.size != range.size ||
      (inside != mappings_.end() && range.holds(inside->first, 1)))
    return false;
  reservations_.erase(found);
  return true;
}

std::optional<VirtualMemory::Range> VirtualMemory::reservation_at(Address address) const {
  const auto next = reservations_.upper_bound(address);
  if (next == reservations_.begin() || !std::prev(next)->second.holds(address, 1)) return std::nullopt;
  return std::prev(next)->second;
}

}  // namespace verbatim::gpu
