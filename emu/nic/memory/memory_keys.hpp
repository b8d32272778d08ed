#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "emu/nic/commands.hpp"
#include "emu/sim/prefetch.hpp"

namespace verbatim::nic {

// Registered memory behind a key, once its domain, bounds and rights have been checked.
struct Mapping {
  memory::AddressSpace* space;
  Address address;
  bool sizes_only;
  bool on_gpu;
};

// Who uses a key.
struct Domain {
  std::uint32_t pd;
  std::uint32_t qp;
};

// What a UMR WQE does to a memory window.
struct Binding {
  static constexpr std::uint32_t kAnyQp = 0xffffff;
  std::uint32_t window = 0;  // its key; the tag is not compared
  std::uint8_t tag = 0;      // the new one
  std::uint8_t access = 0;
  bool frees = false;
  bool must_be_free = false;
  bool must_be_own = false;  // bound through the QP that posts this
  std::uint32_t qp = kAnyQp;
  std::uint32_t region = 0;
  Address address = 0;  // in the region
  Address iova = 0;
  std::uint64_t length = 0;
};

// As on mlx5, one key serves as lkey and rkey: an index in the upper 24 bits, and a tag that changes when the
// index is used again.
class MemoryKeys {
 public:
  std::uint32_t add(const MemorySpec& spec);
  // The key stays the same.
  void replace(std::uint32_t key, const MemorySpec& spec);
  const MemorySpec& spec(std::uint32_t key) const { return entries_.at(index_of(key)).spec; }
  // Null unless the key is valid.
  const MemorySpec* find(std::uint32_t key) const {
    const Entry* entry = index_of(key) < entries_.size() ? &entries_[index_of(key)] : nullptr;
    return entry != nullptr && entry->valid && entry->key == key ? &entry->spec : nullptr;
  }
  // Whether some key lets a peer change that byte.
  bool exposes(const memory::AddressSpace& space, Address address) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
      return entry.valid && entry.spec.space == &space && address - entry.spec.address < entry.spec.length &&
             (entry.spec.access & (kRemoteWrite | kRemoteAtomic)) != 0;
    });
  }
  // The peer may invalidate one of type 2.
  std::uint32_t add_window(std::uint32_t pd, bool type2);
  // A key that shows a range of a region at other addresses. Its owner chooses the tag.
  std::uint32_t add_indirect(std::uint32_t pd, const Binding& binding);
  void remove(std::uint32_t key);

  // Like the hardware, this looks at the window alone. The region's bounds and rights count at each access.
  [[nodiscard]] bool bind(const Binding& binding, Domain domain);
  [[nodiscard]] bool invalidate(std::uint32_t key, Domain domain);

  // The newest key is the likeliest.
  void prefetch_last() const {
    if (!entries_.empty()) sim::fetch_ahead(&entries_.back().valid);
  }

  std::optional<Mapping> resolve(std::uint32_t key, Domain domain, Address iova, std::uint64_t length,
                                 std::uint8_t access) const {
    const Entry* entry = allowing(key, domain.pd, iova, length, access);
    if (entry == nullptr) return std::nullopt;
    return entry->kind == Kind::kRegion ? entry->at(iova)
                                        : through_window(*entry, domain, iova, length, access);
  }

 private:
  // Far from the reserved key 0x100, and such that a key with its bytes swapped is not valid.
  static constexpr std::uint32_t kFirstIndex = 0x1800;
  enum class Kind : std::uint8_t { kRegion, kType1Window, kType2Window, kUnused };
  struct Entry {
    MemorySpec spec{};
    std::uint32_t key = 0;
    Kind kind = Kind::kUnused;
    bool valid = false;
    bool sizes_only = false;
    bool on_gpu = false;
    std::uint32_t region = 0;  // these two of a window
    std::uint32_t qp = Binding::kAnyQp;

    Mapping at(Address iova) const {
      return {spec.space, spec.address + (iova - spec.iova), sizes_only, on_gpu};
    }
  };

  static std::uint32_t index_of(std::uint32_t key) { return (key >> 8) - kFirstIndex; }
  const Entry* allowing(std::uint32_t key, std::uint32_t pd, Address iova, std::uint64_t length,
                        std::uint8_t access) const {
    if (index_of(key) >= entries_.size()) return nullptr;
    const Entry& entry = entries_[index_of(key)];
    const MemorySpec& spec = entry.spec;
    const std::uint64_t offset = iova - spec.iova;
    const bool allows = entry.valid && entry.key == key && spec.pd == pd && (access & ~spec.access) == 0 &&
                        offset <= spec.length && length <= spec.length - offset;
    return allows ? &entry : nullptr;
  }
  std::optional<Mapping> through_window(const Entry& window, Domain domain, Address iova,
                                        std::uint64_t length, std::uint8_t access) const;
  Entry* find_window(std::uint32_t key, std::uint32_t pd);
  std::uint32_t insert(Entry entry);
  static Entry region_of(const MemorySpec& spec);

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::uint8_t next_tag_ = 0x80;
};

}  // namespace verbatim::nic
