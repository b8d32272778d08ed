// Memory that a NIC can access, for queues that the program connects itself. A Buffer allocates and registers
// memory, and a Registration registers memory that the program owns. A program that lets a Group connect
// every rank to every other uses a Window instead, which is memory that all those ranks can reach (see
// group.hpp).
#pragma once

#include <cstddef>
#include <memory>

#include "core/device.hpp"
#include "device/types.hpp"

struct ibv_mr;

namespace gdaki {

namespace detail {
class MemoryBlock;
}

// Lets a NIC and its peers read, write and do atomics on a range of memory, until the last copy of this
// object is destroyed.
class Registration {
 public:
  // Registers host or GPU memory, which must outlive the registration.
  Registration(const Device& device, void* data, std::size_t bytes);

  // Internal: these two register all or part of one of gdaki's own allocations.
  Registration(const Device& device, const detail::MemoryBlock& block);
  Registration(const Device& device, const detail::MemoryBlock& block, std::size_t offset, std::size_t bytes);

  // The start of the memory, for this rank's operations on queues of the same Device.
  LocalAddress local() const;
  // The start of the memory, for a peer's operations. Send it to the peer as plain bytes.
  RemoteAddress remote() const;

 private:
  void* data_;
  std::shared_ptr<ibv_mr> region_;
};

// Zeroed, page-aligned memory. This is the base class of Buffer and Window. Copies share the memory.
class Storage {
 public:
  // The start of the memory. Host code must not dereference a pointer to GPU memory; use read() and write().
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  // The size in bytes.
  std::size_t size() const;

  // Copies from host memory to `offset` in this memory, and returns when the copy has finished.
  void write(std::size_t offset, const void* from, std::size_t bytes) const;
  // Copies from `offset` in this memory to host memory, and returns when the copy has finished.
  void read(std::size_t offset, void* to, std::size_t bytes) const;

 protected:
  Storage(Location location, std::size_t bytes);
  const detail::MemoryBlock& block() const { return *block_; }

 private:
  std::shared_ptr<const detail::MemoryBlock> block_;
  std::byte* data_;
};

// Memory that is allocated, zeroed and registered with one NIC.
class Buffer : public Storage {
 public:
  // If the NIC cannot access GPU memory, Location::kGpu gives pinned host memory instead.
  Buffer(const Device& device, Location location, std::size_t bytes);

  // The start of the buffer, for this rank's operations on queues of the same Device.
  LocalAddress local() const { return registration_.local(); }
  // The start of the buffer, for a peer's operations. Send it to the peer as plain bytes.
  RemoteAddress remote() const { return registration_.remote(); }

 private:
  Registration registration_;
};

}  // namespace gdaki
