#include "emu/nic/memory/memory_keys.hpp"

#include <cerrno>

namespace verbatim::nic {

MemoryKeys::Entry MemoryKeys::region_of(const MemorySpec& spec) {
  const bool remote_changes = (spec.access & (kRemoteWrite | kRemoteAtomic)) != 0;
  require(!remote_changes || (spec.access & kLocalWrite) != 0, EINVAL, "remote write needs local write");
  require(spec.length > 0 && spec.iova + spec.length > spec.iova, EINVAL, "bad length");
  require(spec.space->reachable(spec.address, spec.length), EFAULT, "the memory is not mapped");
  const memory::Region* region = spec.space->find(spec.address, spec.length);
  return {spec,
          0,
          Kind::kRegion,
          true,
          region != nullptr && region->kind == memory::Region::Kind::kSizesOnly,
          region != nullptr && region->on_gpu};
}

std::uint32_t MemoryKeys::insert(Entry entry) {
  if (free_.empty()) {
    require(entries_.size() + kFirstIndex < 1U << 24, ENOMEM, "no key is left");
    free_.push_back(static_cast<std::uint32_t>(entries_.size()));
    entries_.emplace_back();
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  entry.key = (index + kFirstIndex) << 8 | next_tag_++;
  entries_[index] = entry;
  return entry.key;
}

std::uint32_t MemoryKeys::add(const MemorySpec& spec) { return insert(region_of(spec)); }

void MemoryKeys::replace(std::uint32_t key, const MemorySpec& spec) {
  (entries_.at(index_of(key)) = region_of(spec)).key = key;
}

std::uint32_t MemoryKeys::add_window(std::uint32_t pd, bool type2) {
  return insert({.spec = {.pd = pd}, .kind = type2 ? Kind::kType2Window : Kind::kType1Window});
}

std::uint32_t MemoryKeys::add_indirect(std::uint32_t pd, const Binding& binding) {
  Entry& entry = entries_[index_of(add_window(pd, false))];
  entry.spec = {nullptr, pd, binding.address, binding.length, binding.iova, binding.access};
  entry.valid = true;
  entry.region = binding.region;
  return entry.key = (entry.key & ~0xffU) | binding.tag;
}

void MemoryKeys::remove(std::uint32_t key) {
  entries_.at(index_of(key)) = {};
  free_.push_back(index_of(key));
}

MemoryKeys::Entry* MemoryKeys::find_window(std::uint32_t key, std::uint32_t pd) {
  if (index_of(key) >= entries_.size()) return nullptr;
  Entry& entry = entries_[index_of(key)];
  return entry.kind != Kind::kRegion && entry.kind != Kind::kUnused && entry.spec.pd == pd ? &entry : nullptr;
}

bool MemoryKeys::bind(const Binding& binding, Domain domain) {
  Entry* window = find_window(binding.window, domain.pd);
  if (window == nullptr ||
      (window->valid && (binding.must_be_free || (binding.must_be_own && window->qp != domain.qp))))
    return false;
  window->spec = {nullptr, domain.pd, binding.address, binding.length, binding.iova, binding.access};
  window->key = (window->key & ~0xffU) | binding.tag;
  window->valid = !binding.frees;
  window->region = binding.region;
  window->qp = binding.qp;
  return true;
}

bool MemoryKeys::invalidate(std::uint32_t key, Domain domain) {
  Entry* window = find_window(key, domain.pd);
  if (window == nullptr || window->kind != Kind::kType2Window || window->key != key ||
      (window->valid && window->qp != domain.qp))
    return false;
  window->valid = false;
  return true;
}

// The window gives the remote rights. Its region need only let the NIC read or write.
std::optional<Mapping> MemoryKeys::through_window(const Entry& window, Domain domain, Address iova,
                                                  std::uint64_t length, std::uint8_t access) const {
  if (window.qp != Binding::kAnyQp && window.qp != domain.qp) return std::nullopt;
  const Address inner = window.at(iova).address;
  const Entry* region = allowing(window.region, domain.pd, inner, length,
                                 (access & ~kRemoteRead) != 0 ? kLocalWrite : kLocalRead);
  if (region == nullptr || region->kind != Kind::kRegion) return std::nullopt;
  return region->at(inner);
}

}  // namespace verbatim::nic
