// The Builder turns a run's built-in workloads into Traffic: a list of flows, and a plan for each rank (see
// plan.hpp). Nothing runs here. A call such as `put` or `flush` only appends a step to a stream of a rank's
// plan.
//
// A workload is either a list of plain flows, each of which is one put and one signal at a fixed time, or it
// is scripted: written step by step with the calls below.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "workloads/payload.hpp"
#include "workloads/traffic.hpp"

namespace verbatim::workloads {

// The options that every workload has.
struct WorkloadOptions {
  std::uint32_t workload = 0;          // the workload's index in the scenario
  std::vector<std::uint32_t> after{};  // a rank starts this workload after it has finished these
  bool is_awaited = false;             // a later workload has this one in its `after`
  // Plain flows ignore the next two, because each flow has its own.
  std::uint64_t start_ns = 0;
  std::uint8_t priority = 3;             // see Flow::priority
  std::uint32_t nvlink_domain_size = 1;  // each run of this many consecutive ranks is joined by NVLink
};

// Identifies one stream in one rank's plan.
struct Stream {
  std::uint32_t rank;
  std::uint32_t index;
};

// `from` and `to` are offsets in payload memory. For a put, `from` is at the sender and `to` is at the
// receiver. For a copy or a sum, both are in the same rank.
struct Transfer {
  std::uint64_t from;
  std::uint64_t to;
  std::uint64_t bytes;
};

// Whether a put is followed by a signal to its receiver.
enum class Signal : std::uint8_t { kNone, kAfterPut };

class Builder {
 public:
  using FlowId = std::uint32_t;

  // `has_payload` is false for `model` ranks, which send sizes without data. Their plans leave out the steps
  // that only touch memory.
  explicit Builder(bool has_payload) : has_payload_(has_payload) {}

  // All calls that describe one workload go between these two.
  void begin_workload(WorkloadOptions options);
  void end_workload();
  Traffic finish() &&;

  // Describes the whole current workload as a list of plain flows.
  void add_plain_flows(std::span<const Flow> flows);

  // Streams.

  // The rank's part of the current workload starts and ends with this stream, which is created on first use.
  Stream main_stream(std::uint32_t rank);
  Stream add_stream(std::uint32_t rank);
  // Makes `waiter` wait for the steps that `awaited` has so far, as cudaStreamWaitEvent would.
  void wait_for_stream(Stream waiter, Stream awaited);
  // Stands for computation: the stream only waits for `duration_ns`.
  void compute(Stream stream, std::uint64_t duration_ns);
  // Waits until `since_start_ns` after the start of the workload.
  void delay_until(Stream stream, std::uint64_t since_start_ns);

  // Flows.

  // Ranks in the same domain reach each other without a NIC.
  std::uint32_t nvlink_domain_of(std::uint32_t rank) const { return rank / options_.nvlink_domain_size; }
  // Adds a flow, on which later steps can post. It goes over NVLink if its two ranks share a domain.
  FlowId connect(std::uint32_t source, std::uint32_t destination);
  FlowId connect(Flow flow);
  // Returns a new multicast group, for reductions in the switches.
  std::uint8_t add_switch_group() { return switch_group_count_++; }
  // Adds a flow on which the rank sends datagrams to `group` and receives their sums. The rank keeps at most
  // `window` datagrams in flight.
  FlowId connect_to_switch(std::uint32_t rank, std::uint8_t group, std::uint16_t window);

  // Steps on a flow.

