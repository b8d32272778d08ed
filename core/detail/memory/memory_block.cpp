#include <sys/mman.h>

#include <algorithm>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/rdma_errors.hpp"
#include "core/detail/memory/memory.hpp"

namespace gdaki::detail {

Block::Block(Location location, std::size_t bytes) : location_(location), size_(bytes) {
  // This limit keeps the padding below from overflowing.
  if (bytes > SIZE_MAX / 2) throw Error("cannot allocate " + std::to_string(bytes) + " bytes");
  bytes = std::max<std::size_t>(bytes, 1);
  if (location == Location::kHost) {
    void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto unmap = [bytes](void* memory) { munmap(memory, bytes); };
    allocation_ = own_or_throw(pages == MAP_FAILED ? nullptr : pages, unmap, "allocate host memory");
    data_ = static_cast<std::byte*>(pages);
    return;
  }
  // CUDA guarantees only 256 bytes of alignment, so allocate an extra page.
  std::size_t padded_bytes = bytes + kPageSize;
  allocation_ = location == Location::kGpu ? gpu::allocate(padded_bytes) : gpu::allocate_pinned(padded_bytes);
  void* start = allocation_.get();
  data_ = static_cast<std::byte*>(std::align(kPageSize, bytes, start, padded_bytes));
}

std::byte* Block::checked_range(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    throw Error(std::to_string(bytes) + " bytes at offset " + std::to_string(offset) +
                " do not fit in a buffer of " + std::to_string(size_) + " bytes");
  }
  return data_ + offset;
}

void Block::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return;
  if (location_ == Location::kGpu) {
    gpu::copy(to, from, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Block::write(std::size_t offset, const void* from, std::size_t bytes) const {
  copy(checked_range(offset, bytes), from, bytes);
}

void Block::read(std::size_t offset, void* to, std::size_t bytes) const {
  copy(to, checked_range(offset, bytes), bytes);
}

}  // namespace gdaki::detail
