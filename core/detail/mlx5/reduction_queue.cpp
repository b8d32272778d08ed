#include "core/detail/mlx5/reduction_queue.hpp"

#include <endian.h>

#include <cstring>

#include "core/detail/mlx5/devx_queue.hpp"

namespace gdaki::detail {

ReductionQueue::ReductionQueue(const Device& device, Location location, std::uint32_t depth,
                               std::uint8_t group_number, std::uint8_t dscp)
    : queue_(std::make_shared<DevxQueue>(
          device, location, QueueOptions{.depth = depth, .receive_depth = depth}, DevxQp::Type::kUd)),
      member_state_(state_location(location), sizeof(step::ReductionMember)) {
  const DeviceContext& context = *context_of(device);
  const Gid gid = step::reduction_group_gid(group_number, context.is_infiniband());
  queue_->qp.join_multicast_group(gid);
  queue_->write_state(/*companion=*/nullptr);

  mlx5_wqe_av address =
      resolve_address_vector(context, gid, context.is_infiniband() ? step::kGroupLid : 0, dscp);
  address.key.qkey.qkey = htobe32(step::kGroupQkey);
  address.dqp_dct = htobe32(step::kGroupQp | MLX5_EXTENDED_UD_AV);
  // On RoCE the field `rlid` holds the UDP source port. libmlx5 chooses a random one. It is replaced by a
  // fixed one, which is the same for all members of the group.
  if (!context.is_infiniband()) address.rlid = htobe16(udp_source_port(group_number, step::kGroupQp));

  const auto header_buffer = std::make_shared<Buffer>(device, location, step::kNetworkHeaderBytes);
  header_buffer_ = header_buffer;
  step::ReductionMember member{};
  member.header_buffer = header_buffer->local();
  static_assert(sizeof member.address_vector == sizeof address);
  std::memcpy(member.address_vector, &address, sizeof address);
  member_state_.store(0, member);
}

std::uint32_t ReductionQueue::qp_number() const { return queue_->qp.endpoint().qp; }
QueuePair* ReductionQueue::handle() const { return queue_->memory.handle(); }

}  // namespace gdaki::detail
