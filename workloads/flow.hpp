// A flow is all the traffic that one rank sends to another on one QP. Every built-in workload is made of
// flows, and a result reports a completion time for each.
#pragma once

#include <cstdint>

namespace verbatim::workloads {

// How a flow's bytes travel.
enum class Path : std::uint8_t {
  kNic,     // RDMA on an RC QP
  kNvlink,  // stores into the memory of another GPU of the same host
  kSwitch,  // datagrams that the switches add up; the source and the destination are the same rank
};

// A plain flow is a single put of `bytes` at `start_ns`, followed by a signal. A scripted flow carries
// whatever the steps of its sender's plan (plan.hpp) post, and `bytes` is their total.
struct Flow {
  std::uint32_t source = 0;
  std::uint32_t destination = 0;
  std::uint64_t bytes = 0;
  std::uint64_t start_ns = 0;
  std::uint8_t priority = 3;  // 0 to 7; RoCE networks keep priority 3 lossless by convention
  Path path = Path::kNic;
  std::uint16_t source_port = 0;  // the UDP source port; 0 lets gdaki choose

  // The Builder fills in the fields below.
  bool is_scripted = false;   // the sender's plan decides when the flow starts, not `start_ns`
  std::uint8_t group = 0;     // for Path::kSwitch: the multicast group
  std::uint16_t window = 0;   // for Path::kSwitch: the maximum number of datagrams in flight
  std::uint32_t wqes = 0;     // how many WQEs the sender posts in all
  std::uint32_t signals = 0;  // how many signals the receiver gets in all

  // Follows the RoCE convention that maps priority 3 to DSCP 26.
  std::uint8_t dscp() const { return static_cast<std::uint8_t>(priority * 8 + 2); }
  // The number of slots in the sender's queue, a power of two.
  std::uint32_t queue_depth() const;
};

// The QP attributes that all flows of a run share.
struct TransportOptions {
  std::uint8_t ack_timeout = 14;  // the timeout is 4.096 us * 2^ack_timeout
  std::uint8_t retry_count = 7;
};

}  // namespace verbatim::workloads
