#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

// The bytes of one allocation. They last while any process has them mapped.
struct Pages {
  Pages(std::uint64_t length, std::uint32_t owner);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* bytes;  // null if the simulator's memory has run out
  std::uint64_t size;
  std::uint32_t gpu;
  memory::Aliases aliases;
};

// One GPU's memory in one process. The bytes live in the simulator; the addresses lie in a range that the
// process keeps unmapped, so that a native access to them faults as on hardware. A gap follows each
// allocation.
class Heap {
 public:
  Heap(memory::AddressSpace& space, memory::Address base, std::uint64_t range, std::uint32_t gpu,
       std::uint64_t capacity)
      : space_(space), base_(base), range_(range), gpu_(gpu), capacity_(capacity), next_(base) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  std::optional<memory::Address> allocate(std::uint64_t size);
  [[nodiscard]] bool free(memory::Address address);
  std::uint64_t used() const { return used_; }

  // The allocation that starts there, or null.
  std::shared_ptr<Pages> share(memory::Address address) const;
  // Maps another process's allocation. Doing so again gives the same address, and needs another `close`.
  std::optional<memory::Address> open(std::shared_ptr<Pages> pages);
  [[nodiscard]] bool close(memory::Address address);

 private:
  struct Block {
    std::shared_ptr<Pages> pages;
    std::uint32_t opened;  // 0 for an allocation of this process
  };
  std::optional<memory::Address> find_room(memory::Address from, std::uint64_t size) const;
  std::optional<memory::Address> map(Block block);

  memory::AddressSpace& space_;
  memory::Address base_;
  std::uint64_t range_;
  std::uint32_t gpu_;
  std::uint64_t capacity_;
  memory::Address next_;
  std::uint64_t used_ = 0;
  std::map<memory::Address, Block> blocks_;
};

}  // namespace verbatim::gpu
