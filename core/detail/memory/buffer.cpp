#include "core/buffer.hpp"

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/memory/registration.hpp"

namespace gdaki {

Registration::Registration(const Device& device, void* data, std::size_t bytes)
    : data_(data),
      region_(detail::register_memory(detail::context_of(device), data, bytes,
                                      detail::gpu::is_gpu_memory(data) ? Location::kGpu : Location::kHost)) {}

Registration::Registration(const Device& device, const detail::Block& block)
    : Registration(device, block, /*offset=*/0, block.size()) {}

Registration::Registration(const Device& device, const detail::Block& block, std::size_t offset,
                           std::size_t bytes)
    : data_(block.data() + offset),
      region_(detail::register_memory(detail::context_of(device), data_, bytes, block.location())) {}

LocalAddress Registration::local() const {
  return {.address = reinterpret_cast<std::uintptr_t>(data_), .key = big_endian(region_->lkey)};
}

RemoteAddress Registration::remote() const {
  return {.address = reinterpret_cast<std::uintptr_t>(data_), .key = big_endian(region_->rkey)};
}

Storage::Storage(Location location, std::size_t bytes)
    : block_(std::make_shared<detail::Block>(location, bytes)), data_(block_->data()) {}

std::size_t Storage::size() const { return block_->size(); }

void Storage::write(std::size_t offset, const void* from, std::size_t bytes) const {
  block_->write(offset, from, bytes);
}

void Storage::read(std::size_t offset, void* to, std::size_t bytes) const { block_->read(offset, to, bytes); }

Buffer::Buffer(const Device& device, Location location, std::size_t bytes)
    : Storage(detail::placement(device, location), bytes), registration_(device, block()) {}

}  // namespace gdaki
