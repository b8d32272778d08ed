#include "emu/memory/address_space.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <string>

#include "emu/memory/sparse_fill.hpp"

namespace verbatim::memory {
namespace {

// The size of the largest word that a Watcher can wait on.
constexpr std::uint64_t kMaxWatchBytes = 8;
// A write of at least this size is skipped if it would change nothing. The threshold is arbitrary.
constexpr std::uint64_t kLongWriteBytes = 64 << 10;
// A fill of host memory passes through a buffer of at most this size. A larger buffer takes more memory, but
// fewer writes.
constexpr std::uint64_t kFillChunkBytes = 64 << 10;

// Writes to an owned region, which is one whose bytes are in the simulator's own memory. See Region::Kind.
void write_owned_bytes(std::byte* destination, std::span<const std::byte> data, bool on_gpu) {
  // Skipping an identical write means that a copy between two untouched ranges makes neither take up memory.
  if (data.size() >= kLongWriteBytes && std::memcmp(destination, data.data(), data.size()) == 0) return;
  // Host threads poll the last byte of a message or a CQE, so in host memory the last word is written last.
  const std::size_t tail_bytes = on_gpu ? 0 : std::min(data.size(), sizeof(std::uint64_t));
  const std::size_t head_bytes = data.size() - tail_bytes;
  std::memmove(destination, data.data(), head_bytes);
  std::atomic_thread_fence(std::memory_order_release);
  std::memmove(destination + head_bytes, data.data() + head_bytes, tail_bytes);
}

// Whether the process has mapped all of [address, end) with the permission that is needed.
bool is_mapped_in_process(pid_t pid, Address address, Address end, bool must_be_writable) {
  // Each line starts like "7f0000000000-7f0000021000 rw-p", and the lines are in order of address.
  std::ifstream maps("/proc/" + std::to_string(pid) + "/maps");
  for (std::string line; address < end && std::getline(maps, line);) {
    char* cursor = nullptr;
    const Address mapping_start = std::strtoull(line.c_str(), &cursor, 16);
    const Address mapping_end = std::strtoull(cursor + 1, &cursor, 16);
    if (mapping_end <= address) continue;
    const char* permissions = cursor + 1;
    const bool is_permitted = must_be_writable ? permissions[1] != '-' : permissions[0] != '-';
    if (mapping_start > address || !is_permitted) return false;
    address = mapping_end;
  }
  return true;
}

}  // namespace

void Watcher::watch(AddressSpace& space, Address address, std::uint32_t size, std::uint64_t value) {
  space_ = &space;
  const Watch watch{.watcher = this, .value = value, .serial = space.next_serial_++, .size = size};
  watches_.push_back(space.watches_.emplace(address, watch));
}

void Watcher::cancel() {
  for (const auto watch : watches_) space_->watches_.erase(watch);
  watches_.clear();
}

AddressSpace::~AddressSpace() {
  if (observer_ != nullptr) observer_->closing(*this);
  while (!watches_.empty()) watches_.begin()->second.watcher->cancel();
}

bool AddressSpace::map(const Region& region) {
  if (region.size == 0 || region.base + region.size < region.base) return false;
  const auto next = std::ranges::upper_bound(regions_, region.base, {}, &Region::base);
  if (next != regions_.end() && next->base < region.base + region.size) return false;
  if (next != regions_.begin() && std::prev(next)->contains(region.base, 1)) return false;
  regions_.insert(next, region);
  if (region.aliases != nullptr) region.aliases->push_back({this, region.base});
  return true;
}

void AddressSpace::unmap(Address base) {
  if (const Region* region = find(base, 1)) {
    if (observer_ != nullptr) observer_->unmapping(*this, *region);
    if (region->aliases != nullptr) std::erase(*region->aliases, Alias{this, base});
    regions_.erase(regions_.begin() + (region - regions_.data()));
  }
  // This also wakes every warp or host thread that watches a word of the region, since that word can no
  // longer be read.
  sync_with_process();
}

void AddressSpace::set_permissions(Address base, const GpuPermissions& rights) {
  std::ranges::lower_bound(regions_, base, {}, &Region::base)->permissions = rights;
}

std::uint64_t AddressSpace::contiguous_bytes(Address address, std::uint64_t size) const {
  const Region* region = find(address, 1);
  const bool is_owned = region != nullptr && region->kind == Region::Kind::kOwned;
  return is_owned ? std::min(size, region->size - (address - region->base)) : size;
}

const Region* AddressSpace::find(Address address, std::uint64_t size) const {
  const auto next = std::ranges::upper_bound(regions_, address, {}, &Region::base);
  if (next == regions_.begin() || !std::prev(next)->contains(address, size)) return nullptr;
  return &*std::prev(next);
}

// A range may run through several adjacent owned regions. Returns what is left of it after the last such
// boundary. The part before that is known to be mapped.
AddressSpace::Range AddressSpace::last_contiguous_part(Address address, std::uint64_t size) const {
  while (true) {
    const std::uint64_t length = contiguous_bytes(address, size);
    if (length == size) return {address, size};
    address += length;
    size -= length;
  }
}

bool AddressSpace::is_accessible(Address address, std::uint64_t size) const {
  const Range part = last_contiguous_part(address, size);
  if (part.size == 0 || find(part.address, part.size) != nullptr) return true;
  const Address end = part.address + part.size;
  std::byte probe{};
  return end > part.address && remote_.read(part.address, {&probe, 1}) && remote_.read(end - 1, {&probe, 1});
}

bool AddressSpace::is_pinnable(Address address, std::uint64_t size, bool must_be_writable) const {
  if (!is_accessible(address, size)) return false;
  const Range part = last_contiguous_part(address, size);
  if (part.size == 0 || find(part.address, part.size) != nullptr) return true;
  return is_mapped_in_process(pid(), part.address, part.address + part.size, must_be_writable);
}

bool AddressSpace::read_unobserved(Address address, std::span<std::byte> data,
                                   std::uint64_t remaining_bytes) const {
  const Region* region = find(address, data.size());
  const std::uint64_t length = region == nullptr ? contiguous_bytes(address, data.size()) : data.size();
  if (length < data.size()) {
    return read_unobserved(address, data.first(length)) &&
           read_unobserved(address + length, data.subspan(length), remaining_bytes);
  }
  switch (region != nullptr ? region->kind : Region::Kind::kRemote) {
    case Region::Kind::kOwned:
      std::memmove(data.data(), region->bytes + (address - region->base), data.size());
      return true;
    case Region::Kind::kRemote: return remote_.read(address, data, remaining_bytes);
    case Region::Kind::kMmio: return false;
    case Region::Kind::kSizesOnly: return true;
  }
  return false;
}

bool AddressSpace::read(Address address, std::span<std::byte> data, const Actor& actor,
                        std::uint64_t remaining_bytes) const {
  if (data.empty()) return true;
  if (observer_ != nullptr) observer_->accessed(*this, actor, address, data.size(), /*is_write=*/false);
  return read_unobserved(address, data, remaining_bytes);
}

bool AddressSpace::write(Address address, std::span<const std::byte> data, const Actor& actor, WriteKind kind,
                         std::uint64_t remaining_bytes) {
  if (data.empty()) return true;
  const Region* region = find(address, data.size());
  const std::uint64_t length = region == nullptr ? contiguous_bytes(address, data.size()) : data.size();
  if (length < data.size()) {
    return write(address, data.first(length), actor, WriteKind::kPartial) &&
           write(address + length, data.subspan(length), actor, kind, remaining_bytes);
  }
  if (observer_ != nullptr) observer_->accessed(*this, actor, address, data.size(), /*is_write=*/true);
  switch (region != nullptr ? region->kind : Region::Kind::kRemote) {
    case Region::Kind::kOwned:
      write_owned_bytes(region->bytes + (address - region->base), data, region->on_gpu);
      break;
    case Region::Kind::kRemote:
      if (!remote_.write(address, data, remaining_bytes)) return false;
      break;
    case Region::Kind::kMmio: region->device->store(address - region->base, data); return true;
    case Region::Kind::kSizesOnly: return true;
  }
  // Only the hardware's writes can end a host thread's wait for the hardware, so the driver's do not count.
  const bool wakes_host = kind == WriteKind::kFinal && actor.kind != Actor::Kind::kDriver;
  notify_aliases(region, address, data.size(), wakes_host);
  return true;
}

bool AddressSpace::fill(Address address, std::uint64_t size, std::uint32_t pattern, const Actor& actor) {
  while (size > 0) {
    std::uint64_t length = contiguous_bytes(address, size);
    const Region* region = find(address, length);
    if (region != nullptr && region->on_gpu) {
      if (observer_ != nullptr) observer_->accessed(*this, actor, address, length, /*is_write=*/true);
      fill_sparsely({region->bytes + (address - region->base), length}, pattern);
      notify_aliases(region, address, length, /*wakes_host=*/false);
    } else {
      length = std::min(length, kFillChunkBytes);
      std::vector<std::byte> chunk(length);
      fill_densely(chunk, pattern);
      if (!write(address, chunk, actor)) return false;
    }
    address += length;
    size -= length;
  }
  return true;
}

void AddressSpace::notify_aliases(const Region* region, Address address, std::uint64_t size,
                                  bool wakes_host) {
  const auto notify = [&](AddressSpace& space, Address address_in_space) {
    if (space.listener_ != nullptr && wakes_host && (region == nullptr || !region->on_gpu))
      space.listener_->on_write();
    space.wake_watchers_of(address_in_space, size);
  };
  if (region == nullptr || !region->is_shared()) {
    notify(*this, address);
    return;
  }
  for (const Alias& alias : *region->aliases) notify(*alias.space, alias.base + (address - region->base));
}

// A word that can no longer be read counts as changed.
bool AddressSpace::has_changed(Address address, const Watcher::Watch& watch) const {
  std::uint64_t value = 0;
  const auto bytes = std::as_writable_bytes(std::span(&value, 1)).first(watch.size);
  return !read_unobserved(address, bytes) || value != watch.value;
}

void AddressSpace::wake_watchers_of(Address address, std::uint64_t size) {
  // A watched word may start before the range and reach into it.
  const Address search_start = address - std::min(address, kMaxWatchBytes - 1);
  std::vector<Watcher::Watch> triggered;
  for (auto entry = watches_.lower_bound(search_start);
       entry != watches_.end() && entry->first < address + size; ++entry) {
    if (has_changed(entry->first, entry->second)) triggered.push_back(entry->second);
  }
  if (!triggered.empty()) wake(std::move(triggered));
}

void AddressSpace::sync_with_process(bool keep_read_ahead) {
  remote_.synchronize(keep_read_ahead);
  std::vector<Watcher::Watch> triggered;
  for (auto entry = watches_.begin(); entry != watches_.end();) {
    // GPU memory is skipped: host code cannot store to it, and the kernels of a collective operation may
    // watch thousands of words there.
    const Region* const region = find(entry->first, 1);
    if (region != nullptr && region->on_gpu && region->kind == Region::Kind::kOwned) {
      entry = watches_.lower_bound(region->base + region->size);
      continue;
    }
    if (has_changed(entry->first, entry->second)) triggered.push_back(entry->second);
    ++entry;
  }
  wake(std::move(triggered));
}

void AddressSpace::wake(std::vector<Watcher::Watch> triggered) {
  // Watchers wake in order of creation, because the order of addresses differs from run to run.
  std::ranges::sort(triggered, {}, &Watcher::Watch::serial);
  for (const Watcher::Watch& watch : triggered) {
    const bool is_already_awake = watch.watcher->watches_.empty();
    if (is_already_awake) continue;
    watch.watcher->cancel();
    watch.watcher->changed();
  }
}

}  // namespace verbatim::memory
