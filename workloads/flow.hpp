#pragma once

#include <cstdint>

namespace verbatim::workloads {

enum class Path : std::uint8_t {
  kNic,
  kNvlink,  // stores into the memory of another GPU of the host
  kSwitch,  // datagrams that the switches add up. The flow's two ends are one rank
};

// All that one rank sends to another on one QP. A plain flow is one put, and a signal behind it.
struct Flow {
  std::uint32_t source = 0;
  std::uint32_t destination = 0;
  std::uint64_t bytes = 0;
  std::uint64_t start_ns = 0;
  std::uint8_t priority = 3;
  Path path = Path::kNic;
  std::uint16_t source_port = 0;  // 0 leaves it to the library

  // The builder fills in the rest.
  bool scripted = false;   // its plan decides when it starts
  std::uint8_t group = 0;  // these two on kSwitch
  std::uint16_t window = 0;
  std::uint32_t wqes = 0;
  std::uint32_t signals = 0;

  // 26 for priority 3, as is the convention.
  std::uint8_t dscp() const { return static_cast<std::uint8_t>(priority * 8 + 2); }
  std::uint32_t queue_depth() const;
};

struct Transport {
  std::uint8_t ack_timeout = 14;
  std::uint8_t retry_count = 7;
};

}  // namespace verbatim::workloads
