#include "emu/memory/address_space.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <string>

#include "emu/memory/sparse_fill.hpp"

namespace verbatim::memory {
namespace {

constexpr std::uint64_t kLargestWatch = 8;
constexpr std::uint64_t kLongWrite = 64 << 10;

void overwrite(std::byte* bytes, std::span<const std::byte> data, bool on_gpu) {
  // A copy from one untouched range to another then leaves both free of cost.
  if (data.size() >= kLongWrite && std::memcmp(bytes, data.data(), data.size()) == 0) return;
  // Host threads poll the last byte of a message or a CQE.
  const std::size_t last = on_gpu ? 0 : std::min(data.size(), sizeof(std::uint64_t));
  std::memmove(bytes, data.data(), data.size() - last);
  std::atomic_thread_fence(std::memory_order_release);
  std::memmove(bytes + data.size() - last, data.last(last).data(), last);
}

}  // namespace

void Watcher::watch(AddressSpace& space, Address address, std::uint32_t size, std::uint64_t value) {
  space_ = &space;
  watches_.push_back(space.watches_.emplace(address, Watch{this, value, space.next_serial_++, size}));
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
  if (next != regions_.begin() && std::prev(next)->holds(region.base, 1)) return false;
  regions_.insert(next, region);
  if (region.aliases != nullptr) region.aliases->emplace_back(this, region.base);
  return true;
}

void AddressSpace::unmap(Address base) {
  const Region* region = find(base, 1);
  if (region != nullptr && observer_ != nullptr) observer_->unmapping(*this, *region);
  if (region != nullptr && region->aliases != nullptr) std::erase(*region->aliases, std::pair(this, base));
  if (region != nullptr) regions_.erase(regions_.begin() + (region - regions_.data()));
  reread_watches();
}

void AddressSpace::set_rights(Address base, const Rights& rights) {
  std::ranges::lower_bound(regions_, base, {}, &Region::base)->rights = rights;
}

std::uint64_t AddressSpace::first_piece(Address address, std::uint64_t size) const {
  const Region* region = find(address, 1);
  const bool owned = region != nullptr && region->kind == Region::Kind::kOwned;
  return owned ? std::min(size, region->size - (address - region->base)) : size;
}

const Region* AddressSpace::find(Address address, std::uint64_t size) const {
  const auto next = std::ranges::upper_bound(regions_, address, {}, &Region::base);
  if (next == regions_.begin() || !std::prev(next)->holds(address, size)) return nullptr;
  return &*std::prev(next);
}

bool AddressSpace::reachable(Address address, std::uint64_t size) const {
  for (std::uint64_t piece = 0; (piece = first_piece(address, size)) < size; size -= piece) address += piece;
  if (size == 0 || find(address, size) != nullptr) return true;
  std::byte probe{};
  return address + size > address && remote_.read(address, {&probe, 1}) &&
         remote_.read(address + size - 1, {&probe, 1});
}

bool AddressSpace::pinnable(Address address, std::uint64_t size, bool writable) const {
  if (!reachable(address, size)) return false;
  for (std::uint64_t piece = 0; (piece = first_piece(address, size)) < size; size -= piece) address += piece;
  if (size == 0 || find(address, size) != nullptr) return true;
  const Address end = address + size;
  std::ifstream maps("/proc/" + std::to_string(pid()) + "/maps");
  for (std::string line; address < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const Address first = std::strtoull(line.c_str(), &rest, 16);
    const Address past = std::strtoull(rest + 1, &rest, 16);
    if (past <= address) continue;
    if (first > address || rest[writable ? 2 : 1] == '-') return false;
    address = past;
  }
  return true;
}

bool AddressSpace::fetch(Address address, std::span<std::byte> data, std::uint64_t following) const {
  const Region* region = find(address, data.size());
  if (const std::uint64_t piece = region == nullptr ? first_piece(address, data.size()) : data.size();
      piece < data.size())
    return fetch(address, data.first(piece)) && fetch(address + piece, data.subspan(piece), following);
  switch (region != nullptr ? region->kind : Region::Kind::kRemote) {
    case Region::Kind::kOwned:
      std::memmove(data.data(), region->bytes + (address - region->base), data.size());
      return true;
    case Region::Kind::kRemote: return remote_.read(address, data, following);
    case Region::Kind::kMmio: return false;
    case Region::Kind::kSizesOnly: return true;
  }
  return false;
}

bool AddressSpace::read(Address address, std::span<std::byte> data, const Actor& actor,
                        std::uint64_t following) const {
  if (data.empty()) return true;
  if (observer_ != nullptr) observer_->accessed(*this, actor, address, data.size(), false);
  return fetch(address, data, following);
}

bool AddressSpace::write(Address address, std::span<const std::byte> data, const Actor& actor, Extent extent,
                         std::uint64_t following) {
  if (data.empty()) return true;
  const Region* region = find(address, data.size());
  if (const std::uint64_t piece = region == nullptr ? first_piece(address, data.size()) : data.size();
      piece < data.size()) {
    return write(address, data.first(piece), actor, Extent::kPartial) &&
           write(address + piece, data.subspan(piece), actor, extent, following);
  }
  if (observer_ != nullptr) observer_->accessed(*this, actor, address, data.size(), true);
  switch (region != nullptr ? region->kind : Region::Kind::kRemote) {
    case Region::Kind::kOwned:
      overwrite(region->bytes + (address - region->base), data, region->on_gpu);
      break;
    case Region::Kind::kRemote:
      if (!remote_.write(address, data, following)) return false;
      break;
    case Region::Kind::kMmio: region->device->store(address - region->base, data); return true;
    case Region::Kind::kSizesOnly: return true;
  }
  announce(region, address, data.size(), extent == Extent::kWhole && actor.kind != Actor::Kind::kDriver);
  return true;
}

bool AddressSpace::fill(Address address, std::uint64_t size, std::uint32_t pattern, const Actor& actor) {
  for (std::uint64_t piece = 0; size > 0; address += piece, size -= piece) {
    piece = first_piece(address, size);
    if (const Region* region = find(address, piece); region != nullptr && region->on_gpu) {
      if (observer_ != nullptr) observer_->accessed(*this, actor, address, piece, true);
      fill_sparsely({region->bytes + (address - region->base), piece}, pattern);
      announce(region, address, piece, false);
      continue;
    }
    std::vector<std::byte> buffer(piece = std::min(piece, kLongWrite));
    fill_densely(buffer, pattern);
    if (!write(address, buffer, actor)) return false;
  }
  return true;
}

void AddressSpace::announce(const Region* region, Address address, std::uint64_t size, bool to_listener) {
  const auto tell = [&](AddressSpace& space, Address there) {
    if (space.listener_ != nullptr && to_listener && (region == nullptr || !region->on_gpu))
      space.listener_->written();
    space.wake_written(there, size);
  };
  if (region == nullptr || !region->is_shared()) return tell(*this, address);
  for (const auto& [space, base] : *region->aliases) tell(*space, base + (address - region->base));
}

bool AddressSpace::has_changed(const Watcher::Watches::value_type& entry) const {
  std::uint64_t value = 0;
  const auto bytes = std::as_writable_bytes(std::span(&value, 1)).first(entry.second.size);
  return !fetch(entry.first, bytes) || value != entry.second.value;
}

void AddressSpace::wake_written(Address address, std::uint64_t size) {
  std::vector<Watcher::Watch> due;
  for (auto entry = watches_.lower_bound(address - std::min(address, kLargestWatch - 1));
       entry != watches_.end() && entry->first < address + size; ++entry) {
    if (has_changed(*entry)) due.push_back(entry->second);
  }
  if (!due.empty()) wake(std::move(due));
}

void AddressSpace::reread_watches(bool keep_reading) {
  remote_.settle(keep_reading);
  std::vector<Watcher::Watch> due;
  for (auto entry = watches_.begin(); entry != watches_.end();) {
    // Host code cannot store to GPU memory, in which a collective's threads watch thousands of words.
    const Region* const region = find(entry->first, 1);
    if (region != nullptr && region->on_gpu && region->kind == Region::Kind::kOwned) {
      entry = watches_.lower_bound(region->base + region->size);
      continue;
    }
    if (has_changed(*entry)) due.push_back(entry->second);
    ++entry;
  }
  wake(std::move(due));
}

void AddressSpace::wake(std::vector<Watcher::Watch> due) {
  // In order of creation: the order of addresses differs from run to run.
  std::ranges::sort(due, {}, &Watcher::Watch::serial);
  for (const Watcher::Watch& watch : due) {
    if (watch.watcher->watches_.empty()) continue;
    watch.watcher->cancel();
    watch.watcher->changed();
  }
}

}  // namespace verbatim::memory
