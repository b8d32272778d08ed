// The run-time state of the sending or the receiving end of a flow. A rank sets it up when it creates its
// queues, and the Executor posts and polls through it.
#pragma once

#include <cstdint>

#include "device/detail/switch_reduction.hpp"
#include "workloads/flow.hpp"

namespace verbatim::workloads {

struct FlowEndState {
  FlowEndState(std::uint32_t flow_index, const Flow& description)
      : flow(flow_index),
        path(description.path),
        window(description.window),
        total_wqes(description.wqes),
        total_signals(description.signals) {}

  std::uint32_t flow;  // an index into Traffic::flows
  Path path;
  bool has_started = false;
  bool has_end_time = false;  // on hardware: the flow's end time has been recorded
  // These three are copies of Flow::window, Flow::wqes and Flow::signals.
  std::uint16_t window;
  std::uint32_t total_wqes;
  std::uint32_t total_signals;
  gdaki::QueuePair* qp = nullptr;
  // At the receiver: the counter that signals increment. Atomics that are not signals go to the next word.
  std::uint64_t* signal = nullptr;
  // The peer's payload memory and signal counter. Over NVLink, these are addresses in this rank's mapping of
  // the peer's memory.
  gdaki::RemoteAddress remote_data{};
  gdaki::RemoteAddress remote_signal{};
  gdaki::step::ReductionMember* multicast = nullptr;  // for Path::kSwitch
};

}  // namespace verbatim::workloads
