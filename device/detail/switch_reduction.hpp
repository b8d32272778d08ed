// The datapath of reductions in the switches. Each member of a multicast group sends UD datagrams to the
// group, and the switches answer each datagram with the sum over all members. Only the built-in workloads use
// this protocol, and only one thread may use such a queue.
//
// Sends request no CQE, because the answer to a datagram proves that the datagram has been sent.
#pragma once

#include <array>
#include <cstdint>

#include "device/detail/queue_steps.hpp"

namespace gdaki::step {

// A send WQE with its address vector fills two slots. A receive WQE does too, because it has one segment for
// the network header and one for the data.
inline constexpr std::uint32_t kDatagramSlots = 2;
// The GRH or IP header that the NIC stores before the data of every UD message.
inline constexpr std::uint32_t kNetworkHeaderBytes = 40;
// All members must use the same Q_Key. Its value is arbitrary.
inline constexpr std::uint32_t kGroupQkey = 0x11111111;
inline constexpr std::uint32_t kGroupQp = 0xffffff;  // The destination QP of every multicast packet.
inline constexpr std::uint16_t kGroupLid = 0xc001;   // On InfiniBand, multicast LIDs start at 0xc000.

// Returns the multicast GID of a reduction group. By Verbatim's own convention, its emulated switches add up
// the 32-bit integers that are sent to a GID ending in the IPv4-mapped address 239.83.0.x. On InfiniBand a
// multicast GID must also start with 0xff.
constexpr std::array<std::uint8_t, 16> reduction_group_gid(std::uint8_t group_number, bool is_infiniband) {
  const std::uint8_t prefix = is_infiniband ? 0xff : 0;
  return {prefix, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 83, 0, group_number};
}

// The state of one member of a reduction group.
struct ReductionMember {
  static constexpr std::uint32_t kAddressSegments = 3;

  WqeSegment address_vector[kAddressSegments];  // NOLINT(modernize-avoid-c-arrays): an mlx5_wqe_av
  LocalAddress header_buffer;                   // Receives the network header of every answer.
  Ticket sent;                                  // The number of datagrams whose WQEs have been filled.
  Ticket answered;                              // The number of answers that have arrived.
  Ticket done;  // The number of datagrams in finished reductions. The caller maintains this field.
};

// Fills the WQEs for one datagram: the receive that stores the answer at `to`, and the send of `from`. The
// send's immediate data is the datagram's sequence number.
template <class Platform>
GDAKI_INLINE void fill_reduction_datagram(const Queue<Platform>& queue, ReductionMember& member,
                                          LocalAddress to, LocalAddress from, std::uint32_t bytes) {
  constexpr std::uint32_t kSendWithImmediate = 0x0b;
  constexpr std::uint32_t kDataSegmentIndex = 1 + ReductionMember::kAddressSegments;
  const Ticket ticket = kDatagramSlots * member.sent;

  const WorkQueue& receives = *queue.qp().receive_queue;
  WqeSegment* const receive_wqe = receives.wqes + detail::slot_of(receives, ticket);
  detail::store_segment(receive_wqe, detail::data_segment(member.header_buffer, kNetworkHeaderBytes));
  detail::store_segment(receive_wqe + 1, detail::data_segment(to, bytes));

  WqeSegment* const send_wqe = detail::send_wqe_of(queue, ticket);
  const BigEndian32 immediate = detail::low_word(member.sent++);
  const WqeSegment control{detail::index_and_opcode(ticket, kSendWithImmediate),
                           detail::qp_number_and_size(queue, kDataSegmentIndex + 1),
                           {},
                           immediate};
  detail::store_segment(send_wqe, control);
  for (std::uint32_t index = 0; index < ReductionMember::kAddressSegments; ++index)
    detail::store_segment(send_wqe + 1 + index, member.address_vector[index]);
  detail::store_segment(send_wqe + kDataSegmentIndex, detail::data_segment(from, bytes));
}

// Hands all filled receives and sends to the NIC.
template <class Platform>
GDAKI_INLINE void submit_reduction_datagrams(const Platform& platform, QueuePair& qp,
                                             const ReductionMember& member) {
  const Queue receives(platform, qp, *qp.receive_queue);
  receives.mark_ready(member.sent);  // Its fence orders the WQEs of both queues before their records.
  receives.write_doorbell_record(member.sent);
  Queue(platform, qp).ring_doorbell(kDatagramSlots * member.sent, /*is_single_wqe=*/false);
}

// Advances `member.answered` over the answers that have arrived. Their data may then be read.
template <class Platform>
GDAKI_INLINE void collect_answers(const Platform& platform, QueuePair& qp, ReductionMember& member) {
  const Queue receives(platform, qp, *qp.receive_queue);
  const Ticket answered_before = member.answered;
  while (member.answered < member.sent && receives.poll_cqe(member.answered) == Status::kOk)
    ++member.answered;
  // Orders the caller's loads of the answers after the load of the last CQE.
  if (member.answered > answered_before)
    platform.acquire(&receives.cqe(member.answered - 1).counter_and_owner);
}

}  // namespace gdaki::step