  void put(Stream stream, FlowId flow, Transfer transfer, Signal signal);
  // Allocates a buffer at each end, fills the source, puts it, and checks the destination.
  void put_and_check(Stream stream, FlowId flow, std::uint64_t bytes, Signal signal);
  void signal(Stream stream, FlowId flow);
  // Waits until the flow has delivered `signals` signals in all.
  void wait_for_signals(Stream stream, FlowId flow, std::uint64_t signals);
  // Waits for one more signal than the previous call of this function on the flow did.
  void wait_for_next_signal(Stream stream, FlowId flow) {
    wait_for_signals(stream, flow, ++flow_drafts_[flow].awaited_signals);
  }
  // Waits until the flow's first `wqes` WQEs have completed, or all WQEs that it has so far.
  void flush(Stream stream, FlowId flow, std::uint64_t wqes);
  void flush(Stream stream, FlowId flow) { flush(stream, flow, traffic_.flows[flow].wqes); }
  // An all-reduce in the switches, on a flow from connect_to_switch().
  void switch_sum(Stream stream, FlowId flow, Transfer transfer, std::uint32_t datagram_bytes);

  // Steps that only the replay of a recording (recording.hpp) uses, and that only `model` ranks can run.

  // A put whose arrival counts as a signal, although no atomic follows it. See kWatchedWindowsBase in
  // plan.hpp.
  void put_watched(Stream stream, FlowId flow, std::uint64_t bytes);
  void get(Stream stream, FlowId flow, std::uint64_t bytes);
  void atomic(Stream stream, FlowId flow);

  // Payload memory.

  // Returns the offset of a new buffer in the rank's payload memory.
  std::uint64_t allocate(std::uint32_t rank, std::uint64_t bytes);
  // Returns contents for a buffer that differ from those of all earlier calls. See payload.hpp.
  PayloadPattern new_pattern() { return {pattern_count_++ << kLog2WordsPerPattern}; }
  // The buffer is filled before the run starts.
  void fill(std::uint32_t rank, std::uint64_t offset, std::uint64_t bytes, PayloadPattern pattern);
  // The buffer is checked after the rank has finished all workloads, so that checking delays none of them.
  void check(std::uint32_t rank, std::uint64_t offset, std::uint64_t bytes, PayloadPattern pattern);
  // Adds the buffer at `from` to the buffer at `to`.
  void accumulate(Stream stream, Transfer transfer);
  void copy(Stream stream, Transfer transfer);

 private:
  // Patterns start this far apart in their sequence. 2^40 words are 8 TiB, more than any buffer holds.
  static constexpr unsigned kLog2WordsPerPattern = 40;

  // One rank's plan while it is being written.
  struct PlanDraft {
    Plan plan;
    std::vector<std::vector<Step>> streams;
    std::map<std::uint32_t, Stream> main_streams;  // by workload
    std::vector<Step> checks_on_arrival;           // these check a plain flow as soon as its signal arrives
    std::vector<Step> final_checks;
  };
  struct FlowDraft {
    std::uint32_t sending_end;    // an index into the source's Plan::flow_ends
    std::uint32_t receiving_end;  // an index into the destination's Plan::flow_ends
    std::uint32_t awaited_signals = 0;
  };

  std::vector<Step>& steps_of(Stream stream) { return plan_drafts_[stream.rank].streams[stream.index]; }
  void append(Stream stream, const Step& step) { steps_of(stream).push_back(step); }
  // Appends a step that posts WQEs, and adds them to the flow's totals.
  void append_post(Stream stream, FlowId flow, Step::Kind kind, Transfer transfer);
  std::uint32_t add_flow_end(std::uint32_t rank, FlowEnd flow_end);
  // Adds an entry to Traffic::checks and returns its index.
  std::uint32_t register_check(std::uint32_t rank, std::uint64_t bytes, std::optional<FlowId> flow);
  void put_plain_flow(FlowId id, const Flow& flow);
  void add_closing_stream(std::uint32_t rank, PlanDraft& draft);

  bool has_payload_;
  WorkloadOptions options_;     // of the current workload
  bool is_scripted_ = true;     // false while the current workload is a list of plain flows
  std::size_t first_part_ = 0;  // where the current workload's entries in Traffic::parts start
  Traffic traffic_;
  std::map<std::uint32_t, PlanDraft> plan_drafts_;  // by rank
  std::vector<FlowDraft> flow_drafts_;              // by FlowId
  std::uint64_t pattern_count_ = 0;
  std::uint8_t switch_group_count_ = 0;
};

}  // namespace verbatim::workloads
