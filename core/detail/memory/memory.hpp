// Allocates host, pinned and GPU memory behind one interface. All of gdaki's rings, tables, buffers and
// windows are MemoryBlocks.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/device.hpp"

namespace gdaki::detail {

inline constexpr std::size_t kPageSize = 4096;

// Zeroed, page-aligned memory. Copies share the memory, and the last copy frees it.
class Block {
 public:
  Block() = default;
  Block(Location location, std::size_t bytes);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  Location location() const { return location_; }
  // The pointer that the allocator returned, which is at or before data().
  void* allocation() const { return allocation_.get(); }

  // These functions copy from and to host memory, and return when the copy has finished. They throw if the
  // range is outside the block.
  void write(std::size_t offset, const void* from, std::size_t bytes) const;
  void read(std::size_t offset, void* to, std::size_t bytes) const;
  template <class T>
  void store(std::size_t offset, const T& value) const {
    write(offset, &value, sizeof value);
  }

 private:
  std::byte* checked_range(std::size_t offset, std::size_t bytes) const;
  void copy(void* to, const void* from, std::size_t bytes) const;

  Location location_ = Location::kHost;
  std::size_t size_ = 0;
  std::shared_ptr<void> allocation_;
  std::byte* data_ = nullptr;
};

// Returns where to allocate memory that the NIC must access. That is `wanted`, except that pinned memory
// replaces GPU memory if the NIC cannot access GPU memory.
Location placement(const Device& device, Location wanted);

// Returns where to keep the data that only the threads of a queue use: on the host for host threads, and in
// GPU memory for kernels.
constexpr Location state_location(Location ring_location) {
  return ring_location == Location::kHost ? Location::kHost : Location::kGpu;
}

// Copies `values` to a new block at state_location(ring_location).
template <class T>
Block table_of(Location ring_location, const std::vector<T>& values) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  const std::size_t bytes = values.size() * sizeof(T);
  Block block(state_location(ring_location), bytes);
  block.write(0, values.data(), bytes);
  return block;
}

}  // namespace gdaki::detail
