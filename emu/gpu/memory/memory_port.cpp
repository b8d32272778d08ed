#include "emu/gpu/memory/memory_port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emu/gpu/context.hpp"
#include "emu/gpu/sm/block.hpp"
#include "emu/gpu/sm/warp.hpp"
#include "emu/memory/sparse_fill.hpp"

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

// A memcpy of unknown size may store a word twice, and so undo what a host thread has stored in between.
void move_once(std::byte* to, const std::byte* from, std::size_t size) {
  switch (size) {
    case 1: *to = *from; break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    case 16: std::memcpy(to, from, 16); break;
    default: std::memcpy(to, from, size);
  }
}

constexpr memory::Actor kThread{memory::Actor::Kind::kGpuThread};
constexpr std::string_view kOutsideLocal = "outside the thread's local memory";
constexpr std::string_view kOutsideShared = "outside the block's shared memory";

}  // namespace

MemoryPort::MemoryPort(Warp& warp, const Instruction& instruction)
    : warp_(warp), instruction_(instruction), space_(warp.context().space()) {}

MemoryPort::~MemoryPort() {
  end_run();
  start_crossing();
  if (shared_changed_) warp_.block().shared_changed();
  warp_.spend(latency_);
}

void MemoryPort::enter_region(unsigned lane, Address address, std::size_t size, bool write) {
  if (region_ != nullptr && region_->allocates(address, size) && (writable_ || !write)) return;
  const memory::Region* const found = space_.find(address, size);
  if (found == nullptr || !found->allocates(address, size)) {
    warp_.refuse_if_missing(address, lane);
    illegal(lane, address, size, "outside all GPU memory and registered host memory");
  }
  Context& context = warp_.context();
  const Gpu& gpu = context.gpu();
  const bool of_peer = found->on_gpu && found->gpu != gpu.id();
  if (found->rights && !found->rights->allow(gpu.id(), write)) {
    illegal(lane, address, size,
            found->rights->allow(gpu.id(), false) ? "in memory that this GPU may only read"
                                                  : "in memory to which this GPU has not been given access");
  }
  if (!found->rights && of_peer && !context.peers().contains(found->gpu))
    illegal(lane, address, size, "in another GPU's memory, to which peer access is not enabled");
  region_ = found;
  writable_ = write;
  load_time_ = found->on_gpu ? gpu.profile().global_load : gpu.profile().host_load;
  if (of_peer && gpu.peer_links() == nullptr) load_time_ = gpu.profile().peer_load;
}

void MemoryPort::add_to_run(unsigned lane, Address address, std::size_t size, std::size_t bytes, bool write) {
  if (!write) latency_ = std::max(latency_, load_time_);
  if (address != run_.address + run_.bytes || region_ != run_.region || write != run_.write ||
      (lane - run_.lane) * size != run_.bytes) {
    end_run();
    run_ = {&warp_, &instruction_, region_, address, 0, static_cast<std::uint32_t>(size), lane, write};
  }
  run_.bytes += static_cast<std::uint32_t>(bytes);
}

void MemoryPort::end_run() {
  if (run_.bytes == 0) return;
  const Access run = std::exchange(run_, {});
  const memory::Region& region = *run.region;
  const Gpu& gpu = warp_.context().gpu();
  if (space_.observed()) gpu.observer()->accessed(run);
  if (run.write && region.bytes != nullptr) space_.note_written(region, run.address, run.bytes);
  // An atomic counts as its load alone: it is one request and one response.
  if (!region.on_gpu || region.gpu == gpu.id() || gpu.peer_links() == nullptr ||
      (run.write && instruction_.access.is_atomic()))
    return;
  if (crossing_.to != region.gpu || crossing_.stores != run.write) start_crossing();
  crossing_ = {gpu.id(), region.gpu, crossing_.bytes + run.bytes, run.write};
}

void MemoryPort::start_crossing() {
  if (crossing_.bytes > 0) warp_.start_transfer(std::exchange(crossing_, {}));
}

