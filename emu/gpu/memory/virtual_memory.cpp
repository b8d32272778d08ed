#include "emu/gpu/memory/virtual_memory.hpp"

#include <ranges>

namespace verbatim::gpu {
namespace {

using memory::Address;

// Returns the first page boundary that leaves a full unmapped page after `end`.
constexpr Address skip_guard_page(Address end) { return (end + 2 * kPageSize - 1) / kPageSize * kPageSize; }

memory::Region make_region_for(const Mapping& mapping) {
  using Kind = memory::Region::Kind;
  if (mapping.memory) return mapping.memory->make_region(mapping.address, mapping.size);
  return {.base = mapping.address,
          .size = mapping.size,
          .kind = mapping.device ? Kind::kMmio : Kind::kRemote,
          .device = mapping.device.get()};
}

}  // namespace

VirtualMemory::~VirtualMemory() {
  while (!mappings_.empty()) free(mappings_.rbegin()->first);
}

std::optional<Address> VirtualMemory::find_free_heap_address(Address search_start, std::uint64_t size) const {
  Address address = skip_guard_page(search_start);
  for (auto next = mappings_.lower_bound(search_start); next != mappings_.end(); ++next) {
    const Mapping& mapping = next->second;
    if (skip_guard_page(address + size) <= mapping.address) break;
    address = skip_guard_page(mapping.address + mapping.size);
  }
  if (!heap_.holds(address, size + kPageSize)) return std::nullopt;
  return address;
}

Mapping* VirtualMemory::allocate(Gpu& gpu, std::uint64_t size, Mapping::Kind kind, std::uint64_t context_id) {
  std::shared_ptr<PhysicalMemory> memory = PhysicalMemory::on_gpu(gpu, size);
  return memory ? map_in_heap(std::move(memory), kind, context_id) : nullptr;
}

Mapping* VirtualMemory::map_in_heap(std::shared_ptr<PhysicalMemory> memory, Mapping::Kind kind,
                                    std::uint64_t context_id) {
  const std::uint64_t size = memory->size();
  // Freed addresses are reused as late as possible, so that a dangling pointer faults.
  std::optional<Address> address = find_free_heap_address(next_heap_address_, size);
  if (!address) address = find_free_heap_address(heap_.address, size);
  if (!address) return nullptr;
  next_heap_address_ = *address + size;
  return map(
      {.address = *address, .size = size, .kind = kind, .context = context_id, .memory = std::move(memory)});
}

Mapping* VirtualMemory::map(Mapping mapping) {
  memory::Region region = make_region_for(mapping);
  // After cuMemMap, no GPU has access until the program calls cuMemSetAccess.
  if (mapping.kind == Mapping::Kind::kVirtual) region.rights.emplace();
  if (!space_.map(region)) return nullptr;
  mapping.id = ++last_mapping_id_;
  return &mappings_.emplace(region.base, std::move(mapping)).first->second;
}

void VirtualMemory::free(Address address) {
  // `removed` keeps the memory alive until the address space has unmapped it.
  const auto removed = mappings_.extract(address);
  if (removed) space_.unmap(address);
}

void VirtualMemory::free_all_of(std::uint64_t context_id) {
  std::vector<Address> addresses;
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.context == context_id && mapping.kind != Mapping::Kind::kInternal)
      addresses.push_back(address);
  }
  for (const Address address : std::views::reverse(addresses)) free(address);
}

Mapping* VirtualMemory::find(Address address) {
  const auto next = mappings_.upper_bound(address);
  if (next == mappings_.begin()) return nullptr;
  Mapping& mapping = std::prev(next)->second;
  return address - mapping.address < mapping.size ? &mapping : nullptr;
}

bool VirtualMemory::reserve(const Range& range) {
  const bool is_empty_or_wraps = range.address + range.size <= range.address;
  const auto next = reservations_.lower_bound(range.address);
  const bool overlaps_next = next != reservations_.end() && range.holds(next->first, /*length=*/1);
  if (is_empty_or_wraps || overlaps_next || reservation_at(range.address)) return false;
  reservations_[range.address] = range;
  return true;
}

bool VirtualMemory::release(const Range& range) {
  const auto reservation = reservations_.find(range.address);
  if (reservation == reservations_.end() || reservation->second.size != range.size) return false;
  const auto first_mapping = mappings_.lower_bound(range.address);
  if (first_mapping != mappings_.end() && range.holds(first_mapping->first, /*length=*/1)) return false;
  reservations_.erase(reservation);
  return true;
}

std::optional<VirtualMemory::Range> VirtualMemory::reservation_at(Address address) const {
  const auto next = reservations_.upper_bound(address);
  if (next == reservations_.begin()) return std::nullopt;
  const Range& reservation = std::prev(next)->second;
  if (!reservation.holds(address, /*length=*/1)) return std::nullopt;
  return reservation;
}

}  // namespace verbatim::gpu
