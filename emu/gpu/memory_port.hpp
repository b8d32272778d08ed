#pragma once

#include <cstddef>
#include <span>

#include "emu/gpu/observer.hpp"
#include "emu/gpu/peer_links.hpp"
#include "emu/gpu/program.hpp"
#include "emu/memory/address_space.hpp"

namespace verbatim::gpu {

// The accesses of one instruction to generic addresses. They are checked for bounds and alignment, and throw
// a Fault. The warp pays for the slowest load.
class MemoryPort {
 public:
  MemoryPort(Warp& warp, const Instruction& instruction);
  MemoryPort(const MemoryPort&) = delete;
  MemoryPort& operator=(const MemoryPort&) = delete;
  ~MemoryPort();

  void load(unsigned lane, Address address, std::span<std::byte> data);
  void store(unsigned lane, Address address, std::span<const std::byte> data);
  // Stands for the accesses of all lanes, of `size` bytes each, if they are weak and follow each other in
  // this GPU's own memory. The caller moves the bytes. Null if the lanes must go one by one.
  std::byte* coalesce(Lanes lanes, std::size_t size, bool write);

 private:
  const memory::Region& region(unsigned lane, Address address, std::size_t size);
  void cross_link(std::size_t size, bool stores);
  void start_crossing();
  void observe(unsigned lane, Address address, std::size_t size, bool write);
  void tell_observer();
  void note_read(unsigned lane, Address address, std::span<const std::byte> data);

  Warp& warp_;
  const Instruction& instruction_;
  memory::AddressSpace& space_;
  const memory::Region* region_ = nullptr;
  Time load_time_{};  // from `region_`
  Time latency_{};
  bool over_link_ = false;  // whether `region_` lies across NVLink
  PeerAccess crossing_{};   // neighbouring lanes share packets
  Access access_{};         // and share a call to the observer
};

}  // namespace verbatim::gpu
