#include "study/run/setup/faults.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::study {

Faults::Faults(machine::Cluster& cluster, std::span<const Fault> faults,
               std::function<void()> before_fault_ends)
    : Component(cluster.scheduler()),
      cluster_(cluster),
      fabric_(cluster.fabric()),
      faults_(faults),
      states_(faults.size()),
      before_fault_ends_(std::move(before_fault_ends)) {
  for (const Fault& fault : faults) {
    if (fault.after) ++pending_byte_triggers_;
    for (const std::size_t link : fault.links) healthy_links_[link] = fabric_.link(link);
  }
}

void Faults::start() {
  if (has_started_) return;
  has_started_ = true;
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    if (!faults_[i].after) schedule(now() + faults_[i].at, toggle_, i);
  }
}

void Faults::count_sent_bytes(std::uint32_t host, std::uint32_t bytes) {
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    const std::optional<Fault::Sent>& trigger = faults_[i].after;
    State& state = states_[i];
    if (!trigger || trigger->host != host || state.is_triggered) continue;
    state.sent_bytes += bytes;
    if (state.sent_bytes < trigger->bytes) continue;
    state.is_triggered = true;
    --pending_byte_triggers_;
    schedule(now(), toggle_, i);
  }
}

void Faults::toggle(std::uint64_t index) {
  const Fault& fault = faults_[index];
  State& state = states_[index];
  if (state.is_active) {
    before_fault_ends_();
  } else {
    state.begin_time = now();
    if (fault.duration) schedule(now() + *fault.duration, toggle_, index);
  }
  state.is_active = !state.is_active;
  apply(fault, state.is_active);
}

void Faults::apply(const Fault& fault, bool is_active) {
  switch (fault.kind) {
    case Fault::Kind::kOutage:
      for (const std::size_t link : fault.links) {
        if (is_active) {
          fabric_.begin_outage(link);
        } else {
          fabric_.end_outage(link);
        }
      }
      for (const fabric::HostId nic : fault.nics) cluster_.nic(nic).set_has_address(!is_active);
      break;
    case Fault::Kind::kImpairment:
      for (const std::size_t link : fault.links) update_impairments(link);
      break;
    case Fault::Kind::kStuckReceiver:
      for (const fabric::HostId nic : fault.nics) {
        nic::ReceiveBuffer& buffer = cluster_.nic(nic).receive_buffer();
        if (is_active) {
          buffer.begin_stall();
        } else {
          buffer.end_stall();
        }
      }
      break;
    case Fault::Kind::kStaticRoute:
      for (const fabric::HostId nic : fault.nics)
        fabric_.set_static_route(fault.route_at, nic, fault.links.front(), is_active);
  }
}

// Recomputes a link's settings from all of its active faults. Their losses are independent of each other, and
// the lowest rate applies.
void Faults::update_impairments(std::size_t link) {
  fabric::LinkSpec spec = healthy_links_[link];
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    const Fault& fault = faults_[i];
    if (!states_[i].is_active || std::ranges::count(fault.links, link) == 0) continue;
    spec.loss = 1 - (1 - spec.loss) * (1 - fault.loss);
    spec.corruption = 1 - (1 - spec.corruption) * (1 - fault.corruption);
    if (fault.rate && fault.rate->bits_per_second() < spec.rate.bits_per_second()) spec.rate = *fault.rate;
  }
  fabric_.set_link(link, spec);
}

std::vector<const Fault*> Faults::not_begun_by(Time end) const {
  std::vector<const Fault*> not_begun;
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    if (states_[i].begin_time > end) not_begun.push_back(&faults_[i]);
  }
  return not_begun;
}

}  // namespace verbatim::study
