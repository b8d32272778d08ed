// The one path from an instruction to memory. A MemoryPort lives for one execution of one instruction, and
// serves all its lanes. The port checks bounds, alignment and access rights, informs the GPU's observer and
// the warp's spin detector (which finds loops that only wait), and makes the warp wait for the slowest load.
#pragma once

#include <cstddef>
#include <span>

#include "emu/gpu/isa/instruction.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

// All addresses are generic. An invalid access throws Fault.
class MemoryPort {
 public:
  enum class Direction : bool { kLoad, kStore };

  MemoryPort(Warp& warp, const Instruction& instruction);
  MemoryPort(const MemoryPort&) = delete;
  MemoryPort& operator=(const MemoryPort&) = delete;
  ~MemoryPort();

  // All of `lanes` read the same bytes.
  void load(LaneMask lanes, Address address, std::span<std::byte> data);
  void store(unsigned lane, Address address, std::span<const std::byte> data);
  // The fast path, which lets the caller do one copy for the whole warp. It applies when all 32 lanes access
  // consecutive elements of global memory whose bytes are mapped in the simulator's own process, as GPU
  // memory is. It does not apply to MMIO, or to host memory that only the program's process maps.
  // Checks and records the accesses, but copies nothing. Returns a pointer to lane 0's element, which the
  // other lanes' elements follow. If it returns null, the caller must use load() or store() for each lane.
  std::byte* try_coalesce(LaneMask lanes, std::size_t bytes_per_lane, Direction direction);

 private:
  void select_region(unsigned lane, Address address, std::size_t size, Direction direction);
  void add_to_batch(unsigned lane, Address address, std::size_t bytes_per_lane, std::size_t total_bytes,
                    Direction direction);
  void flush_batch();
  void flush_peer_access();
  void record_load(LaneMask lanes, Address address, std::span<const std::byte> data);

  Warp& warp_;
  const Instruction& instruction_;
  memory::AddressSpace& space_;

  // The region of the latest global access. The next lane usually uses the same region.
  const memory::Region* region_ = nullptr;
  bool is_region_checked_for_stores_ = false;  // If false, only the right to load was checked.
  Time region_load_latency_{};

  Time slowest_load_latency_{};
  // Consecutive accesses by consecutive lanes, which are reported together to the observer. A batch of stores
  // also wakes the warps and host threads that are waiting for those bytes to change.
  Access batch_{};
  // Accesses to one other GPU. They are sent together, because the lanes of a warp share NVLink packets.
  PeerAccess peer_access_{};
  // A lane has written to the block's shared memory. The destructor then tells the block, once for all lanes,
  // so that warps that wait for shared memory to change can check it.
  bool has_written_shared_ = false;
};

}  // namespace verbatim::gpu
