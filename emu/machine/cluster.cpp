#include "emu/machine/cluster.hpp"

namespace verbatim::machine {

Cluster::Cluster(const ClusterSpec& spec, std::uint64_t seed)
    : scheduler_(seed), fabric_(medium_, spec.topology, spec.switches, add_hosts(spec)) {}

std::vector<fabric::Port*> Cluster::add_hosts(const ClusterSpec& spec) {
  std::vector<fabric::Port*> ports;
  for (fabric::HostId id = 0; id < spec.topology.hosts; ++id) {
    nic::NicSpec nic = spec.nic;
    if (const auto mtu = spec.mtu_overrides.find(id); mtu != spec.mtu_overrides.end()) nic.mtu = mtu->second;
    ports.push_back(&hosts_.emplace_back(std::make_unique<Host>(medium_, id, nic))->nic.port());
  }
  return ports;
}

void Cluster::observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus) {
  medium_.observer = fabric;
  for (const auto& host : hosts_) {
    host->nic.set_observer(nics);
    host->gpu.set_observer(gpus);
  }
}

std::uint64_t Cluster::digest() const {
  sim::Digest digest;
  for (const auto& host : hosts_) digest.add(host->nic.digest());
  return digest.value();
}

std::uint64_t Cluster::gpu_instructions() const {
  std::uint64_t total = 0;
  for (const auto& host : hosts_) total += host->gpu.instruction_counter();
  return total;
}

}  // namespace verbatim::machine
