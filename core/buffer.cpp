#include "core/buffer.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/context.hpp"

namespace gdaki {

Registration::Registration(const Device& device, void* data, std::size_t bytes) {
  constexpr unsigned kAccess =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  region_ = detail::own(
      ibv_reg_mr(device.context_->pd.get(), data, std::max<std::size_t>(bytes, 1), kAccess), ibv_dereg_mr,
      "register memory (it must be mapped and within ulimit -l; GPU memory needs nvidia-peermem)",
      device.context_);
}

LocalAddress Registration::local() const {
  return {reinterpret_cast<std::uintptr_t>(region_->addr), big_endian(region_->lkey)};
}

RemoteAddress Registration::remote() const { return {local().address, big_endian(region_->rkey)}; }

}  // namespace gdaki
