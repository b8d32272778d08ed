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

constexpr memory::Actor kGpuThreadActor{memory::Actor::Kind::kGpuThread};
constexpr std::string_view kOutsideLocal = "outside the thread's local memory";
constexpr std::string_view kOutsideShared = "outside the block's shared memory";
constexpr std::string_view kOutsideParameters = "outside the kernel's parameters";

[[noreturn]] void throw_illegal_address(unsigned lane, Address address, std::size_t size,
                                        std::string_view problem) {
  throw Fault{.kind = Fault::Kind::kIllegalAddress,
              .message = fmt::format("an access of {} bytes at {:#x} is {}", size, address, problem),
              .lane = lane};
}

// `size` is a power of two.
void check_alignment(unsigned lane, Address address, std::size_t size) {
  if ((address & (size - 1)) == 0) return;
  throw Fault{.kind = Fault::Kind::kMisalignedAddress,
              .message = fmt::format("an access of {} bytes at {:#x} is misaligned", size, address),
              .lane = lane};
}

// Returns the bytes of `state_space` that a generic address refers to. Faults with `problem` if the access is
// out of bounds.
template <class Byte>
Byte* checked_pointer(std::span<Byte> state_space, unsigned lane, Address address, std::size_t size,
                      std::string_view problem) {
  const Address offset = offset_in_window(address);
  if (offset + size > state_space.size()) throw_illegal_address(lane, offset, size, problem);
  return state_space.data() + offset;
}

// Copies with a single load and a single store. A memcpy of variable size may store a word twice, which would
// undo a store that a host thread makes in between.
void copy_in_one_access(std::byte* destination, const std::byte* source, std::size_t size) {
  switch (size) {
    case 1: *destination = *source; break;
    case 2: std::memcpy(destination, source, 2); break;
    case 4: std::memcpy(destination, source, 4); break;
    case 8: std::memcpy(destination, source, 8); break;
    case 16: std::memcpy(destination, source, 16); break;
    default: std::memcpy(destination, source, size);
  }
}

}  // namespace

MemoryPort::MemoryPort(Warp& warp, const Instruction& instruction)
    : warp_(warp), instruction_(instruction), space_(warp.context().space()) {}

// The instruction has served all its lanes, so its accesses are now reported, and the warp is charged for
// them.
MemoryPort::~MemoryPort() {
  flush_batch();
  flush_peer_access();
  if (has_written_shared_) warp_.block().on_shared_memory_written();
  warp_.add_delay(slowest_load_latency_);
}

// Sets region_ to the region that contains the access, after checking that this GPU may make the access.
void MemoryPort::select_region(unsigned lane, Address address, std::size_t size, Direction direction) {
  const bool is_store = direction == Direction::kStore;
  if (region_ != nullptr && region_->allocation_contains(address, size) &&
      (is_region_checked_for_stores_ || !is_store))
    return;
  const memory::Region* const region = space_.find(address, size);
  if (region == nullptr || !region->allocation_contains(address, size)) {
    warp_.throw_if_undefined_symbol(address, lane);
    throw_illegal_address(lane, address, size, "outside all GPU memory and registered host memory");
  }
  Context& context = warp_.context();
  const Gpu& gpu = context.gpu();
  const bool is_peer_memory = region->on_gpu && region->gpu != gpu.id();
  // Memory from cuMemMap has permissions for each GPU. For all other memory of another GPU, the context must
  // have enabled peer access.
  if (region->permissions && !region->permissions->allows(gpu.id(), is_store)) {
    const bool is_readable = region->permissions->allows(gpu.id(), /*is_write=*/false);
    throw_illegal_address(lane, address, size,
                          is_readable ? "in memory that this GPU may only read"
                                      : "in memory to which this GPU has not been given access");
  }
  if (!region->permissions && is_peer_memory && !context.enabled_peers().contains(region->gpu))
    throw_illegal_address(lane, address, size,
                          "in another GPU's memory, to which peer access is not enabled");
  region_ = region;
  is_region_checked_for_stores_ = is_store;
  region_load_latency_ = region->on_gpu ? gpu.profile().global_load_time : gpu.profile().host_load_time;
  if (is_peer_memory && gpu.peer_links() == nullptr) region_load_latency_ = gpu.profile().pcie_peer_load_time;
}

