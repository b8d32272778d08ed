// Datagrams to a multicast group that answers each with one, as switches that reduce do. For a queue's only
// user; not public.
//
// A send with its address fills two slots, and so does a receive, which takes the network header apart from
// the data. Sends ask for no CQE: an answer proves that its send has left.
#pragma once

#include <array>
#include <cstdint>

#include "device/detail/steps.hpp"

namespace gdaki::step {

inline constexpr std::uint32_t kDatagramSlots = 2;
inline constexpr std::uint32_t kNetworkHeader = 40;
inline constexpr std::uint32_t kGroupQkey = 0x11111111;
inline constexpr std::uint32_t kGroupQp = 0xffffff;
inline constexpr std::uint16_t kGroupLid = 0xc001;

// Switches add up the 32-bit integers of the groups whose address ends as 239.83.0.x does.
constexpr std::array<std::uint8_t, 16> summing_group(std::uint8_t number, bool infiniband) {
  return {infiniband ? std::uint8_t{0xff} : std::uint8_t{0},
          0,
          0,
          0,
          0,
          0,
          0,
          0,
          0,
          0,
          0xff,
          0xff,
          239,
          83,
          0,
          number};
}

struct Multicast {
  WqeSegment address[3];  // NOLINT(modernize-avoid-c-arrays): mlx5_wqe_av
  LocalAddress headers;   // room for one
  Ticket sent;            // these three count datagrams
  Ticket answered;
  Ticket done;  // the caller's
};

// Posts the receive for the answer, and fills the send. Its immediate data is its number.
template <class Platform>
GDAKI_INLINE void fill_exchange(const Queue<Platform>& queue, Multicast& group, LocalAddress to,
                                LocalAddress from, std::uint32_t bytes) {
  constexpr std::uint32_t kSendImmediate = 0x0b;
  constexpr std::uint32_t kSegments = 5;
  const Ticket ticket = kDatagramSlots * group.sent;
  const WorkQueue& receives = *queue.qp().receives;
  WqeSegment* const receive = receives.wqes + detail::slot_of(receives, ticket);
  detail::store(receive, detail::data_segment(group.headers, kNetworkHeader));
  detail::store(receive + 1, detail::data_segment(to, bytes));
  WqeSegment* const wqe = detail::wqe_of(queue, ticket);
  detail::store(wqe, {detail::index_and_opcode(ticket, kSendImmediate),
                      {queue.number.bits | kSegments << 24},
                      {},
                      detail::lower(group.sent++)});
  for (std::uint32_t at = 0; at < 3; ++at) detail::store(wqe + 1 + at, group.address[at]);
  detail::store(wqe + 4, detail::data_segment(from, bytes));
}

template <class Platform>
GDAKI_INLINE void submit_exchanges(const Platform& platform, QueuePair& qp, const Multicast& group) {
  const Queue receives(platform, qp, *qp.receives);
  receives.make_ready(group.sent);
  receives.write_record(group.sent);
  Queue(platform, qp).ring(kDatagramSlots * group.sent, false);
}

// Counts the answers that have come. Their data may then be read.
template <class Platform>
GDAKI_INLINE void collect_answers(const Platform& platform, QueuePair& qp, Multicast& group) {
  const Queue receives(platform, qp, *qp.receives);
  const Ticket before = group.answered;
  while (group.answered < group.sent && receives.read_cqe(group.answered) == Status::kOk) ++group.answered;
  if (group.answered > before) platform.acquire(&receives.cqe(group.answered - 1).counter_and_owner);
}

}  // namespace gdaki::step
