// The NIC's table of memory keys: memory regions, and the memory windows that are bound to them. As on mlx5,
// one key serves as both lkey and rkey. Its upper 24 bits are an index, and its low byte is a tag that
// changes when the index is used again.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "emu/nic/commands.hpp"

namespace verbatim::nic {

// The memory behind a key, after its protection domain, bounds and access rights have been checked.
struct Mapping {
  memory::AddressSpace* space;
  Address address;
  bool sizes_only;  // the memory has a size but no contents, as that of `model` ranks
  bool on_gpu;
};

// The QP that uses a key, and the protection domain that it uses the key in.
struct Accessor {
  std::uint32_t pd;
  std::uint32_t qp;
};

// What a UMR (user-mode memory registration) WQE does to a memory window.
struct WindowBinding {
  static constexpr std::uint32_t kAnyQp = 0xffffff;

  std::uint32_t window = 0;  // the window's key, whose tag is not compared
  std::uint8_t tag = 0;      // the window's new tag
  std::uint8_t access = 0;
  bool frees = false;               // it invalidates the window
  bool must_be_free = false;        // it fails if the window is bound
  bool must_be_on_this_qp = false;  // it fails if the window is bound to another QP
  std::uint32_t qp = kAnyQp;        // the only QP that may use the window
  std::uint32_t region = 0;         // the key of the region
  Address address = 0;              // where the window starts, in the region's addresses
  Address iova = 0;                 // the same place, in the window's addresses
  std::uint64_t length = 0;
};

class MemoryKeys {
 public:
  // Registers a region, and returns its key.
  std::uint32_t add(const MemorySpec& spec);
  // Registers a region again, under the same key.
  void replace(std::uint32_t key, const MemorySpec& spec);
  // Only a window of type 2 can be invalidated by the peer.
  std::uint32_t add_window(std::uint32_t pd, bool is_type2);
  // An indirect key shows a range of a region at other addresses. Its owner chooses the tag.
  std::uint32_t add_indirect(std::uint32_t pd, const WindowBinding& binding);
  void remove(std::uint32_t key);

  const MemorySpec& spec(std::uint32_t key) const { return entries_.at(index_of(key)).spec; }
  // Returns null unless the key is valid.
  const MemorySpec* find(std::uint32_t key) const;
  // Whether any key lets a peer change this byte.
  bool is_remotely_writable(const memory::AddressSpace& space, Address address) const;

  // Like hardware, this checks only the window. The region's bounds and rights are checked at each access.
  [[nodiscard]] bool bind(const WindowBinding& binding, Accessor accessor);
  [[nodiscard]] bool invalidate(std::uint32_t key, Accessor accessor);

  // Returns nothing if the access is not allowed.
  std::optional<Mapping> resolve(std::uint32_t key, Accessor accessor, Address iova, std::uint64_t length,
                                 std::uint8_t access) const {
    const Entry* entry = find_allowing(key, accessor.pd, iova, length, access);
    if (entry == nullptr) return std::nullopt;
    if (entry->kind == Kind::kRegion) return entry->mapping_at(iova);
    return resolve_window(*entry, accessor, iova, length, access);
  }

 private:
  static constexpr unsigned kTagBits = 8;
  // The index of the first key. It is far from mlx5's reserved key 0x100, and is chosen so that a key with
  // its bytes swapped is not valid.
  static constexpr std::uint32_t kFirstIndex = 0x1800;

  enum class Kind : std::uint8_t { kRegion, kType1Window, kType2Window, kUnused };
  struct Entry {
    MemorySpec spec{};
    std::uint32_t key = 0;
    Kind kind = Kind::kUnused;
    bool is_valid = false;
    bool sizes_only = false;
    bool on_gpu = false;
    // Only windows use these two.
    std::uint32_t region = 0;
    std::uint32_t qp = WindowBinding::kAnyQp;

    Mapping mapping_at(Address iova) const {
      return {.space = spec.space,
              .address = spec.address + (iova - spec.iova),
              .sizes_only = sizes_only,
              .on_gpu = on_gpu};
    }
    void apply(const WindowBinding& binding);
  };

  // A key below the first one wraps to a huge index, which the callers' range checks refuse.
  static std::uint32_t index_of(std::uint32_t key) { return (key >> kTagBits) - kFirstIndex; }
  const Entry* find_allowing(std::uint32_t key, std::uint32_t pd, Address iova, std::uint64_t length,
                             std::uint8_t access) const {
    if (index_of(key) >= entries_.size()) return nullptr;
    const Entry& entry = entries_[index_of(key)];
    const MemorySpec& spec = entry.spec;
    if (!entry.is_valid || entry.key != key || spec.pd != pd || (access & ~spec.access) != 0) return nullptr;
    const std::uint64_t offset = iova - spec.iova;  // wraps to a huge value below the start
    return offset <= spec.length && length <= spec.length - offset ? &entry : nullptr;
  }
  std::optional<Mapping> resolve_window(const Entry& window, Accessor accessor, Address iova,
                                        std::uint64_t length, std::uint8_t access) const;
  Entry* find_window(std::uint32_t key, std::uint32_t pd);
  std::uint32_t insert(Entry entry);
  static Entry make_region(const MemorySpec& spec);

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_indexes_;
  // The low byte of the next key. Its first value is arbitrary.
  std::uint8_t next_tag_ = 0x80;
};

}  // namespace verbatim::nic
