// Sends and receives, for messages whose destination the receiver chooses. The nth send on a queue fills the
// nth receive at the other end, which needs a QueueOptions::receive_depth. device/gdaki.hpp explains the
// template parameters.
#pragma once

#include <cstdint>

#include "device/one_sided.hpp"

namespace gdaki {

// Starts a message of up to 1 GiB. If the peer has posted no receive, the NIC retries until it has. On the
// mapped transports, `self` and `peer`, there is no NIC, and this call itself waits for the receive.
template <Scope CallScope = Scope::kThread, Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Status send(QueuePair& qp, LocalAddress from, std::uint64_t bytes, Timeout timeout = {}) {
  namespace mapped = detail::mapped;
  const auto queue = detail::send_queue_of<Mode>(qp);
  if (detail::ThreadGroup<CallScope>::any(bytes > kMaxMessageBytes)) return Status::kTooLarge;
  const auto message_bytes = static_cast<std::uint32_t>(bytes);
  if (mapped::is_mapped(queue))
    return mapped::combine_statuses<CallScope>(qp, mapped::send(qp, pointer(from), message_bytes, timeout));
  return detail::post<CallScope>(queue, /*slots_per_thread=*/1, timeout,
                                 [&](Ticket ticket) { low::fill_send(queue, ticket, from, message_bytes); });
}

namespace detail {

// Returns the word that says which pass over the ring may use the slot of `ticket`. The word holds the first
// ticket of that pass. See TurnWord in detail/queue_pair.hpp.
template <Sharing Mode>
GDAKI_INLINE TurnWord* allowed_pass_word(const QueueView<Mode>& receives, Ticket ticket) {
  return receives.turn_word(ticket) + receives.depth();
}

GDAKI_INLINE WqeSegment receive_wqe(LocalAddress buffer, std::uint64_t bytes) {
  // A byte count of 0 means 2 GiB, so an empty buffer is marked with the lkey that ends a scatter list.
  constexpr std::uint32_t kEndOfListKey = 0x100;
  return data_segment(bytes > 0 ? buffer : LocalAddress{0, big_endian(kEndOfListKey)},
                      static_cast<std::uint32_t>(bytes < kMaxMessageBytes ? bytes : kMaxMessageBytes));
}

}  // namespace detail

// The result of post_receive(), to be passed to wait(). The receive was posted only if `status` is kOk.
struct Receive {
  Status status;
  Ticket ticket;
};

// Posts a buffer of `bytes` bytes for one message, and waits only for a free slot. This call has no scope,
// because a receive rings no doorbell that threads could share.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Receive post_receive(QueuePair& qp, LocalAddress into, std::uint64_t bytes,
                                  Timeout timeout = {}) {
  if (qp.receive_queue == nullptr) return {Status::kUnavailable, 0};
  const auto queue = detail::receive_queue_of<Mode>(qp);
  Ticket ticket = 0;
  Status status = detail::retry_while_pending(timeout, [&] {
    ticket = queue.reserved();
    const TurnWord allowed_pass = detail::Platform<Mode>::load(detail::allowed_pass_word(queue, ticket));
    const TurnWord this_pass = static_cast<TurnWord>(ticket) & ~queue.slot_mask;
    return allowed_pass == this_pass ? queue.try_claim(ticket, ticket + 1) : queue.error_or_pending();
  });
  if (status != Status::kOk) return {status, ticket};
  queue.wqes[detail::slot_of(queue, ticket)] = detail::receive_wqe(into, bytes);
  status = detail::wait_for_turn(queue, ticket, timeout);
  if (status != Status::kOk) return {status, ticket};
  queue.mark_ready(ticket + 1);
  queue.write_doorbell_record(ticket + 1);
  queue.pass_turn(ticket, ticket + 1);
  return {status, ticket};
}

// The result of waiting for a receive. If `status` is kOk, `bytes` is the length of the message.
struct Received {
  Status status;
  std::uint32_t bytes;
};

// Waits for the message of a posted receive, and frees the receive's slot. The message may then be read. Call
// this once for every receive, and again only after kTimedOut.
template <Sharing Mode = Sharing::kGpu, class Timeout = Forever>
GDAKI_INLINE Received wait(QueuePair& qp, Receive receive, Timeout timeout = {}) {
  using Platform = detail::Platform<Mode>;
  if (receive.status != Status::kOk) return {receive.status, 0};
  const auto queue = detail::receive_queue_of<Mode>(qp);
  const Status status = detail::retry_while_pending(timeout, [&] { return queue.poll_cqe(receive.ticket); });
  if (status != Status::kOk) return {queue.resolve_error(status), 0};
  // Orders the loads of the length and of the message after the load of the CQE's owner bit.
  Platform::acquire(&queue.cqe(receive.ticket).counter_and_owner);
  const std::uint32_t bytes = native(queue.cqe(receive.ticket).byte_count);
  const TurnWord next_pass = (static_cast<TurnWord>(receive.ticket) | queue.slot_mask) + 1;
  // Orders the load of the length before the slot's next use, which overwrites the CQE.
  Platform::release(detail::allowed_pass_word(queue, receive.ticket), next_pass);
  return {status, bytes};
}

}  // namespace gdaki
