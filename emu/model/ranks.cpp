#include "emu/model/ranks.hpp"

#include "emu/model/rank.hpp"

namespace verbatim::model {

Ranks::Ranks(machine::Cluster& cluster, workloads::Traffic& traffic,
             const workloads::TransportOptions& transport, std::uint32_t owner)
    : flow_outcomes_(traffic.flows.size()), part_outcomes_(traffic.parts.size()) {
  for (auto& [rank, plan] : traffic.plans)
    ranks_[rank] = std::make_unique<Rank>(cluster, rank, owner, std::move(plan), traffic.flows, outcomes());
  traffic.plans.clear();
  // Each plan lists its flow ends in the order of the flows, which create_next_flow_end relies on.
  for (std::size_t index = 0; const workloads::Flow& flow : traffic.flows) {
    Rank& sender = *ranks_[flow.source];
    Rank& receiver = *ranks_[flow.destination];
    const Rank::FlowEndHandle sending = sender.create_next_flow_end(flow);
    flow_outcomes_[index++].qp = sending.qp;
    // A flow whose datagrams the switches add up has only one end.
    if (flow.path == workloads::Path::kSwitch) continue;
    const Rank::FlowEndHandle receiving = receiver.create_next_flow_end(flow);
    sender.connect(sending, receiver, receiving, flow, transport);
    receiver.connect(receiving, sender, sending, flow, transport);
  }
}

Ranks::~Ranks() = default;

void Ranks::start() {
  for (const auto& [number, rank] : ranks_) rank->start();
}

void Ranks::finish() {
  for (const auto& [number, rank] : ranks_) rank->finish();
}

}  // namespace verbatim::model
