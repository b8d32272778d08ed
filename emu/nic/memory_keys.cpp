#include "emu/nic/memory_keys.hpp"

#include <cerrno>

namespace verbatim::nic {

std::uint32_t MemoryKeys::add(const MemorySpec& spec) {
  const bool remote_changes = (spec.access & (kRemoteWrite | kRemoteAtomic)) != 0;
  require(!remote_changes || (spec.access & kLocalWrite) != 0, EINVAL, "remote write needs local write");
  require(spec.length > 0 && spec.iova + spec.length > spec.iova, EINVAL, "bad length");
  require(spec.space->reachable(spec.address, spec.length), EFAULT, "the memory is not mapped");
  if (free_.empty()) {
    require(entries_.size() + kFirstIndex < 1U << 24, ENOMEM, "no key is left");
    free_.push_back(static_cast<std::uint32_t>(entries_.size()));
    entries_.emplace_back();
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  const memory::Region* region = spec.space->find(spec.address, spec.length);
  entries_[index] = {spec, (index + kFirstIndex) << 8 | next_tag_++,
                     region != nullptr && region->kind == memory::Region::Kind::kSizesOnly,
                     region != nullptr && region->on_gpu};
  return entries_[index].key;
}

void MemoryKeys::remove(std::uint32_t key) {
  const std::uint32_t index = (key >> 8) - kFirstIndex;
  entries_.at(index).spec.space = nullptr;
  free_.push_back(index);
}

}  // namespace verbatim::nic
