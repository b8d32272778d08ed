#include "emu/gpu/heap.hpp"

#include <sys/mman.h>

namespace verbatim::gpu {
namespace {

using memory::Address;

// The size of a GPU page as GPUDirect RDMA pins it.
constexpr std::uint64_t kPage = 64 << 10;

constexpr Address page_after(Address end) { return (end + 2 * kPage - 1) / kPage * kPage; }

}  // namespace

Heap::~Heap() {
  while (!blocks_.empty()) static_cast<void>(free(blocks_.begin()->first));
}

std::optional<Address> Heap::find_room(Address from, std::uint64_t size) const {
  Address address = page_after(from);
  for (auto block = blocks_.lower_bound(from); block != blocks_.end(); ++block) {
    if (page_after(address + size) <= block->first) break;
    address = page_after(block->first + block->second.size);
  }
  return address + size <= base_ + range_ ? std::optional(address) : std::nullopt;
}

std::optional<Address> Heap::allocate(std::uint64_t size) {
  if (size == 0 || size > capacity_ - used_) return std::nullopt;
  // Addresses are used again as late as possible, so that a stale pointer faults.
  std::optional<Address> address = find_room(next_, size);
  if (!address) address = find_room(base_, size);
  if (!address) return std::nullopt;
  void* bytes =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) return std::nullopt;
  const memory::Region region{*address, size, memory::Region::Kind::kOwned, true,
                              static_cast<std::byte*>(bytes)};
  if (!space_.map(region)) {
    munmap(bytes, size);
    return std::nullopt;
  }
  blocks_[*address] = region;
  used_ += size;
  next_ = *address + size;
  return address;
}

bool Heap::free(Address address) {
  const auto block = blocks_.find(address);
  if (block == blocks_.end()) return false;
  space_.unmap(address);
  munmap(block->second.bytes, block->second.size);
  used_ -= block->second.size;
  blocks_.erase(block);
  return true;
}

}  // namespace verbatim::gpu
