#include "emu/model/send_cq.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>

#include "device/detail/format.hpp"

namespace verbatim::model {

SendCq::SendCq() { ring_.fill(gdaki::unwritten_cqe()); }

nic::CqSpec SendCq::spec(memory::AddressSpace& space) const {
  return {.space = &space,
          .ring = std::bit_cast<memory::Address>(ring_.data()),
          .doorbell_record = std::bit_cast<memory::Address>(record_.data()),
          .entries = kEntries};
}

void SendCq::poll(std::span<const workloads::Channel> channels) {
  constexpr std::uint32_t kLow24Bits = 0xffffff;
  while (true) {
    const auto cqe = std::bit_cast<mlx5_cqe64>(ring_[consumed_ % kEntries]);
    if ((cqe.op_own & MLX5_CQE_OWNER_MASK) != consumed_ / kEntries % 2) return;
    gdaki::QueuePair& qp = *channels[be32toh(cqe.srqn_uidx) & kLow24Bits].qp;
    if (cqe.op_own >> 4 == MLX5_CQE_REQ) {
      qp.completed += static_cast<std::uint16_t>(be16toh(cqe.wqe_counter) + 1 - qp.completed);
    } else if (qp.error == 0) {
      qp.error = std::bit_cast<mlx5_err_cqe>(cqe).syndrome;
    }
    record_[0] = htobe32(++consumed_ & kLow24Bits);
  }
}

}  // namespace verbatim::model
