#include "core/buffer.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/context.hpp"

namespace gdaki {

Registration::Registration(const Device& device, void* data, std::size_t bytes) {
  constexpr unsigned kAccess =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  region_ =
      detail::own(ibv_reg_mr(device.context_->pd.get(), data, bytes, kAccess), ibv_dereg_mr,
                  "register memory (it must be mapped and within ulimit -l; GPU memory needs nvidia-peermem)",
                  device.context_);
}

LocalAddress Registration::local() const {
  return {reinterpret_cast<std::uintptr_t>(region_->addr), {swap_bytes(region_->lkey)}};
}

RemoteAddress Registration::remote() const { return {local().address, {swap_bytes(region_->rkey)}}; }

Buffer::Buffer(const Device& device, Location location, std::size_t bytes)
    : context_(device.context_),
      location_(location),
      size_(bytes),
      data_(context_->memory(location).allocate(std::max<std::size_t>(bytes, 1))),
      registration_(device, data_.get(), std::max<std::size_t>(bytes, 1)) {}

std::byte* Buffer::range(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    throw Error(std::to_string(bytes) + " bytes at offset " + std::to_string(offset) +
                " do not fit in a buffer of " + std::to_string(size_));
  }
  return data_.get() + offset;
}

void Buffer::write(std::size_t offset, const void* from, std::size_t bytes) const {
  context_->memory(location_).copy(range(offset, bytes), from, bytes);
}

void Buffer::read(std::size_t offset, void* to, std::size_t bytes) const {
  context_->memory(location_).copy(to, range(offset, bytes), bytes);
}

}  // namespace gdaki
