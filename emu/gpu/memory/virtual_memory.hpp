// The addresses that a process's GPUs can use: its reservations, and what is mapped where. The process keeps
// the addresses of GPU memory unmapped, so that a native access to them faults as on hardware.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "emu/gpu/memory/physical_memory.hpp"

namespace verbatim::gpu {

struct Mapping {
  // Which call made it, and so which may end it.
  enum class Kind : std::uint8_t {
    kDevice,
    kPool,
    kInternal,  // a module's variable, or a launch's workspace
    kImported,  // through an IPC handle
    kVirtual,   // into a reservation
    kPinned,
    kManaged,
    kRegistered,  // the process's own memory, or a doorbell page
  };

  memory::Address address;
  std::uint64_t size;
  Kind kind;
  std::uint64_t context;                     // with which it ends, or 0
  std::shared_ptr<PhysicalMemory> memory{};  // null if it is registered
  std::unique_ptr<memory::Device> device{};  // behind a doorbell page
  std::uint64_t id = 0;                      // never used again
  std::uint64_t handle = 0;  // of its pool until it is freed, or of the allocation that it maps
  std::uint32_t opened = 0;  // how often it has been imported
  std::uint32_t flags = 0;   // of a pinned or registered one
  bool sync_memops = false;  // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS
};

class VirtualMemory {
 public:
  struct Range {
    memory::Address address;
    std::uint64_t size;

    bool holds(memory::Address start, std::uint64_t length) const {
      return start - address < size && length <= size - (start - address);
    }
  };

  // `heap` is for the mappings whose address the caller does not choose. A gap follows each of them.
  VirtualMemory(memory::AddressSpace& space, const Range& heap)
      : space_(space), heap_(heap), next_(heap.address) {}
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;
  ~VirtualMemory();

  memory::AddressSpace& space() const { return space_; }

  // These give null if there is no room, or if the addresses are in use.
  Mapping* allocate(Gpu& gpu, std::uint64_t size, Mapping::Kind kind = Mapping::Kind::kDevice,
                    std::uint64_t context = 0);
  Mapping* map_in_heap(std::shared_ptr<PhysicalMemory> memory, Mapping::Kind kind, std::uint64_t context);
  Mapping* map(Mapping mapping);
  // Does nothing unless a mapping starts there.
  void free(memory::Address address);
  void free_all_of(std::uint64_t context);

  // The one that holds the address.
  Mapping* find(memory::Address address);
  std::map<memory::Address, Mapping>& mappings() { return mappings_; }

  [[nodiscard]] bool reserve(const Range& range);
  // False unless it is a whole reservation, in which nothing is mapped.
  [[nodiscard]] bool release(const Range& range);
  std::optional<Range> reservation_at(memory::Address address) const;

 private:
  std::optional<memory::Address> find_room(memory::Address from, std::uint64_t size) const;

  memory::AddressSpace& space_;
  Range heap_;
  memory::Address next_;
  std::uint64_t ids_ = 0;
  std::map<memory::Address, Mapping> mappings_;
  std::map<memory::Address, Range> reservations_;
};

}  // namespace verbatim::gpu
