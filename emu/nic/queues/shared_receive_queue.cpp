#include "emu/nic/queues/shared_receive_queue.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <bit>
#include <cerrno>

namespace verbatim::nic {

SharedReceiveQueue::SharedReceiveQueue(std::uint32_t number, const SrqSpec& spec)
    : number_(number), spec_(spec) {
  require(std::has_single_bit(spec.entries) && spec.entries <= kMaxQueueEntries, EINVAL, "bad SRQ size");
  // An entry has a link segment, and at least one data segment.
  require(std::has_single_bit(spec.stride) && spec.stride >= 2 * kSegmentBytes &&
              spec.stride <= kMaxReceiveWqeBytes,
          EINVAL, "bad receive WQE size");
  require(spec.space->is_accessible(spec.ring, std::uint64_t{spec.entries} * spec.stride) &&
              spec.space->is_accessible(spec.doorbell_record, sizeof(std::uint32_t)),
          EFAULT, "the SRQ's memory is not mapped");
}

bool SharedReceiveQueue::take(std::uint32_t qp, ReceiveWqe& receive) {
  const memory::Actor actor = nic_actor(qp);
  std::uint32_t record = 0;
  if (!spec_.space->load(spec_.doorbell_record, record, actor)) return false;
  const WqeIndex posted_count(be32toh(record));
  if (posted_count == taken_count_) return false;
  taken_count_ = taken_count_ + 1;

  const Address entry = spec_.ring + std::uint64_t{next_slot_} * spec_.stride;
  mlx5_wqe_srq_next_seg link{};
  receive.index = WqeIndex(next_slot_);
  receive.pd = spec_.pd;
  receive.cq = spec_.cq;
  receive.user_index = spec_.user_index;
  receive.is_readable =
      spec_.space->load(entry, link, actor) &&
      fetch_scatter_list(*spec_.space, entry + sizeof link, spec_.stride - sizeof link, actor, receive.data);
  next_slot_ = (spec_.cyclic ? next_slot_ + 1 : be16toh(link.next_wqe_index)) & (spec_.entries - 1);

  if (posted_count.distance_from(taken_count_) < limit) {
    limit = 0;
    if (spec_.events != nullptr) spec_.events->async_event(AsyncEvent::kSrqLimitReached, number_);
  }
  return true;
}

}  // namespace verbatim::nic
