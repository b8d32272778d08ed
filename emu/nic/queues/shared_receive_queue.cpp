#include "emu/nic/queues/shared_receive_queue.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cerrno>

namespace verbatim::nic {

SharedReceiveQueue::SharedReceiveQueue(std::uint32_t number, const SrqSpec& spec)
    : number_(number), spec_(spec) {
  require(std::has_single_bit(spec.entries) && spec.entries <= kMostQueueEntries, EINVAL, "bad SRQ size");
  require(std::has_single_bit(spec.stride) && spec.stride >= 32 && spec.stride <= kLargestReceiveWqe, EINVAL,
          "bad receive WQE size");
  require(spec.space->reachable(spec.ring, std::uint64_t{spec.entries} * spec.stride) &&
              spec.space->reachable(spec.doorbell_record, 4),
          EFAULT, "the SRQ's memory is not mapped");
}

bool SharedReceiveQueue::take(std::uint32_t qp, ReceiveWqe& receive) {
  const memory::Actor actor{memory::Actor::Kind::kNic, qp};
  std::uint32_t record = 0;
  if (!spec_.space->load(spec_.doorbell_record, record, actor) || WqeIndex(be32toh(record)) == taken_)
    return false;
  taken_ = taken_ + 1;
  const Address entry = spec_.ring + std::uint64_t{head_} * spec_.stride;
  mlx5_wqe_srq_next_seg link{};
  receive.index = WqeIndex(head_);
  receive.pd = spec_.pd;
  receive.cq = spec_.cq;
  receive.user_index = spec_.user_index;
  receive.readable =
      spec_.space->load(entry, link, actor) &&
      fetch_scatter_list(*spec_.space, entry + sizeof link, spec_.stride - sizeof link, actor, receive.data);
  head_ = (spec_.cyclic ? head_ + 1 : be16toh(link.next_wqe_index)) & (spec_.entries - 1);
  if (WqeIndex(be32toh(record) - taken_.value()).value() < limit) {
    limit = 0;
    if (spec_.events != nullptr) spec_.events->async_event(AsyncEvent::kSrqLimitReached, number_);
  }
  return true;
}

}  // namespace verbatim::nic
