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
  const auto queue = detail::open<Users>(qp);
  if (detail::Threads<Callers>::any(bytes > kLargestMessage)) return Status::kTooLarge;
  const auto size = static_cast<std::uint32_t>(bytes);
  if (mapped::serves(queue))
    return mapped::together<Callers>(qp, mapped::send(qp, pointer(from), size, limit));
  return detail::post<Callers>(queue, 1, limit,
                               [&](Ticket ticket) { low::fill_send(queue, ticket, from, size); });
}

namespace detail {

template <Sharing Users>
GDAKI_INLINE Turn* lap_of(const Queue<Users>& receives, Ticket ticket) {
  return receives.turn(ticket) + receives.depth();
}

}  // namespace detail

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
  const detail::Queue<Users> queue({}, qp, *qp.receives);
  Ticket ticket = 0;
  Status status = detail::complete(limit, [&] {
    ticket = queue.reserved();
    return detail::Platform<Users>::load(detail::lap_of(queue, ticket)) ==
                   (static_cast<Turn>(ticket) & ~queue.mask)
               ? queue.claim(ticket, ticket + 1)
               : queue.pending_unless_dead();
  });
  if (status != Status::kOk) return {status, ticket};
  constexpr std::uint32_t kEndOfList = 0x100;  // as a key; a count of 0 would mean 2 GiB
  queue.wqes[detail::slot_of(queue, ticket)] =
      detail::data_segment(bytes > 0 ? into : LocalAddress{0, big_endian(kEndOfList)},
                           static_cast<std::uint32_t>(bytes < kLargestMessage ? bytes : kLargestMessage));
  status = detail::await_turn(queue, ticket, limit);
  if (status != Status::kOk) return {status, ticket};
  queue.make_ready(ticket + 1);
  queue.write_record(ticket + 1);
  queue.pass_turn(ticket, ticket + 1);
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
  const detail::Queue<Users> queue({}, qp, *qp.receives);
  const Status status = detail::complete(limit, [&] { return queue.read_cqe(receive.ticket); });
  if (status != Status::kOk) return {queue.diagnose(status), 0};
  detail::Platform<Users>::acquire(&queue.cqe(receive.ticket).counter_and_owner);
  const std::uint32_t bytes = native(queue.cqe(receive.ticket).bytes);
  detail::Platform<Users>::release(detail::lap_of(queue, receive.ticket),
                                   (static_cast<Turn>(receive.ticket) | queue.mask) + 1);
  return {status, bytes};
}

}  // namespace gdaki