// A batch is a run of accesses that consecutive lanes make to consecutive addresses of region_, and is
// reported as one. An access that does not continue the batch flushes it and starts another.
void MemoryPort::add_to_batch(unsigned lane, Address address, std::size_t bytes_per_lane,
                              std::size_t total_bytes, Direction direction) {
  const bool is_store = direction == Direction::kStore;
  if (!is_store) slowest_load_latency_ = std::max(slowest_load_latency_, region_load_latency_);
  const bool continues_batch = address == batch_.address + batch_.total_bytes && region_ == batch_.region &&
                               is_store == batch_.is_write &&
                               (lane - batch_.first_lane) * bytes_per_lane == batch_.total_bytes;
  if (!continues_batch) {
    flush_batch();
    batch_ = {.warp = &warp_,
              .instruction = &instruction_,
              .region = region_,
              .address = address,
              .total_bytes = 0,
              .bytes_per_lane = static_cast<std::uint32_t>(bytes_per_lane),
              .first_lane = lane,
              .is_write = is_store};
  }
  batch_.total_bytes += static_cast<std::uint32_t>(total_bytes);
}

// Reports the batch to the observer, wakes the warps and host threads that wait for the written bytes, and
// counts the batch's NVLink traffic in peer_access_.
void MemoryPort::flush_batch() {
  if (batch_.total_bytes == 0) return;
  const Access batch = std::exchange(batch_, {});
  const memory::Region& region = *batch.region;
  const Gpu& gpu = warp_.context().gpu();
  if (space_.has_observer()) gpu.observer()->on_kernel_access(batch);
  if (batch.is_write && region.bytes != nullptr)
    space_.notify_written(region, batch.address, batch.total_bytes);

  const bool uses_nvlink = region.on_gpu && region.gpu != gpu.id() && gpu.peer_links() != nullptr;
  if (!uses_nvlink) return;
  // An atomic is one request and one response on the link, so only its load is counted.
  if (batch.is_write && instruction_.access.is_atomic()) return;
  if (peer_access_.target_gpu != region.gpu || peer_access_.is_store != batch.is_write) flush_peer_access();
  peer_access_ = {.requester_gpu = gpu.id(),
                  .target_gpu = region.gpu,
                  .bytes = peer_access_.bytes + batch.total_bytes,
                  .is_store = batch.is_write};
}

void MemoryPort::flush_peer_access() {
  if (peer_access_.bytes > 0) warp_.start_peer_access(std::exchange(peer_access_, {}));
}

// Gives the loaded value to the warp, for hang reports, and to the spin detector while that is probing, which
// means testing whether a loop only waits for memory to change (see sm/spin_detector.hpp).
void MemoryPort::record_load(LaneMask lanes, Address address, std::span<const std::byte> data) {
  constexpr std::size_t kWordBytes = sizeof(std::uint64_t);
  const auto word_at = [&](std::size_t offset) {
    LoadedWord word{.address = address + offset,
                    .value = 0,
                    .size = static_cast<std::uint32_t>(std::min(data.size(), std::size_t{kWordBytes})),
                    .lanes = lanes,
                    .instruction = &instruction_};
    copy_in_one_access(reinterpret_cast<std::byte*>(&word.value), &data[offset], word.size);
    return word;
  };
  if (instruction_.access.is_strong()) warp_.record_strong_load(word_at(0));
  SpinDetector& detector = warp_.spin_detector();
  for (std::size_t offset = 0; detector.is_probing() && offset < data.size(); offset += kWordBytes)
    detector.record_load(word_at(offset));
}

