#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "emu/nic/commands.hpp"

namespace verbatim::nic {

// Registered memory behind a key, once its domain, bounds and rights have been checked.
struct Mapping {
  memory::AddressSpace* space;
  Address address;
  bool sizes_only;
  bool on_gpu;
};

// As on mlx5, one key serves as lkey and rkey: an index in the upper 24 bits, and a tag that changes when the
// index is used again.
class MemoryKeys {
 public:
  std::uint32_t add(const MemorySpec& spec);
  void remove(std::uint32_t key);

  std::optional<Mapping> resolve(std::uint32_t key, std::uint32_t pd, Address iova, std::uint64_t length,
                                 std::uint8_t access) const {
    const std::uint32_t index = (key >> 8) - kFirstIndex;
    if (index >= entries_.size()) return std::nullopt;
    const Entry& entry = entries_[index];
    const MemorySpec& spec = entry.spec;
    const std::uint64_t offset = iova - spec.iova;
    if (spec.space == nullptr || entry.key != key || spec.pd != pd || (access & ~spec.access) != 0 ||
        offset > spec.length || length > spec.length - offset) {
      return std::nullopt;
    }
    return Mapping{spec.space, spec.address + offset, entry.sizes_only, entry.on_gpu};
  }

 private:
  // Far from the reserved key 0x100, and such that a key with its bytes swapped is not valid.
  static constexpr std::uint32_t kFirstIndex = 0x1800;
  struct Entry {
    MemorySpec spec;
    std::uint32_t key;
    bool sizes_only;
    bool on_gpu;
  };

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::uint8_t next_tag_ = 0x80;
};

}  // namespace verbatim::nic
