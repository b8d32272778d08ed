#include "emu/gpu/heap.hpp"

#include <sys/mman.h>

namespace verbatim::gpu {
namespace {

using memory::Address;

// The size of a GPU page as GPUDirect RDMA pins it.
constexpr std::uint64_t kPage = 64 << 10;

constexpr Address page_after(Address end) { return (end + 2 * kPage - 1) / kPage * kPage; }

}  // namespace

Pages::Pages(std::uint64_t length, std::uint32_t owner) : size(length), gpu(owner) {
  void* const mapped =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  bytes = mapped != MAP_FAILED ? static_cast<std::byte*>(mapped) : nullptr;
}

Pages::~Pages() {
  if (bytes != nullptr) munmap(bytes, size);
}

Heap::~Heap() {
  for (const auto& [address, block] : blocks_) space_.unmap(address);
}

std::optional<Address> Heap::find_room(Address from, std::uint64_t size) const {
  Address address = page_after(from);
  for (auto block = blocks_.lower_bound(from); block != blocks_.end(); ++block) {
    if (page_after(address + size) <= block->first) break;
    address = page_after(block->first + block->second.pages->size);
  }
  return address + size <= base_ + range_ ? std::optional(address) : std::nullopt;
}

std::optional<Address> Heap::map(Block block) {
  Pages& pages = *block.pages;
  // Addresses are used again as late as possible, so that a stale pointer faults.
  std::optional<Address> address = find_room(next_, pages.size);
  if (!address) address = find_room(base_, pages.size);
  if (!address || pages.bytes == nullptr ||
      !space_.map({*address, pages.size, memory::Region::Kind::kOwned, true, pages.bytes, nullptr, pages.gpu,
                   &pages.aliases})) {
    return std::nullopt;
  }
  next_ = *address + pages.size;
  blocks_[*address] = std::move(block);
  return address;
}

std::optional<Address> Heap::allocate(std::uint64_t size) {
  if (size == 0 || size > capacity_ - used_) return std::nullopt;
  const std::optional<Address> address = map({std::make_shared<Pages>(size, gpu_), 0});
  if (address) used_ += size;
  return address;
}

bool Heap::free(Address address) {
  const std::shared_ptr<Pages> pages = share(address);
  if (!pages) return false;
  space_.unmap(address);
  used_ -= pages->size;
  blocks_.erase(address);
  return true;
}

std::shared_ptr<Pages> Heap::share(Address address) const {
  const auto block = blocks_.find(address);
  return block != blocks_.end() && block->second.opened == 0 ? block->second.pages : nullptr;
}

std::optional<Address> Heap::open(std::shared_ptr<Pages> pages) {
  for (auto& [address, block] : blocks_) {
    if (block.pages != pages) continue;
    ++block.opened;
    return address;
  }
  return map({std::move(pages), 1});
}

bool Heap::close(Address address) {
  const auto block = blocks_.find(address);
  if (block == blocks_.end() || block->second.opened == 0) return false;
  if (--block->second.opened > 0) return true;
  space_.unmap(address);
  blocks_.erase(block);
  return true;
}

}  // namespace verbatim::gpu