std::byte* MemoryPort::try_coalesce(LaneMask lanes, std::size_t bytes_per_lane, Direction direction) {
  if (lanes != kAllLanes || instruction_.window != Window::kGlobal) return nullptr;
  const LaneValues& bases = warp_.values(instruction_.address_base);
  const Address start = bases[0] + instruction_.address_offset;
  // The result is zero only if the first address is aligned and each lane's address follows the previous
  // lane's. The loop has no early exit, so that the compiler can vectorize it.
  std::uint64_t mismatch_bits = start & (bytes_per_lane - 1);
  for (unsigned lane = 1; lane < kWarpSize; ++lane)
    mismatch_bits |= bases[lane] - bases[lane - 1] - bytes_per_lane;
  if (mismatch_bits != 0) return nullptr;

  const std::size_t total_bytes = bytes_per_lane * kWarpSize;
  const memory::Region* region = space_.find(start, total_bytes);
  if (region == nullptr || region->bytes == nullptr || !region->allocation_contains(start, total_bytes))
    return nullptr;
  // A host thread may use the same words at the same time, so a strong access needs copy_in_one_access().
  if (!region->on_gpu && instruction_.access.is_strong()) return nullptr;

  select_region(/*lane=*/0, start, bytes_per_lane, direction);
  add_to_batch(/*lane=*/0, start, bytes_per_lane, total_bytes, direction);
  std::byte* const data = region->bytes + (start - region->base);
  if (direction == Direction::kStore) {
    warp_.spin_detector().mark_not_spinning(lanes);
    return data;
  }
  // The spin detector needs every lane's word. A hang report needs only the first.
  const LaneMask recorded_lanes = warp_.spin_detector().is_probing() ? lanes : lane_bit(0);
  for_each_lane(recorded_lanes, [&](unsigned lane) {
    const std::size_t offset = lane * bytes_per_lane;
    record_load(lane_bit(lane), start + offset, {data + offset, bytes_per_lane});
  });
  return data;
}

void MemoryPort::load(LaneMask lanes, Address address, std::span<std::byte> data) {
  const std::size_t size = data.size();
  const unsigned lane = first_lane_of(lanes);
  const auto copy_from = [&](const std::byte* source) { copy_in_one_access(data.data(), source, size); };
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    // No other thread can change local memory or parameters, so loads from them are not recorded.
    case Window::kLocal:
      copy_from(checked_pointer(warp_.local_memory(lane), lane, address, size, kOutsideLocal));
      return;
    case Window::kParameters:
      copy_from(
          checked_pointer(warp_.block().launch().parameters(), lane, address, size, kOutsideParameters));
      return;
    case Window::kShared:
      copy_from(checked_pointer(warp_.block().shared_memory(), lane, address, size, kOutsideShared));
      slowest_load_latency_ =
          std::max(slowest_load_latency_, warp_.context().gpu().profile().shared_load_time);
      break;
    default:
      select_region(lane, address, size, Direction::kLoad);
      add_to_batch(lane, address, size, size, Direction::kLoad);
      if (region_->bytes != nullptr) {
        copy_from(region_->bytes + (address - region_->base));
      } else if (!space_.read(address, data, kGpuThreadActor)) {
        throw_illegal_address(lane, address, size, "in host memory that cannot be read");
      }
  }
  record_load(lanes, address, data);
}

void MemoryPort::store(unsigned lane, Address address, std::span<const std::byte> data) {
  const std::size_t size = data.size();
  const auto copy_to = [&](std::byte* destination) { copy_in_one_access(destination, data.data(), size); };
  check_alignment(lane, address, size);
  switch (window_of(address)) {
    // No other thread can see local memory, so a loop that writes there may still be spinning, that is, only
    // waiting. Any other store rules that out.
    case Window::kLocal:
      copy_to(checked_pointer(warp_.writable_local_memory(lane), lane, address, size, kOutsideLocal));
      return;
    case Window::kShared:
      copy_to(checked_pointer(warp_.block().shared_memory(), lane, address, size, kOutsideShared));
      has_written_shared_ = true;
      break;
    default: {
      select_region(lane, address, size, Direction::kStore);
      // Each store to a device register, such as a doorbell, is a batch by itself.
      const bool is_mmio = region_->device != nullptr;
      if (is_mmio) flush_batch();
      add_to_batch(lane, address, size, size, Direction::kStore);
      if (is_mmio && space_.has_observer()) warp_.context().gpu().observer()->on_mmio_store(batch_, data);
      if (region_->bytes != nullptr) {
        std::byte* const destination = region_->bytes + (address - region_->base);
        // GPU memory takes none of the simulator's memory until it is written. Writing zeros over zeros would
        // change nothing, but would make Linux allocate the page.
        const bool is_redundant =
            region_->on_gpu && memory::is_zero(data) && memory::is_zero({destination, size});
        if (!is_redundant) copy_to(destination);
      } else if (!space_.write(address, data, kGpuThreadActor)) {
        throw_illegal_address(lane, address, size, "in host memory that cannot be written");
      }
    }
  }
  warp_.spin_detector().mark_not_spinning(lane_bit(lane));
}

}  // namespace verbatim::gpu
