// The kinds of memory behind one interface. Not public.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/device.hpp"

namespace gdaki::detail {

inline constexpr std::size_t kPageSize = 4096;

// Zeroed memory, aligned to a page. Copies share it.
class Block {
 public:
  Block() = default;
  Block(Location location, std::size_t bytes);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  Location location() const { return location_; }
  // What the allocator returned, at or before `data`.
  void* base() const { return base_.get(); }

  // Copies from and to host memory. They have finished when they return.
  void write(std::size_t offset, const void* from, std::size_t bytes) const;
  void read(std::size_t offset, void* to, std::size_t bytes) const;
  template <class T>
  void store(std::size_t offset, const T& value) const {
    write(offset, &value, sizeof value);
  }

 private:
  std::byte* range(std::size_t offset, std::size_t bytes) const;
  void copy(void* to, const void* from, std::size_t bytes) const;

  Location location_ = Location::kHost;
  std::size_t size_ = 0;
  std::shared_ptr<void> base_;
  std::byte* data_ = nullptr;
};

// Where the threads that drive a queue keep what is theirs alone.
constexpr Location home_of(Location rings) { return rings == Location::kHost ? rings : Location::kGpu; }

// A copy of `values` for those threads.
template <class T>
Block table_of(Location location, const std::vector<T>& values) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): tables of pointers are meant
  const std::size_t bytes = values.size() * sizeof(T);
  Block block(home_of(location), bytes);
  block.write(0, values.data(), bytes);
  return block;
}

}  // namespace gdaki::detail
