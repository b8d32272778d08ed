// The virtual addresses that the GPUs of one process can use: which ranges are reserved, and what is mapped
// where. In the process's own page tables the addresses of GPU memory stay unmapped, so host code that
// touches them gets a segmentation fault, as on hardware.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "emu/gpu/memory/physical_memory.hpp"

namespace verbatim::gpu {

// A range of virtual addresses and the memory behind it.
struct Mapping {
  // The call that created the mapping, which decides the call that may free it.
  enum class Kind : std::uint8_t {
    kDevice,      // cudaMalloc.
    kPool,        // cudaMallocAsync.
    kInternal,    // A module's variable, or the workspace of a cooperative launch.
    kImported,    // cudaIpcOpenMemHandle.
    kVirtual,     // cuMemMap, into a reserved range.
    kPinned,      // cudaHostAlloc.
    kManaged,     // cudaMallocManaged.
    kRegistered,  // cudaHostRegister, of the process's own memory or of a NIC's doorbell page.
  };

  memory::Address address;
  std::uint64_t size;
  Kind kind;
  std::uint64_t context_id;                      // Destroying this context frees the mapping. 0 for none.
  std::shared_ptr<PhysicalMemory> memory{};      // Null for kRegistered.
  std::unique_ptr<memory::MmioDevice> device{};  // Receives the stores to a doorbell page.
  std::uint64_t id = 0;                          // Unique in the process, and never reused.
  // For kPool, the pool's handle until the memory is freed. For kVirtual, the allocation's handle.
  std::uint64_t handle = 0;
  std::uint32_t open_count = 0;  // For kImported, how many times the IPC handle is open.
  std::uint32_t flags = 0;       // For kPinned and kRegistered, the flags of the call.
  bool sync_memops = false;      // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS.
};

class VirtualMemory {
 public:
  struct Range {
    memory::Address address;
    std::uint64_t size;

    bool contains(memory::Address start, std::uint64_t length) const {
      // If `start` is below the range, the subtraction wraps around to an offset that is too large.
      const std::uint64_t offset = start - address;
      return offset < size && length <= size - offset;
    }
  };

  // allocate() and map_in_heap() choose addresses in `heap`, and leave an unmapped page after each mapping.
  VirtualMemory(memory::AddressSpace& space, const Range& heap)
      : space_(space), heap_(heap), next_heap_address_(heap.address) {}
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;
  ~VirtualMemory();

  memory::AddressSpace& space() const { return space_; }

  // These three return null if memory or addresses have run out, or if the addresses are already mapped.
  Mapping* allocate(Gpu& gpu, std::uint64_t size, Mapping::Kind kind = Mapping::Kind::kDevice,
                    std::uint64_t context_id = 0);
  Mapping* map_in_heap(std::shared_ptr<PhysicalMemory> memory, Mapping::Kind kind, std::uint64_t context_id);
  Mapping* map(Mapping mapping);
  // Does nothing unless a mapping starts at `address`.
  void free(memory::Address address);
  // Skips kInternal mappings, which their loader or launch frees.
  void free_context_mappings(std::uint64_t context_id);

  // Returns the mapping that contains `address`, or null.
  Mapping* find(memory::Address address);
  std::map<memory::Address, Mapping>& mappings() { return mappings_; }

  // Returns false if the range is empty, wraps around or overlaps another reservation.
  [[nodiscard]] bool reserve(const Range& range);
  // Returns false unless the range is exactly one reservation, and nothing is mapped in it.
  [[nodiscard]] bool release_reservation(const Range& range);
  std::optional<Range> reservation_at(memory::Address address) const;

 private:
  std::optional<memory::Address> find_free_heap_address(memory::Address search_start,
                                                        std::uint64_t size) const;

  memory::AddressSpace& space_;
  Range heap_;
  memory::Address next_heap_address_;
  std::uint64_t last_mapping_id_ = 0;
  std::map<memory::Address, Mapping> mappings_;
  std::map<memory::Address, Range> reservations_;
};

}  // namespace verbatim::gpu
