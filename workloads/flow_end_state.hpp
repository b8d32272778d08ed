// The run-time state of a flow end, which is the sender or the receiver of a flow (flow.hpp). A rank sets it
// up when it creates its queues, and the Executor (executor.hpp) posts and polls through it.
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
  bool has_end_time = false;  // on hardware: the time at which the flow finished has been recorded
  // These three are copies of Flow::window, Flow::wqes and Flow::signals.
  std::uint16_t window;
  std::uint32_t total_wqes;
  std::uint32_t total_signals;
  gdaki::QueuePair* qp = nullptr;
  // At the receiver: the signal counter. A signal is an atomic addition by which the sender announces its
  // data. A replayed program may also have made atomics for which no rank waits (Step::Kind::kAtomic). Those
  // add to `signal[1]`, the word after the counter, so that they are not counted as signals.
  std::uint64_t* signal = nullptr;
  // The peer's payload memory and signal counter. Over NVLink, these are addresses in this rank's mapping of
  // the peer's memory.
  gdaki::RemoteAddress remote_data{};
  gdaki::RemoteAddress remote_signal{};
  // Only for Path::kSwitch, on which the switches add up the ranks' datagrams. Such a sum is called a
  // reduction, and its ranks form a multicast group. This is the state of this rank as a member of that
  // group.
  gdaki::step::ReductionMember* multicast = nullptr;
};

}  // namespace verbatim::workloads