void MemoryPort::note_read(Lanes lanes, Address address, std::span<const std::byte> data) {
  const auto reading_at = [&](std::size_t at) {
    Reading reading{address + at, 0, static_cast<std::uint32_t>(std::min<std::size_t>(data.size(), 8)), lanes,
                    &instruction_};
    move_once(reinterpret_cast<std::byte*>(&reading.value), &data[at], reading.size);
    return reading;
  };
  if (instruction_.access.is_strong()) warp_.note_poll(reading_at(0));
  for (std::size_t at = 0; warp_.spin().probing() && at < data.size(); at += 8)
    warp_.spin().read(reading_at(at));
}

std::byte* MemoryPort::coalesce(Lanes lanes, std::size_t size, bool write) {
  if (lanes != kAllLanes || instruction_.window != Window::kGlobal) return nullptr;
  const Row& bases = warp_.row(instruction_.base);
  const Address first = bases[0] + instruction_.offset;
  std::uint64_t strays = first & (size - 1);
  for (unsigned lane = 1; lane < kWarpSize; ++lane) strays |= bases[lane] - bases[lane - 1] - size;
  const std::size_t bytes = size * kWarpSize;
  const memory::Region* region = strays == 0 ? space_.find(first, bytes) : nullptr;
  // A host thread may use the same words meanwhile, so those of strong accesses must each be moved once.
  if (region == nullptr || region->bytes == nullptr || !region->allocates(first, bytes) ||
      (!region->on_gpu && instruction_.access.is_strong()))
    return nullptr;
  enter_region(0, first, size, write);
  add_to_run(0, first, size, bytes, write);
  std::byte* const data = region->bytes + (first - region->base);
  if (write) {
    warp_.spin().disturb(lanes);
  } else {
    for_each_lane(warp_.spin().probing() ? lanes : 1, [&](unsigned lane) {
      note_read(1U << lane, first + lane * size, {data + lane * size, size});
    });
  }
  return data;
}

void MemoryPort::load(Lanes lanes, Address address, std::span<std::byte> data) {
  const std::size_t size = data.size();
  const unsigned lane = first_of(lanes);
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    case Window::kLocal:
      return move_once(data.data(), within(warp_.local(lane), lane, address, size, kOutsideLocal), size);
    case Window::kParameters:
      return move_once(
          data.data(),
          within(warp_.block().launch().parameters(), lane, address, size, "outside the kernel's parameters"),
          size);
    case Window::kShared:
      move_once(data.data(), within(warp_.block().shared(), lane, address, size, kOutsideShared), size);
      latency_ = std::max(latency_, warp_.context().gpu().profile().shared_load);
      break;
    default:
      enter_region(lane, address, size, false);
      add_to_run(lane, address, size, size, false);
      if (region_->bytes != nullptr) {
        move_once(data.data(), region_->bytes + (address - region_->base), size);
      } else if (!space_.read(address, data, kThread)) {
        illegal(lane, address, size, "in host memory that cannot be read");
      }
  }
  note_read(lanes, address, data);
}

void MemoryPort::store(unsigned lane, Address address, std::span<const std::byte> data) {
  const std::size_t size = data.size();
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    case Window::kLocal:
      return move_once(within(warp_.local_for_write(lane), lane, address, size, kOutsideLocal), data.data(),
                       size);
    case Window::kShared:
      move_once(within(warp_.block().shared(), lane, address, size, kOutsideShared), data.data(), size);
      shared_changed_ = true;
      break;
    default:
      enter_region(lane, address, size, true);
      if (region_->device != nullptr) end_run();
      add_to_run(lane, address, size, size, true);
      if (region_->device != nullptr && space_.observed())
        warp_.context().gpu().observer()->storing_to_device(run_, data);
      if (region_->bytes != nullptr) {
        std::byte* const bytes = region_->bytes + (address - region_->base);
        // Zeros over zeros would only commit the page.
        if (!region_->on_gpu || !memory::is_zero(data) || !memory::is_zero({bytes, size}))
          move_once(bytes, data.data(), size);
      } else if (!space_.write(address, data, kThread)) {
        illegal(lane, address, size, "in host memory that cannot be written");
      }
  }
  warp_.spin().disturb(1U << lane);
}

}  // namespace verbatim::gpu
