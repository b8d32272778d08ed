#include "emu/gpu/memory_port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/block.hpp"
#include "emu/gpu/context.hpp"
#include "emu/gpu/warp.hpp"

namespace verbatim::gpu {
namespace {

[[noreturn]] void illegal(unsigned lane, Address address, std::size_t size, std::string_view where) {
  throw Fault{Fault::Kind::kIllegalAddress,
              fmt::format("an access of {} bytes at {:#x} is {}", size, address, where), lane};
}

void check_alignment(unsigned lane, Address address, std::size_t size) {
  if ((address & (size - 1)) == 0) return;
  throw Fault{Fault::Kind::kMisalignedAddress,
              fmt::format("an access of {} bytes at {:#x} is misaligned", size, address), lane};
}

template <class Byte>
Byte* within(std::span<Byte> memory, unsigned lane, Address address, std::size_t size,
             std::string_view outside) {
  const Address offset = address & UINT32_MAX;
  if (offset + size > memory.size()) illegal(lane, offset, size, outside);
  return memory.data() + offset;
}

constexpr memory::Actor kThread{memory::Actor::Kind::kGpuThread};
constexpr std::string_view kOutsideLocal = "outside the thread's local memory";
constexpr std::string_view kOutsideShared = "outside the block's shared memory";

}  // namespace

MemoryPort::MemoryPort(Warp& warp, const Instruction& instruction)
    : warp_(warp), instruction_(instruction), space_(warp.context().space()) {}

MemoryPort::~MemoryPort() {
  tell_observer();
  start_crossing();
  warp_.spend(latency_);
}

// An atomic counts as its load alone: it is one request and one response.
void MemoryPort::cross_link(std::size_t size, bool stores) {
  if (stores && instruction_.combine != nullptr) return;
  if (crossing_.to != region_->gpu || crossing_.stores != stores) start_crossing();
  crossing_ = {warp_.context().gpu().id(), region_->gpu, crossing_.bytes + size, stores};
}

void MemoryPort::start_crossing() {
  if (crossing_.bytes > 0) warp_.start_transfer(std::exchange(crossing_, {}));
}

const memory::Region& MemoryPort::region(unsigned lane, Address address, std::size_t size) {
  if (region_ != nullptr && region_->holds(address, size)) return *region_;
  region_ = space_.find(address, size);
  if (region_ == nullptr) illegal(lane, address, size, "outside all GPU memory and registered host memory");
  Context& context = warp_.context();
  const Profile& profile = context.gpu().profile();
  load_time_ = region_->on_gpu ? profile.global_load : profile.host_load;
  over_link_ = false;
  if (region_->on_gpu && region_->gpu != context.gpu().id()) {
    if (!context.peers().contains(region_->gpu))
      illegal(lane, address, size, "in another GPU's memory, to which peer access is not enabled");
    over_link_ = context.gpu().peer_links() != nullptr;
    if (!over_link_) load_time_ = profile.peer_load;
  }
  return *region_;
}

void MemoryPort::observe(unsigned lane, Address address, std::size_t size, bool write) {
  if (address == access_.address + access_.bytes && region_ == access_.region && write == access_.write &&
      (lane - access_.lane) * size == access_.bytes) {
    access_.bytes += access_.size;
    return;
  }
  tell_observer();
  const auto bytes = static_cast<std::uint32_t>(size);
  access_ = {&warp_, &instruction_, region_, address, bytes, bytes, lane, write};
}

void MemoryPort::tell_observer() {
  if (access_.bytes > 0) warp_.context().gpu().observer()->accessed(std::exchange(access_, {}));
}

void MemoryPort::note_read(unsigned lane, Address address, std::span<const std::byte> data) {
  if (instruction_.visible) {
    Reading reading{address, 0, static_cast<std::uint32_t>(std::min<std::size_t>(data.size(), 8)), 1U << lane,
                    &instruction_};
    std::memcpy(&reading.value, data.data(), reading.size);
    warp_.note_poll(reading);
  }
  for (std::size_t at = 0; warp_.spin().probing() && at < data.size(); at += 8) {
    Reading reading{address + at, 0, static_cast<std::uint32_t>(std::min<std::size_t>(data.size(), 8)),
                    1U << lane, &instruction_};
    std::memcpy(&reading.value, &data[at], reading.size);
    warp_.spin().read(reading);
  }
}

std::byte* MemoryPort::coalesce(Lanes lanes, std::size_t size, bool write) {
  if (lanes != kAllLanes || instruction_.visible || instruction_.window != Window::kGlobal ||
      (write ? !space_.unwatched() : warp_.spin().probing()))
    return nullptr;
  const Row& bases = warp_.row(instruction_.base);
  const Address first = bases[0] + instruction_.offset;
  std::uint64_t strays = first & (size - 1);
  for (unsigned lane = 1; lane < kWarpSize; ++lane) strays |= bases[lane] - bases[lane - 1] - size;
  const auto bytes = static_cast<std::uint32_t>(size * kWarpSize);
  const memory::Region* own =
      strays == 0 && window_of(first) == Window::kGlobal ? space_.find(first, bytes) : nullptr;
  const Gpu& gpu = warp_.context().gpu();
  if (own == nullptr || !own->on_gpu || own->gpu != gpu.id() || (write && own->is_shared())) return nullptr;
  if (space_.observed())
    access_ = {&warp_, &instruction_, own, first, bytes, static_cast<std::uint32_t>(size), 0, write};
  if (write) {
    warp_.spin().disturb(lanes);
  } else {
    latency_ = gpu.profile().global_load;
  }
  return own->bytes + (first - own->base);
}

void MemoryPort::load(unsigned lane, Address address, std::span<std::byte> data) {
  const std::size_t size = data.size();
  const Profile& profile = warp_.context().gpu().profile();
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    case Window::kLocal:
      std::memcpy(data.data(), within(warp_.local(lane), lane, address, size, kOutsideLocal), size);
      return;
    case Window::kParameters:
      std::memcpy(
          data.data(),
          within(warp_.block().launch().parameters(), lane, address, size, "outside the kernel's parameters"),
          size);
      return;
    case Window::kShared:
      std::memcpy(data.data(), within(warp_.block().shared(), lane, address, size, kOutsideShared), size);
      latency_ = std::max(latency_, profile.shared_load);
      break;
    default: {
      const memory::Region& source = region(lane, address, size);
      latency_ = std::max(latency_, load_time_);
      if (over_link_) cross_link(size, false);
      if (space_.observed()) observe(lane, address, size, false);
      if (source.on_gpu) {
        std::memcpy(data.data(), source.bytes + (address - source.base), size);
      } else if (!space_.read(address, data, kThread)) {
        illegal(lane, address, size, "in host memory that cannot be read");
      }
    }
  }
  note_read(lane, address, data);
}

void MemoryPort::store(unsigned lane, Address address, std::span<const std::byte> data) {
  const std::size_t size = data.size();
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    case Window::kLocal:
      std::memcpy(within(warp_.local_for_write(lane), lane, address, size, kOutsideLocal), data.data(), size);
      return;
    case Window::kShared:
      std::memcpy(within(warp_.block().shared(), lane, address, size, kOutsideShared), data.data(), size);
      warp_.block().shared_changed();
      break;
    default: {
      const memory::Region& target = region(lane, address, size);
      if (over_link_) cross_link(size, true);
      if (space_.observed()) {
        if (target.device != nullptr) tell_observer();
        observe(lane, address, size, true);
        if (target.device != nullptr) warp_.context().gpu().observer()->storing_to_device(access_, data);
      }
      if (target.on_gpu && space_.unwatched() && !target.is_shared()) {
        std::memcpy(target.bytes + (address - target.base), data.data(), size);
      } else if (!space_.write(address, data, kThread)) {
        illegal(lane, address, size, "in host memory that cannot be written");
      }
    }
  }
  warp_.spin().disturb(1U << lane);
}

}  // namespace verbatim::gpu
