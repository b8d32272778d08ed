#include "emu/machine/cluster.hpp"

namespace verbatim::machine {

Cluster::Cluster(const ClusterSpec& spec, std::uint64_t seed, const fabric::Division& division,
                 unsigned threads)
    : host_(spec.host),
      scheduler_(seed, spec.hostile),
      partitions_(scheduler_, division.count, division.lookahead, threads),
      media_(add_media(division)),
      fabric_(medium_, spec.topology, spec.switches, add_hosts(spec), media_) {}

std::vector<fabric::Medium*> Cluster::add_media(const fabric::Division& division) {
  for (std::uint32_t index = 0; index < division.count; ++index)
    partition_media_.push_back({partitions_[index]});
  std::vector<fabric::Medium*> media;
  media.reserve(division.of_node.size());
  for (const std::uint32_t index : division.of_node) media.push_back(&partition_media_[index]);
  return media;
}

std::vector<fabric::Port*> Cluster::add_hosts(const ClusterSpec& spec) {
  std::vector<fabric::Port*> ports;
  const auto usual = std::make_shared<nic::NicSpec>(spec.nic);
  for (std::uint32_t host = 0; host < spec.hosts(); ++host) {
    auto own = usual;
    if (const auto mtu = spec.mtu_overrides.find(host); mtu != spec.mtu_overrides.end()) {
      own = std::make_shared<nic::NicSpec>(spec.nic);
      own->mtu = mtu->second;
    }
    for (std::uint32_t index = 0; index < host_.nics; ++index)
      ports.push_back(
          &nics_.emplace_back(std::make_unique<nic::Nic>(medium_of(nics()), nics(), own))->port());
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
  medium_.set_observer(fabric);
  for (const auto& nic : nics_) nic->set_observer(nics);
  for (const auto& gpu : gpus_) gpu->set_observer(gpus);
}

void Cluster::observe_partition(std::uint32_t index, fabric::Observer* fabric, nic::Observer* nics) {
  partition_media_[index].set_observer(fabric);
  for (const auto& nic : nics_) {
    if (media_[nic->id()] == &partition_media_[index]) nic->set_observer(nics);
  }
}

std::uint64_t Cluster::digest() const {
  sim::Digest digest;
  for (const auto& nic : nics_) digest.add(nic->digest());
  // Those that have done nothing are left out, so that the digest of the network alone does not depend on
  // them.
  for (const auto& gpu : gpus_) {
    if (gpu->digest() != 0) digest.add(gpu->digest() + gpu->id());
  }
  for (const Nvlink& links : nvlinks_) {
    if (links.digest() != 0) digest.add(links.digest());
  }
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
