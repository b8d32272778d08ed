#include "emu/model/send_cq.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>

#include "device/detail/queue_layout.hpp"

namespace verbatim::model {

SendCq::SendCq() { ring_.fill(gdaki::unwritten_cqe()); }

nic::CqSpec SendCq::spec(memory::AddressSpace& space) const {
  return {.space = &space,
          .ring = std::bit_cast<memory::Address>(ring_.data()),
          .doorbell_record = std::bit_cast<memory::Address>(doorbell_record_.data()),
          .entries = kEntries};
}

void SendCq::poll(std::span<const workloads::FlowEndState> flow_ends) {
  constexpr std::uint32_t kLow24Bits = 0xffffff;  // the width of a user index and of a consumer index
  while (true) {
    const auto cqe = std::bit_cast<mlx5_cqe64>(ring_[consumer_index_ % kEntries]);
    // The NIC flips the owner bit each time it wraps around the ring.
    const std::uint32_t expected_owner = consumer_index_ / kEntries % 2;
    if ((cqe.op_own & MLX5_CQE_OWNER_MASK) != expected_owner) return;
    gdaki::QueuePair& qp = *flow_ends[be32toh(cqe.srqn_uidx) & kLow24Bits].qp;
    const int opcode = cqe.op_own >> 4;
    if (opcode == MLX5_CQE_REQ) {
      // The CQE holds only the low 16 bits of the index of the last completed WQE. The difference modulo 2^16
      // is the number of WQEs that have newly completed.
      qp.completed += static_cast<std::uint16_t>(be16toh(cqe.wqe_counter) + 1 - qp.completed);
    } else if (qp.error == 0) {
      qp.error = std::bit_cast<mlx5_err_cqe>(cqe).syndrome;
    }
    ++consumer_index_;
    doorbell_record_[0] = htobe32(consumer_index_ & kLow24Bits);
  }
}

}  // namespace verbatim::model
