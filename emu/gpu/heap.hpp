#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

// GPU memory of one process. The bytes live in the simulator; the addresses lie in a range that the process
// keeps unmapped, so that a native access to them faults as on hardware. A gap follows each allocation.
class Heap {
 public:
  Heap(memory::AddressSpace& space, memory::Address base, std::uint64_t range, std::uint64_t capacity)
      : space_(space), base_(base), range_(range), capacity_(capacity), next_(base) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  std::optional<memory::Address> allocate(std::uint64_t size);
  [[nodiscard]] bool free(memory::Address address);
  std::uint64_t used() const { return used_; }

 private:
  std::optional<memory::Address> find_room(memory::Address from, std::uint64_t size) const;

  memory::AddressSpace& space_;
  memory::Address base_;
  std::uint64_t range_;
  std::uint64_t capacity_;
  memory::Address next_;
  std::uint64_t used_ = 0;
  std::map<memory::Address, memory::Region> blocks_;
};

}  // namespace verbatim::gpu
