#include "emu/machine/cluster.hpp"

#include "emu/machine/packet_prefetcher.hpp"

namespace verbatim::machine {

Cluster::Cluster(const ClusterSpec& spec, std::uint64_t seed, const fabric::Partitioning& partitioning,
                 unsigned threads)
    : host_spec_(spec.host),
      scheduler_(seed, spec.hostile),
      partitions_(scheduler_, partitioning.count, partitioning.lookahead, threads),
      node_contexts_(make_node_contexts(partitioning)),
      fabric_(root_context_, spec.topology, spec.switches, make_hosts(spec), node_contexts_) {
  // The prefetcher takes every endpoint for a Nic, which an ExternalHost is not.
  if (external_hosts_.empty()) partitions_.set_prefetcher(std::make_unique<PacketPrefetcher>(nic_count()));
}

std::vector<fabric::Context*> Cluster::make_node_contexts(const fabric::Partitioning& partitioning) {
  for (std::uint32_t partition = 0; partition < partitioning.count; ++partition)
    partition_contexts_.push_back({partitions_[partition]});
  std::vector<fabric::Context*> contexts;
  contexts.reserve(partitioning.of_node.size());
  for (const std::uint32_t partition : partitioning.of_node)
    contexts.push_back(&partition_contexts_[partition]);
  return contexts;
}

std::vector<fabric::Port*> Cluster::make_hosts(const ClusterSpec& spec) {
  const auto common_nic_spec = std::make_shared<const nic::NicSpec>(spec.nic);
  for (std::uint32_t host = 0; host < spec.hosts(); ++host) {
    if (const auto mtu = spec.mtu_overrides.find(host); mtu != spec.mtu_overrides.end()) {
      const auto own_nic_spec = std::make_shared<nic::NicSpec>(spec.nic);
      own_nic_spec->mtu = mtu->second;
      add_host(own_nic_spec);
    } else {
      add_host(common_nic_spec);
    }
  }
  std::vector<fabric::Port*> ports;
  ports.reserve(nics_.size());
  for (const auto& nic : nics_) ports.push_back(&nic->port());
  for (const auto& [nic, path] : spec.guest_sockets) ports[nic] = &replace_by_external_host(nic, path);
  return ports;
}

void Cluster::add_host(const std::shared_ptr<const nic::NicSpec>& nic_spec) {
  for (std::uint32_t index = 0; index < host_spec_.nics; ++index) {
    const fabric::HostId id = nic_count();
    nics_.push_back(std::make_unique<nic::Nic>(context_of(id), id, nic_spec));
  }
  Nvlink* nvlink = nullptr;
  if (host_spec_.nvlink && host_spec_.gpus > 1)
    nvlink = &nvlinks_.emplace_back(scheduler_, *host_spec_.nvlink, host_spec_.gpus);
  for (std::uint32_t index = 0; index < host_spec_.gpus; ++index) {
    gpus_.push_back(std::make_unique<gpu::Gpu>(scheduler_, rank_count(), gpu::Profile{}));
    gpus_.back()->set_peer_links(nvlink);
  }
}

// Gives the NIC's place in the fabric to a machine outside the simulator, such as a QEMU guest. The emulated
// NIC still exists. Its port is connected to itself, and stays down.
fabric::Port& Cluster::replace_by_external_host(fabric::HostId nic, const std::string& socket_path) {
  fabric::Port& unused_port = nics_[nic]->port();
  fabric::Port::connect(unused_port, unused_port, {});
  unused_port.begin_outage();
  external_hosts_.emplace_back(std::piecewise_construct, std::tuple(socket_path),
                               std::forward_as_tuple(root_context_, nic, nic_count()));
  return external_hosts_.back().second.port();
}

void Cluster::observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus) {
  root_context_.set_observer(fabric);
  for (const auto& nic : nics_) nic->set_observer(nics);
  for (const auto& gpu : gpus_) gpu->set_observer(gpus);
}

void Cluster::observe_partition(std::uint32_t partition, fabric::Observer* fabric, nic::Observer* nics) {
  partition_contexts_[partition].set_observer(fabric);
  for (const auto& nic : nics_) {
    if (node_contexts_[nic->id()] == &partition_contexts_[partition]) nic->set_observer(nics);
  }
}

std::uint64_t Cluster::digest() const {
  sim::Digest digest;
  for (const auto& nic : nics_) digest.add(nic->digest());
  // Idle GPUs and NVLinks are left out, so that they do not change the digest of a run that uses only NICs.
  for (const auto& gpu : gpus_) {
    if (gpu->digest() != 0) digest.add(gpu->digest() + gpu->id());
  }
  for (const Nvlink& nvlink : nvlinks_) {
    if (nvlink.digest() != 0) digest.add(nvlink.digest());
  }
  return digest.value();
}

std::uint64_t Cluster::nvlink_hops() const {
  std::uint64_t total = 0;
  for (const Nvlink& nvlink : nvlinks_) total += nvlink.data_packet_hops();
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
