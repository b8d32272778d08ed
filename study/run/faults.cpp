#include "study/run/faults.hpp"

#include <algorithm>
#include <utility>

namespace verbatim::study {

Faults::Faults(machine::Cluster& cluster, std::span<const Fault> faults)
    : Component(cluster.scheduler()),
      cluster_(cluster),
      fabric_(cluster.fabric()),
      faults_(faults),
      states_(faults.size()) {
  for (const Fault& fault : faults) {
    counting_ += fault.after ? 1 : 0;
    for (const std::size_t link : fault.links) own_loss_[link] = fabric_.loss(link);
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
  state.active = !state.active;
  if (state.active) state.began = now();
  if (state.active && fault.duration) schedule(now() + *fault.duration, toggle_, index);
  for (const std::size_t link : fault.links) {
    if (!fault.loss) {
      state.active ? fabric_.begin_outage(link) : fabric_.end_outage(link);
      continue;
    }
    // Losses that overlap are independent.
    double survival = 1 - own_loss_[link];
    for (std::size_t other = 0; other < faults_.size(); ++other) {
      if (states_[other].active && std::ranges::count(faults_[other].links, link) > 0)
        survival *= 1 - faults_[other].loss.value_or(0);
    }
    fabric_.set_loss(link, 1 - survival);
  }
  for (const fabric::HostId nic : fault.readdressed) cluster_.nic(nic).set_has_address(!state.active);
}

std::vector<const Fault*> Faults::not_fired_by(Time end) const {
  std::vector<const Fault*> missed;
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    if (states_[index].began > end) missed.push_back(&faults_[index]);
  }
  return missed;
}

}  // namespace verbatim::study
