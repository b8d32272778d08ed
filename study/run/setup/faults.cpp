#include "study/run/setup/faults.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::study {

Faults::Faults(machine::Cluster& cluster, std::span<const Fault> faults, std::function<void()> before_end)
    : Component(cluster.scheduler()),
      cluster_(cluster),
      fabric_(cluster.fabric()),
      faults_(faults),
      states_(faults.size()),
      before_end_(std::move(before_end)) {
  for (const Fault& fault : faults) {
    counting_ += fault.after ? 1 : 0;
    for (const std::size_t link : fault.links) healthy_[link] = fabric_.link(link);
  }
}

void Faults::start() {
  if (std::exchange(started_, true)) return;
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    if (!faults_[index].after) schedule(now() + faults_[index].at, toggle_, index);
  }
}

void Faults::sent(std::uint32_t host, std::uint32_t bytes) {
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    const std::optional<Fault::Sent>& after = faults_[index].after;
    State& state = states_[index];
    if (!after || after->host != host || state.due) continue;
    state.sent += bytes;
    state.due = state.sent >= after->bytes;
    if (!state.due) continue;
    --counting_;
    schedule(now(), toggle_, index);
  }
}

void Faults::toggle(std::uint64_t index) {
  const Fault& fault = faults_[index];
  State& state = states_[index];
  if (state.active) before_end_();
  const bool begins = state.active = !state.active;
  if (begins) state.began = now();
  if (begins && fault.duration) schedule(now() + *fault.duration, toggle_, index);
  switch (fault.kind) {
    case Fault::Kind::kOutage:
      for (const std::size_t link : fault.links)
        begins ? fabric_.begin_outage(link) : fabric_.end_outage(link);
      for (const fabric::HostId nic : fault.nics) cluster_.nic(nic).set_has_address(!begins);
      break;
    case Fault::Kind::kImpairment:
      for (const std::size_t link : fault.links) impair(link);
      break;
    case Fault::Kind::kStuckReceiver:
      for (const fabric::HostId nic : fault.nics) {
        nic::ReceiveBuffer& buffer = cluster_.nic(nic).receive_buffer();
        begins ? buffer.begin_stall() : buffer.end_stall();
      }
      break;
    case Fault::Kind::kStaticRoute:
      for (const fabric::HostId nic : fault.nics)
        fabric_.set_static_route(fault.route_at, nic, fault.links.front(), begins);
  }
}

// Of faults that overlap, the losses are independent and the lowest rate holds.
void Faults::impair(std::size_t link) {
  fabric::LinkSpec spec = healthy_[link];
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    const Fault& fault = faults_[index];
    if (!states_[index].active || std::ranges::count(fault.links, link) == 0) continue;
    spec.loss = 1 - (1 - spec.loss) * (1 - fault.loss);
    spec.corruption = 1 - (1 - spec.corruption) * (1 - fault.corruption);
    if (fault.rate && fault.rate->bits_per_second() < spec.rate.bits_per_second()) spec.rate = *fault.rate;
  }
  fabric_.set_link(link, spec);
}

std::vector<const Fault*> Faults::not_fired_by(Time end) const {
  std::vector<const Fault*> missed;
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    if (states_[index].began > end) missed.push_back(&faults_[index]);
  }
  return missed;
}

}  // namespace verbatim::study
