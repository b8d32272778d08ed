#include "core/buffer.hpp"

#include "core/detail/cuda/gpu.hpp"
#include "core/detail/memory/pinning.hpp"

namespace gdaki {

Registration::Registration(const Device& device, void* data, std::size_t bytes)
    : data_(data), region_(detail::pin(detail::context_of(device), data, bytes, detail::gpu::owns(data))) {}

Registration::Registration(const Device& device, const detail::Block& block, std::size_t offset,
                           std::size_t bytes)
    : data_(block.data() + offset),
      region_(detail::pin(detail::context_of(device), data_, bytes, block.location() == Location::kGpu)) {}

LocalAddress Registration::local() const {
  return {reinterpret_cast<std::uintptr_t>(data_), big_endian(region_->lkey)};
}

RemoteAddress Registration::remote() const { return {local().address, big_endian(region_->rkey)}; }

}  // namespace gdaki
