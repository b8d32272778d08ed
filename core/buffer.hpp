#pragma once

#include <cstddef>
#include <memory>

#include "core/device.hpp"
#include "device/types.hpp"

struct ibv_mr;

namespace gdaki {

// Lets the NIC and its peers read and write memory that the caller owns, on the host or on a GPU.
class Registration {
 public:
  Registration(const Device& device, void* data, std::size_t bytes);

  LocalAddress local() const;
  // To be sent to a peer.
  RemoteAddress remote() const;

 private:
  std::shared_ptr<ibv_mr> region_;
};

// Zeroed, registered memory, aligned to a page.
class Buffer {
 public:
  Buffer(const Device& device, Location location, std::size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_.get());
  }
  std::size_t size() const { return size_; }
  LocalAddress local() const { return registration_.local(); }
  RemoteAddress remote() const { return registration_.remote(); }

  // Copies between host memory and the buffer, wherever that is.
  void write(std::size_t offset, const void* from, std::size_t bytes) const;
  void read(std::size_t offset, void* to, std::size_t bytes) const;

 private:
  std::byte* range(std::size_t offset, std::size_t bytes) const;

  std::shared_ptr<detail::Context> context_;
  Location location_;
  std::size_t size_;
  std::shared_ptr<std::byte> data_;
  Registration registration_;
};

}  // namespace gdaki
