// One `model` rank: a component of the simulator that runs a plan (workloads/plan.hpp) without a process, and
// sends sizes without data. It runs the same Executor as a process rank (rank/) does. It wakes up when its
// NIC writes to its memory, or when a delay in its plan ends.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "emu/model/platform.hpp"
#include "emu/model/send_cq.hpp"
#include "workloads/executor.hpp"

namespace verbatim::model {

class Rank final : sim::Component, memory::WriteListener {
 public:
  // `owner` labels the rank's address space, for observers.
  Rank(machine::Cluster& cluster, std::uint32_t rank, std::uint32_t owner, workloads::Plan plan,
       std::span<const workloads::Flow> flows, const workloads::Outcomes& outcomes);

  // Identifies one of this rank's flow ends. A flow end is the sending or the receiving end of a flow.
  struct FlowEndHandle {
    std::size_t flow_end;  // an index into the plan's flow ends
    std::uint32_t qp;      // the QP number; 0 for a flow over NVLink
  };
  // Sets up the next flow end of the plan, which must belong to `flow`.
  FlowEndHandle create_next_flow_end(const workloads::Flow& flow);
  // Does what gdaki::Queue::connect does in a process rank.
  void connect(FlowEndHandle local, Rank& peer, FlowEndHandle remote, const workloads::Flow& flow,
               const workloads::TransportOptions& transport);
  void start();
  // Records in the outcomes which flows have completed and which have arrived.
  void finish();

 private:
  // Registers the region with the NIC, and returns its memory key.
  gdaki::BigEndian32 register_region(const memory::Region& region);
  // `memory` is the flow end's share of `queue_memory_`.
  nic::QpSpec receiver_qp_spec(std::byte* memory);
  std::uint32_t create_sender_qp(const workloads::Flow& flow, std::byte* memory);
  nic::Path path_to(const nic::Gid& gid, std::uint16_t lid, const workloads::Flow& flow) const;
  void move_qp_to_rts(std::uint32_t qp, const nic::QpAttributes& attributes);
  void join_multicast_group(std::uint32_t qp, const workloads::Flow& flow);
  void start_nvlink_put(workloads::StreamState& stream);

  void on_write() override;
  void on_message_arrived(memory::Address end) override;
  // Runs the plan as far as possible. If the end of a delay causes the call, `timer_ns` is that time, counted
  // from start(). Otherwise it is 0.
  void advance(std::uint64_t timer_ns);

  machine::Cluster& cluster_;
  nic::Nic& nic_;
  Platform platform_;
  memory::AddressSpace space_;
  // Holds the SendCq, and then the rings or the signal counter of each flow end.
  std::vector<std::byte> queue_memory_;
  std::size_t queue_memory_used_ = sizeof(SendCq);
  workloads::Plan plan_;
  workloads::Outcomes outcomes_;
  std::uint32_t pd_;
  gdaki::BigEndian32 queue_memory_key_;
  gdaki::BigEndian32 payload_key_;
  SendCq& send_cq_;
  std::uint32_t send_cq_number_;
  std::vector<workloads::FlowEndState> flow_ends_;
  std::map<std::size_t, Rank*> nvlink_peers_;  // by flow end
  std::list<gdaki::step::ReductionMember> multicast_groups_;
  // This has an empty plan until start() replaces it.
  workloads::Executor executor_{workloads::BoundPlan{}, /*epoch_ns=*/0};
  bool wakes_on_write_ = false;  // whether the plan waits for a CQE, a signal or a put over NVLink
  // The `timer_ns` of the earliest call of advance() that is scheduled for the end of a delay.
  std::uint64_t earliest_timer_ns_ = workloads::Progress::kNoWakeTime;
  sim::Callback<Rank, &Rank::advance> advance_{*this};
};

}  // namespace verbatim::model
