#pragma once

#include <cstddef>
#include <span>

#include "emu/gpu/loader/routine.hpp"
#include "emu/gpu/memory/peer_links.hpp"
#include "emu/gpu/observer.hpp"
#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

// All accesses of one instruction to memory, by generic addresses. They are checked for bounds, alignment and
// rights, and throw a Fault. The warp pays for the slowest load.
class MemoryPort {
 public:
  MemoryPort(Warp& warp, const Instruction& instruction);
  MemoryPort(const MemoryPort&) = delete;
  MemoryPort& operator=(const MemoryPort&) = delete;
  ~MemoryPort();

  // The lanes all read the same bytes.
  void load(Lanes lanes, Address address, std::span<std::byte> data);
  void store(unsigned lane, Address address, std::span<const std::byte> data);
  // Stands for the accesses of a whole warp, of `size` bytes each, if they follow each other in memory that
  // the simulator holds. The caller moves the bytes. Null if the lanes must go one by one.
  std::byte* coalesce(Lanes lanes, std::size_t size, bool write);

 private:
  void enter_region(unsigned lane, Address address, std::size_t size, bool write);
  void add_to_run(unsigned lane, Address address, std::size_t size, std::size_t bytes, bool write);
  void end_run();
  void start_crossing();
  void note_read(Lanes lanes, Address address, std::span<const std::byte> data);

  Warp& warp_;
  const Instruction& instruction_;
  memory::AddressSpace& space_;
  const memory::Region* region_ = nullptr;
  bool writable_ = false;  // as far as has been checked
  Time load_time_{};       // from `region_`
  Time latency_{};
  Access run_{};           // of neighbouring lanes, which the observer and the watchers hear of together
  PeerAccess crossing_{};  // the lanes share NVLink packets
  bool shared_changed_ = false;
};

}  // namespace verbatim::gpu
