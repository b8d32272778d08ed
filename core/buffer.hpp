#pragma once

#include <cstddef>
#include <memory>

#include "core/detail/memory/memory.hpp"
#include "core/device.hpp"
#include "device/types.hpp"

struct ibv_mr;

namespace gdaki {

// Lets the NIC and its peers read and write memory that the caller owns, on the host or on a GPU.
class Registration {
 public:
  Registration(const Device& device, void* data, std::size_t bytes);
  // Not public.
  Registration(const Device& device, const detail::Block& block, std::size_t offset, std::size_t bytes);
  Registration(const Device& device, const detail::Block& block)
      : Registration(device, block, 0, block.size()) {}

  LocalAddress local() const;
  // To be sent to a peer.
  RemoteAddress remote() const;

 private:
  void* data_;
  std::shared_ptr<ibv_mr> region_;
};

// Zeroed memory, aligned to a page: what a Buffer and a Window have in common.
class Storage {
 public:
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(block_.data());
  }
  std::size_t size() const { return block_.size(); }

  // Copies between host memory and this memory, wherever that is.
  void write(std::size_t offset, const void* from, std::size_t bytes) const {
    block_.write(offset, from, bytes);
  }
  void read(std::size_t offset, void* to, std::size_t bytes) const { block_.read(offset, to, bytes); }

 protected:
  Storage(Location location, std::size_t bytes) : block_(location, bytes) {}
  const detail::Block& block() const { return block_; }

 private:
  detail::Block block_;
};

// Storage that is registered with one NIC.
class Buffer : public Storage {
 public:
  Buffer(const Device& device, Location location, std::size_t bytes)
      : Storage(detail::placement(device, location), bytes), registration_(device, block()) {}

  LocalAddress local() const { return registration_.local(); }
  RemoteAddress remote() const { return registration_.remote(); }

 private:
  Registration registration_;
};

}  // namespace gdaki
