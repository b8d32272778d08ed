#pragma once

#include <cstdint>

#include "device/detail/datagrams.hpp"
#include "workloads/flow.hpp"

namespace verbatim::workloads {

// One end of a flow, bound to a queue and to memory.
struct Channel {
  Channel(std::uint32_t index, const Flow& planned)
      : flow(index),
        path(planned.path),
        window(planned.window),
        wqes(planned.wqes),
        signals(planned.signals) {}

  std::uint32_t flow;
  Path path;
  bool begun = false;
  bool timed = false;  // its end has been noted, on hardware
  std::uint16_t window;
  std::uint32_t wqes;  // these two in all
  std::uint32_t signals;
  gdaki::QueuePair* qp = nullptr;
  std::uint64_t* signal = nullptr;  // at the receiver; the word behind it takes atomics that are no signal
  // The peer's memory. Over NVLink these are addresses at which this rank reaches it.
  gdaki::RemoteAddress remote_data{};
  gdaki::RemoteAddress remote_signal{};
  gdaki::step::Multicast* group = nullptr;  // on kSwitch
};

}  // namespace verbatim::workloads
