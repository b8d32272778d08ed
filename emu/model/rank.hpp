// One `model` rank: the executor stepped by events inside the simulator.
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

class Rank final : sim::Component, memory::Listener {
 public:
  Rank(machine::Cluster& cluster, std::uint32_t rank, std::uint32_t owner, workloads::Plan plan,
       std::span<const workloads::Flow> flows, const workloads::Outcomes& outcomes);

  struct Opened {
    std::size_t end;
    std::uint32_t qp;  // 0 over NVLink
  };
  // The plan's next end.
  Opened open(const workloads::Flow& flow) {
    const std::size_t end = channels_.size();
    return {end, add_channel(flow)};
  }
  // As gdaki::Queue::connect would.
  void connect(Opened own, Rank& peer, Opened theirs, const workloads::Flow& flow,
               const workloads::Transport& transport);
  void start();
  // Notes which flows have departed and arrived.
  void finish();

 private:
  std::uint32_t add_channel(const workloads::Flow& flow);
  gdaki::BigEndian32 add_region(const memory::Region& region);
  nic::Path path_to(const nic::Gid& gid, std::uint16_t lid, const workloads::Flow& flow) const;
  void make_ready(std::uint32_t qp, const nic::QpAttributes& attributes);
  void join_switch(std::uint32_t qp, const workloads::Flow& flow);
  void store_to_peer(workloads::Lane& lane);

  void written() override;
  void landed(memory::Address end) override;
  void step(std::uint64_t alarm_ns);

  machine::Cluster& cluster_;
  nic::Nic& nic_;
  Platform platform_;
  memory::AddressSpace space_;
  std::vector<std::byte> memory_;
  std::size_t used_ = sizeof(SendCq);
  workloads::Plan plan_;
  workloads::Outcomes outcomes_;
  std::uint32_t pd_;
  gdaki::BigEndian32 key_;
  gdaki::BigEndian32 payload_key_;
  SendCq& send_cq_;
  std::uint32_t send_cq_number_;
  std::vector<workloads::Channel> channels_;
  std::map<std::size_t, Rank*> peers_;  // by end, over NVLink
  std::list<gdaki::step::Multicast> groups_;
  workloads::Executor executor_{{}, 0};
  bool asleep_ = false;
  std::uint64_t alarm_ns_ = workloads::Progress::kNoAlarm;  // the earliest that is set
  sim::Callback<Rank, &Rank::step> step_{*this};
};

}  // namespace verbatim::model
