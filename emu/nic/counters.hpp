// What a NIC counts. The counters have the names that mlx5 gives them in a port's `counters` and
// `hw_counters` folders in sysfs.
#pragma once

#include <array>
#include <cstdint>

#include "emu/fabric/packet/packet.hpp"
#include "emu/nic/queues/completion.hpp"

namespace verbatim::nic {

struct Traffic {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t multicast_packets = 0;

  void add(const fabric::Packet& packet) {
    ++packets;
    bytes +=
        packet.frame_bytes() - (is_ethernet(packet.route.framing) ? fabric::kFcsBytes : fabric::kVcrcBytes);
    multicast_packets += static_cast<std::uint64_t>(fabric::is_group(packet.route.destination));
  }
};

struct Counters {
  Traffic sent;
  Traffic received;
  // The bytes that peers have written here. This one is not in sysfs: it is for estimates of a run's
  // progress.
  std::uint64_t written_bytes = 0;
  std::uint64_t link_downed = 0;
  std::uint64_t port_xmit_discards = 0;
  std::uint64_t port_rcv_errors = 0;

  std::uint64_t rx_write_requests = 0;
  std::uint64_t rx_read_requests = 0;
  std::uint64_t rx_atomic_requests = 0;
  std::uint64_t rx_dct_connect = 0;
  std::uint64_t out_of_buffer = 0;
  std::uint64_t out_of_sequence = 0;
  std::uint64_t duplicate_request = 0;
  std::uint64_t resp_local_length_error = 0;
  std::uint64_t resp_remote_access_errors = 0;
  std::uint64_t resp_cqe_error = 0;
  std::uint64_t resp_cqe_flush_error = 0;

  std::uint64_t rnr_nak_retry_err = 0;
  std::uint64_t packet_seq_err = 0;
  std::uint64_t implied_nak_seq_err = 0;
  std::uint64_t local_ack_timeout_err = 0;
  std::uint64_t req_remote_invalid_request = 0;
  std::uint64_t req_remote_access_errors = 0;
  std::uint64_t req_transport_retries_exceeded = 0;
  std::uint64_t req_rnr_retries_exceeded = 0;
  std::uint64_t req_cqe_error = 0;
  std::uint64_t req_cqe_flush_error = 0;

  // np is the notification point, which receives marked packets, and rp the reaction point, which slows down.
  std::uint64_t np_ecn_marked_roce_packets = 0;
  std::uint64_t np_cnp_sent = 0;
  std::uint64_t rp_cnp_handled = 0;
  std::uint64_t rp_cnp_ignored = 0;

  void count_error(const Completion& completion) {
    const Syndrome syndrome = completion.syndrome;
    if (!completion.is_for_send_queue()) {
      ++resp_cqe_error;
      if (syndrome == Syndrome::kFlushed) ++resp_cqe_flush_error;
      if (syndrome == Syndrome::kLocalLength) ++resp_local_length_error;
      return;
    }
    ++req_cqe_error;
    if (syndrome == Syndrome::kFlushed) ++req_cqe_flush_error;
    if (syndrome == Syndrome::kRemoteInvalidRequest) ++req_remote_invalid_request;
    if (syndrome == Syndrome::kRemoteAccess) ++req_remote_access_errors;
    if (syndrome == Syndrome::kRetriesExceeded) ++req_transport_retries_exceeded;
    if (syndrome == Syndrome::kRnrRetriesExceeded) ++req_rnr_retries_exceeded;
  }
};

// The tables below list the counters for sysfs.
struct NamedCounter {
  const char* name;
  std::uint64_t Counters::*value;
};

inline constexpr auto kPortCounters = std::to_array<NamedCounter>({
    {"link_downed", &Counters::link_downed},
    {"port_xmit_discards", &Counters::port_xmit_discards},
    {"port_rcv_errors", &Counters::port_rcv_errors},
});
inline constexpr auto kTransportCounters = std::to_array<NamedCounter>({
    {"rx_write_requests", &Counters::rx_write_requests},
    {"rx_read_requests", &Counters::rx_read_requests},
    {"rx_atomic_requests", &Counters::rx_atomic_requests},
    {"rx_dct_connect", &Counters::rx_dct_connect},
    {"out_of_buffer", &Counters::out_of_buffer},
    {"out_of_sequence", &Counters::out_of_sequence},
    {"duplicate_request", &Counters::duplicate_request},
    {"resp_local_length_error", &Counters::resp_local_length_error},
    {"resp_remote_access_errors", &Counters::resp_remote_access_errors},
    {"resp_cqe_error", &Counters::resp_cqe_error},
    {"resp_cqe_flush_error", &Counters::resp_cqe_flush_error},
    {"rnr_nak_retry_err", &Counters::rnr_nak_retry_err},
    {"packet_seq_err", &Counters::packet_seq_err},
    {"implied_nak_seq_err", &Counters::implied_nak_seq_err},
    {"local_ack_timeout_err", &Counters::local_ack_timeout_err},
    {"req_remote_invalid_request", &Counters::req_remote_invalid_request},
    {"req_remote_access_errors", &Counters::req_remote_access_errors},
    {"req_transport_retries_exceeded", &Counters::req_transport_retries_exceeded},
    {"req_rnr_retries_exceeded", &Counters::req_rnr_retries_exceeded},
    {"req_cqe_error", &Counters::req_cqe_error},
    {"req_cqe_flush_error", &Counters::req_cqe_flush_error},
});
inline constexpr auto kCongestionCounters = std::to_array<NamedCounter>({
    {"np_ecn_marked_roce_packets", &Counters::np_ecn_marked_roce_packets},
    {"np_cnp_sent", &Counters::np_cnp_sent},
    {"rp_cnp_handled", &Counters::rp_cnp_handled},
    {"rp_cnp_ignored", &Counters::rp_cnp_ignored},
});

}  // namespace verbatim::nic
