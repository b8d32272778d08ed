// A plan is what one rank does, step by step. It is generated for a rank when that rank starts.
#pragma once

#include <cstdint>
#include <vector>

#include "device/queue_pair.hpp"
#include "workloads/flow.hpp"

namespace verbatim::workloads {

// One end of a flow, bound to a queue and to memory.
struct Channel {
  std::uint32_t flow;
  bool sends;
  std::uint64_t bytes;
  std::uint64_t start_ns;
  gdaki::QueuePair* qp;
  gdaki::LocalAddress data;
  const std::uint64_t* signal;  // at the receiver
  gdaki::RemoteAddress remote_data;
  gdaki::RemoteAddress remote_signal;
};

struct Step {
  enum class Kind : std::uint8_t { kDelay, kPutSignal, kFlush, kWait };
  Kind kind;
  Channel channel;
};

// The sends in order of start, then the waits for all sends and arrivals.
std::vector<Step> plan(std::vector<Channel> channels);

}  // namespace verbatim::workloads
