// A region is a range of an address space that has been mapped for the simulated hardware, such as a GPU
// allocation, host memory that is registered with CUDA, or a doorbell page.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "emu/memory/observer.hpp"

namespace verbatim::memory {

// The target of stores to an MMIO region.
class MmioDevice {
 public:
  virtual ~MmioDevice() = default;
  virtual void store(std::uint64_t offset, std::span<const std::byte> data) = 0;
};

// One mapping of bytes that may be mapped several times, as through a CUDA IPC handle.
struct Alias {
  AddressSpace* space;
  Address base;

  bool operator==(const Alias&) const = default;
};
using Aliases = std::vector<Alias>;

// Which of a host's GPUs may read and write a region. `gpu` is a GPU's number in the cluster. A host has
// fewer than 32 GPUs, with consecutive numbers, so the number modulo 32 selects a bit of its own.
struct GpuPermissions {
  std::uint32_t readers = 0;
  std::uint32_t writers = 0;

  bool allows(std::uint32_t gpu, bool is_write) const {
    return ((is_write ? writers : readers) & bit_of(gpu)) != 0;
  }
  void set(std::uint32_t gpu, bool can_read, bool can_write) {
    const std::uint32_t bit = bit_of(gpu);
    readers = can_read ? readers | bit : readers & ~bit;
    writers = can_write ? writers | bit : writers & ~bit;
  }
  static std::uint32_t bit_of(std::uint32_t gpu) { return 1U << (gpu % 32); }
};

struct Region {
  enum class Kind : std::uint8_t {
    kOwned,      // the bytes are mapped in the simulator's own process, at `bytes`
    kRemote,     // the bytes are only in the program's process; see RemoteMemory
    kMmio,       // stores go to `device`, and loads fail
    kSizesOnly,  // a `model` rank's payload, which has no bytes: accesses succeed and move no data
  };
  Address base = 0;
  std::uint64_t size = 0;
  Kind kind = Kind::kOwned;
  bool on_gpu = false;
  std::byte* bytes = nullptr;
  MmioDevice* device = nullptr;
  std::uint32_t gpu = 0;       // the GPU that holds the memory, if `on_gpu`
  Aliases* aliases = nullptr;  // all mappings of the same bytes, which map() and unmap() keep up to date
  std::uint64_t padding = 0;   // how many bytes only round `size` up to a page; they can still be pinned
  std::optional<GpuPermissions> permissions{};  // set if access is granted to each GPU separately

  bool is_shared() const { return aliases != nullptr && aliases->size() > 1; }
  // Whether the range is inside the region, including its padding. For an address below `base`, the
  // subtraction wraps around to an offset that is too large.
  bool contains(Address address, std::uint64_t length) const {
    return address - base < size && length <= size - (address - base);
  }
  // Whether the range is inside the bytes that the program asked for, which exclude the padding.
  bool allocation_contains(Address address, std::uint64_t length) const {
    return contains(address, length) && address - base + length <= size - padding;
  }
};

}  // namespace verbatim::memory
