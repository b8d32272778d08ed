#include "core/detail/memory/memory.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/devices/check.hpp"

namespace gdaki::detail {

Block::Block(Location location, std::size_t bytes) : location_(location), size_(bytes) {
  if (bytes > SIZE_MAX / 2) throw Error("cannot allocate " + std::to_string(bytes) + " bytes");
  bytes = std::max<std::size_t>(bytes, 1);
  if (location == Location::kHost) {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    base_ = own(
        pages == MAP_FAILED ? nullptr : pages, [bytes](void* memory) { munmap(memory, bytes); },
        "allocate host memory");
    data_ = static_cast<std::byte*>(pages);
    return;
  }
  // CUDA promises only 256 bytes of alignment.
  std::size_t room = bytes + kPageSize;
  base_ = location == Location::kGpu ? gpu::allocate(room) : gpu::allocate_pinned(room);
  void* start = base_.get();
  data_ = static_cast<std::byte*>(std::align(kPageSize, bytes, start, room));
}

std::byte* Block::range(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    throw Error(std::to_string(bytes) + " bytes at offset " + std::to_string(offset) +
                " do not fit in a buffer of " + std::to_string(size_));
  }
  return data_ + offset;
}

void Block::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return;
  if (location_ == Location::kGpu) return gpu::copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void Block::write(std::size_t offset, const void* from, std::size_t bytes) const {
  copy(range(offset, bytes), from, bytes);
}

void Block::read(std::size_t offset, void* to, std::size_t bytes) const {
  copy(to, range(offset, bytes), bytes);
}

}  // namespace gdaki::detail
