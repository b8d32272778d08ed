#pragma once

#include <cstdint>

namespace verbatim::workloads {

// One transfer between two ranks, on a QP of its own: a put, and a signal behind it.
struct Flow {
  std::uint32_t source = 0;
  std::uint32_t destination = 0;
  std::uint64_t bytes = 0;
  std::uint64_t start_ns = 0;
  std::uint8_t priority = 3;

  // 26 for priority 3, as is the convention.
  std::uint8_t dscp() const { return static_cast<std::uint8_t>(priority * 8 + 2); }
  std::uint32_t queue_depth() const;
};

// What became of a flow, as its two ranks saw it.
struct Outcome {
  std::uint32_t qp = 0;  // the sender's
  std::uint32_t arrived = 0;
  std::uint64_t wrong_bytes = 0;
};

struct Transport {
  std::uint8_t ack_timeout = 14;
  std::uint8_t retry_count = 7;
};

}  // namespace verbatim::workloads
