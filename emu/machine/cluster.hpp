// All the hardware of a run, on one simulated clock: the hosts' NICs and GPUs, and the fabric between them.
// A rank is one GPU, with the process that drives it. Ranks are numbered host by host.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "emu/fabric/fabric.hpp"
#include "emu/fabric/topology/partitioning.hpp"
#include "emu/gpu/gpu.hpp"
#include "emu/machine/external_host.hpp"
#include "emu/machine/nvlink.hpp"
#include "emu/machine/spec.hpp"
#include "emu/nic/nic.hpp"
#include "emu/sim/partitions.hpp"

namespace verbatim::machine {

class Cluster {
 public:
  // A partitioning divides the NICs and switches among several schedulers (see emu/sim/partitions.hpp). GPUs
  // and processes are not divided, so a partitioned cluster can run only `model` ranks, which live in the
  // simulator.
  Cluster(const ClusterSpec& spec, std::uint64_t seed, const fabric::Partitioning& partitioning = {},
          unsigned threads = 1);

  sim::Scheduler& scheduler() { return scheduler_; }
  // The scheduler of the partition that the NIC is in.
  sim::Scheduler& scheduler_of(fabric::HostId nic) { return context_of(nic).scheduler; }
  sim::Partitions& partitions() { return partitions_; }
  fabric::Fabric& fabric() { return fabric_; }
  const HostSpec& host_spec() const { return host_spec_; }
  std::uint32_t host_count() const { return nic_count() / host_spec_.nics; }
  std::uint32_t nic_count() const { return static_cast<std::uint32_t>(nics_.size()); }
  std::uint32_t rank_count() const { return static_cast<std::uint32_t>(gpus_.size()); }
  nic::Nic& nic(fabric::HostId id) { return *nics_[id]; }
  gpu::Gpu& gpu(std::uint32_t rank) { return *gpus_[rank]; }
  // Call this only if the hosts have NVLink.
  Nvlink& nvlink_of(std::uint32_t rank) { return nvlinks_[rank / host_spec_.gpus]; }
  // The machines outside the simulator, such as QEMU guests, that replace NICs. Each comes with the path of
  // the socket on which it listens.
  std::list<std::pair<std::string, ExternalHost>>& external_hosts() { return external_hosts_; }

  void observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus);
  void observe_partition(std::uint32_t partition, fabric::Observer* fabric, nic::Observer* nics);
  // A hash of every delivery, completion, kernel and copy so far.
  std::uint64_t digest() const;
  gpu::Counters gpu_counters() const;
  // The data packets inside hosts, counted once for each link that they crossed.
  std::uint64_t nvlink_hops() const;

 private:
  std::vector<fabric::Context*> make_node_contexts(const fabric::Partitioning& partitioning);
  fabric::Context& context_of(fabric::NodeId node) {
    return node_contexts_.empty() ? root_context_ : *node_contexts_[node];
  }
  // Returns the port of each endpoint of the fabric.
  std::vector<fabric::Port*> make_hosts(const ClusterSpec& spec);
  void add_host(const std::shared_ptr<const nic::NicSpec>& nic_spec);
  fabric::Port& replace_by_external_host(fabric::HostId nic, const std::string& socket_path);

  HostSpec host_spec_;
  sim::Scheduler scheduler_;
  sim::Partitions partitions_;
  fabric::Context root_context_{scheduler_};
  std::deque<fabric::Context> partition_contexts_;
  std::vector<fabric::Context*> node_contexts_;  // empty unless the cluster is partitioned
  std::vector<std::unique_ptr<nic::Nic>> nics_;
  std::deque<Nvlink> nvlinks_;
  std::vector<std::unique_ptr<gpu::Gpu>> gpus_;
  std::list<std::pair<std::string, ExternalHost>> external_hosts_;
  fabric::Fabric fabric_;
};

}  // namespace verbatim::machine
