#include "core/detail/mlx5/reduction_queue.hpp"

#include <endian.h>

#include <cstring>

#include "core/detail/mlx5/nic_queue.hpp"

namespace gdaki::detail {

ReductionQueue::ReductionQueue(const Device& device, Location location, std::uint32_t depth,
                               std::uint8_t group, std::uint8_t dscp)
    : queue_(
          std::make_shared<NicQueue>(device, location, QueueOptions{depth, depth}, DevxQp::Role::kDatagrams)),
      group_(home_of(location), sizeof(step::Multicast)) {
  const bool infiniband = context_of(device)->lid != 0;
  const auto gid = step::summing_group(group, infiniband);
  queue_->qp.join(gid);
  queue_->publish(nullptr);

  mlx5_wqe_av address = address_of(*context_of(device), gid, infiniband ? step::kGroupLid : 0, dscp);
  address.key.qkey.qkey = htobe32(step::kGroupQkey);
  address.dqp_dct = htobe32(step::kGroupQp | MLX5_EXTENDED_UD_AV);
  // On RoCE this is the source port, which libmlx5 draws at random.
  if (!infiniband) address.rlid = htobe16(udp_source_port(group, step::kGroupQp));
  const auto headers = std::make_shared<Buffer>(device, location, step::kNetworkHeader);
  headers_ = headers;
  step::Multicast state{{}, headers->local(), 0, 0, 0};
  static_assert(sizeof state.address == sizeof address);
  std::memcpy(state.address, &address, sizeof address);
  group_.store(0, state);
}

std::uint32_t ReductionQueue::number() const { return queue_->qp.endpoint().qp; }
QueuePair* ReductionQueue::handle() const { return queue_->memory.handle(); }

}  // namespace gdaki::detail
