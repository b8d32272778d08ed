#include "emu/machine/cluster.hpp"

namespace verbatim::machine {

Cluster::Cluster(const ClusterSpec& spec, std::uint64_t seed)
    : host_(spec.host),
      scheduler_(seed, spec.hostile),
      fabric_(medium_, spec.topology, spec.switches, add_hosts(spec)) {}

std::vector<fabric::Port*> Cluster::add_hosts(const ClusterSpec& spec) {
  std::vector<fabric::Port*> ports;
  for (std::uint32_t host = 0; host < spec.hosts(); ++host) {
    nic::NicSpec own = spec.nic;
    if (const auto mtu = spec.mtu_overrides.find(host); mtu != spec.mtu_overrides.end())
      own.mtu = mtu->second;
    for (std::uint32_t index = 0; index < host_.nics; ++index)
      ports.push_back(&nics_.emplace_back(std::make_unique<nic::Nic>(medium_, nics(), own))->port());
    Nvlink* links = host_.nvlink && host_.gpus > 1
                        ? &nvlinks_.emplace_back(scheduler_, *host_.nvlink, host_.gpus)
                        : nullptr;
    for (std::uint32_t index = 0; index < host_.gpus; ++index)
      gpus_.emplace_back(std::make_unique<gpu::Gpu>(scheduler_, ranks(), gpu::Profile{}))
          ->set_peer_links(links);
  }
  for (const auto& [id, path] : spec.sockets) {
    // The NIC is left with its link down.
    fabric::Port::connect(*ports[id], *ports[id], {});
    ports[id]->begin_outage();
    ports[id] = &outlets_
                     .emplace_back(std::piecewise_construct, std::tuple(path),
                                   std::forward_as_tuple(medium_, id, nics()))
                     .second.port();
  }
  return ports;
}

void Cluster::observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus) {
  medium_.observer = fabric;
  for (const auto& nic : nics_) nic->set_observer(nics);
  for (const auto& gpu : gpus_) gpu->set_observer(gpus);
}

std::uint64_t Cluster::digest() const {
  sim::Digest digest;
  for (const auto& nic : nics_) digest.add(nic->digest());
  return digest.value();
}

std::uint64_t Cluster::nvlink_hops() const {
  std::uint64_t total = 0;
  for (const Nvlink& links : nvlinks_) total += links.data_packet_hops();
  return total;
}

gpu::Counters Cluster::gpu_counters() const {
  gpu::Counters total;
  for (const auto& gpu : gpus_) {
    total.instructions += gpu->counters().instructions;
    total.fences += gpu->counters().fences;
  }
  return total;
}

}  // namespace verbatim::machine
