// Messages that land where the receiver says. The nth send on a queue fills the nth receive at its other end.
#pragma once

#include <cstdint>

#include "device/one_sided.hpp"

namespace gdaki {

// Starts a message of up to 1 GiB. If no receive awaits it, the NIC tries again until one does; to a mapped
// peer, the call itself waits for that.
template <GDAKI_COOPERATION, class Limit = Forever>
GDAKI_INLINE Status send(QueuePair& qp, LocalAddress from, std::uint64_t bytes, Limit limit = {}) {
  namespace mapped = detail::mapped;
  if (detail::Threads<Callers>::any(bytes > kLargestMessage)) return Status::kTooLarge;
  const auto size = static_cast<std::uint32_t>(bytes);
  if (mapped::serves(qp)) return mapped::together<Callers>(qp, mapped::send(qp, pointer(from), size, limit));
  return detail::post<Callers, Users>(qp, 1, limit,
                                      [&](Ticket ticket) { low::fill_send(qp, ticket, from, size); });
}

// A posted receive, if `status` is kOk.
struct Receive {
  Status status;
  Ticket ticket;
};

// Offers room for one message, waiting only for a free slot. Receives ring no doorbell, so they have no
// scope.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Receive post_receive(QueuePair& qp, LocalAddress into, std::uint64_t bytes, Limit limit = {}) {
  if (qp.receives == nullptr) return {Status::kUnavailable, 0};
  detail::Platform<Users> platform;
  WorkQueue& queue = qp.receives->work;
  Ticket ticket = 0;
  Status status = detail::complete(limit, [&] {
    ticket = platform.load(&queue.reserved);
    return platform.load(&qp.receives->laps[step::slot_of(queue, ticket)]) == (ticket & ~Ticket{queue.mask})
               ? step::claim(platform, queue, ticket, ticket + 1)
               : step::pending_unless_dead(platform, qp);
  });
  if (status != Status::kOk) return {status, ticket};
  constexpr std::uint32_t kEndOfList = 0x100;  // as a key; a count of 0 would mean 2 GiB
  queue.ring[step::slot_of(queue, ticket)] =
      detail::data_segment(bytes > 0 ? into : LocalAddress{0, big_endian(kEndOfList)},
                           static_cast<std::uint32_t>(bytes < kLargestMessage ? bytes : kLargestMessage));
  status = detail::await_turn<Users>(qp, queue, ticket, false, limit);
  if (status != Status::kOk) return {status, ticket};
  step::make_ready(platform, qp, queue, ticket + 1);
  step::write_record(platform, queue, ticket + 1);
  step::pass_turn(platform, queue, ticket + 1);
  return {status, ticket};
}

struct Received {
  Status status;
  std::uint32_t bytes;
};

// Waits for the message, which may then be read, and frees the slot. Call it once for each receive, or again
// after kTimedOut.
template <Sharing Users = Sharing::kGpu, class Limit = Forever>
GDAKI_INLINE Received wait(QueuePair& qp, Receive receive, Limit limit = {}) {
  if (receive.status != Status::kOk) return {receive.status, 0};
  detail::Platform<Users> platform;
  const WorkQueue& queue = qp.receives->work;
  const Status status =
      detail::complete(limit, [&] { return step::read_cqe(platform, qp, queue, receive.ticket); });
  if (status != Status::kOk) return {status, 0};
  const std::uint32_t slot = step::slot_of(queue, receive.ticket);
  platform.acquire(&queue.cqes[slot].counter_and_owner);
  const std::uint32_t bytes = native(queue.cqes[slot].bytes);
  platform.release(&qp.receives->laps[slot], (receive.ticket | queue.mask) + 1);
  return {status, bytes};
}

}  // namespace gdaki
