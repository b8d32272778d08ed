#include "emu/nic/memory/memory_keys.hpp"

#include <algorithm>
#include <cerrno>

namespace verbatim::nic {
namespace {

bool lets_peer_write(const MemorySpec& spec) { return (spec.access & (kRemoteWrite | kRemoteAtomic)) != 0; }

}  // namespace

MemoryKeys::Entry MemoryKeys::make_region(const MemorySpec& spec) {
  require(!lets_peer_write(spec) || (spec.access & kLocalWrite) != 0, EINVAL,
          "remote write needs local write");
  require(spec.length > 0 && spec.iova + spec.length > spec.iova, EINVAL, "bad length");
  require(spec.space->is_accessible(spec.address, spec.length), EFAULT, "the memory is not mapped");
  const memory::Region* region = spec.space->find(spec.address, spec.length);
  return {.spec = spec,
          .kind = Kind::kRegion,
          .is_valid = true,
          .sizes_only = region != nullptr && region->kind == memory::Region::Kind::kSizesOnly,
          .on_gpu = region != nullptr && region->on_gpu};
}

std::uint32_t MemoryKeys::insert(Entry entry) {
  if (free_indexes_.empty()) {
    require(entries_.size() + kFirstIndex <= UINT32_MAX >> kTagBits, ENOMEM, "no key is left");
    free_indexes_.push_back(static_cast<std::uint32_t>(entries_.size()));
    entries_.emplace_back();
  }
  const std::uint32_t index = free_indexes_.back();
  free_indexes_.pop_back();
  entry.key = (index + kFirstIndex) << kTagBits | next_tag_++;
  entries_[index] = entry;
  return entry.key;
}

std::uint32_t MemoryKeys::add(const MemorySpec& spec) { return insert(make_region(spec)); }

void MemoryKeys::replace(std::uint32_t key, const MemorySpec& spec) {
  Entry entry = make_region(spec);
  entry.key = key;
  entries_.at(index_of(key)) = entry;
}

std::uint32_t MemoryKeys::add_window(std::uint32_t pd, bool is_type2) {
  return insert({.spec = {.pd = pd}, .kind = is_type2 ? Kind::kType2Window : Kind::kType1Window});
}

void MemoryKeys::Entry::apply(const WindowBinding& binding) {
  spec = {.pd = spec.pd,
          .address = binding.address,
          .length = binding.length,
          .iova = binding.iova,
          .access = binding.access};
  key = key >> kTagBits << kTagBits | binding.tag;
  is_valid = !binding.frees;
  region = binding.region;
  qp = binding.qp;
}

std::uint32_t MemoryKeys::add_indirect(std::uint32_t pd, const WindowBinding& binding) {
  Entry& entry = entries_[index_of(add_window(pd, /*is_type2=*/false))];
  entry.apply(binding);
  return entry.key;
}

void MemoryKeys::remove(std::uint32_t key) {
  entries_.at(index_of(key)) = {};
  free_indexes_.push_back(index_of(key));
}

const MemorySpec* MemoryKeys::find(std::uint32_t key) const {
  if (index_of(key) >= entries_.size()) return nullptr;
  const Entry& entry = entries_[index_of(key)];
  return entry.is_valid && entry.key == key ? &entry.spec : nullptr;
}

bool MemoryKeys::is_remotely_writable(const memory::AddressSpace& space, Address address) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    const MemorySpec& spec = entry.spec;
    // The subtraction wraps to a huge value for an address below the start.
    return entry.is_valid && spec.space == &space && address - spec.address < spec.length &&
           lets_peer_write(spec);
  });
}

MemoryKeys::Entry* MemoryKeys::find_window(std::uint32_t key, std::uint32_t pd) {
  if (index_of(key) >= entries_.size()) return nullptr;
  Entry& entry = entries_[index_of(key)];
  const bool is_window = entry.kind == Kind::kType1Window || entry.kind == Kind::kType2Window;
  return is_window && entry.spec.pd == pd ? &entry : nullptr;
}

bool MemoryKeys::bind(const WindowBinding& binding, Accessor accessor) {
  Entry* window = find_window(binding.window, accessor.pd);
  if (window == nullptr) return false;
  if (window->is_valid && binding.must_be_free) return false;
  if (window->is_valid && binding.must_be_on_this_qp && window->qp != accessor.qp) return false;
  window->apply(binding);
  return true;
}

bool MemoryKeys::invalidate(std::uint32_t key, Accessor accessor) {
  Entry* window = find_window(key, accessor.pd);
  if (window == nullptr || window->kind != Kind::kType2Window || window->key != key) return false;
  if (window->is_valid && window->qp != accessor.qp) return false;
  window->is_valid = false;
  return true;
}

// The window grants the remote rights. Its region only has to let the NIC itself read or write.
std::optional<Mapping> MemoryKeys::resolve_window(const Entry& window, Accessor accessor, Address iova,
                                                  std::uint64_t length, std::uint8_t access) const {
  if (window.qp != WindowBinding::kAnyQp && window.qp != accessor.qp) return std::nullopt;
  const Address region_address = window.mapping_at(iova).address;
  const bool writes = (access & ~kRemoteRead) != 0;
  const Entry* region =
      find_allowing(window.region, accessor.pd, region_address, length, writes ? kLocalWrite : kLocalRead);
  if (region == nullptr || region->kind != Kind::kRegion) return std::nullopt;
  return region->mapping_at(region_address);
}

}  // namespace verbatim::nic
