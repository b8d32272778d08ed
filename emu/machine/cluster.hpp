// All the hardware of a run, on one clock.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "emu/fabric/fabric.hpp"
#include "emu/fabric/topology/division.hpp"
#include "emu/gpu/gpu.hpp"
#include "emu/machine/nvlink.hpp"
#include "emu/machine/outlet.hpp"
#include "emu/machine/spec.hpp"
#include "emu/nic/nic.hpp"
#include "emu/sim/partitions.hpp"

namespace verbatim::machine {

class Cluster {
 public:
  // Only NICs and switches are divided, so a divided cluster serves `model` ranks alone.
  Cluster(const ClusterSpec& spec, std::uint64_t seed, const fabric::Division& division = {},
          unsigned threads = 1);

  sim::Scheduler& scheduler() { return scheduler_; }
  sim::Scheduler& scheduler_of(fabric::HostId nic) { return medium_of(nic).scheduler; }
  sim::Partitions& partitions() { return partitions_; }
  fabric::Fabric& fabric() { return fabric_; }
  const HostSpec& host() const { return host_; }
  std::uint32_t hosts() const { return nics() / host_.nics; }
  std::uint32_t nics() const { return static_cast<std::uint32_t>(nics_.size()); }
  std::uint32_t ranks() const { return static_cast<std::uint32_t>(gpus_.size()); }
  nic::Nic& nic(fabric::HostId id) { return *nics_[id]; }
  gpu::Gpu& gpu(std::uint32_t rank) { return *gpus_[rank]; }
  // Only if the hosts have one.
  Nvlink& nvlink_of(std::uint32_t rank) { return nvlinks_[rank / host_.gpus]; }
  // Each with the path of its socket.
  std::list<std::pair<std::string, Outlet>>& outlets() { return outlets_; }

  void observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus);
  void observe_partition(std::uint32_t index, fabric::Observer* fabric, nic::Observer* nics);
  // Of every delivery, completion, kernel and copy so far.
  std::uint64_t digest() const;
  gpu::Counters gpu_counters() const;
  // Data packets inside hosts, once for each link.
  std::uint64_t nvlink_hops() const;

 private:
  std::vector<fabric::Medium*> add_media(const fabric::Division& division);
  fabric::Medium& medium_of(fabric::NodeId node) { return media_.empty() ? medium_ : *media_[node]; }
  std::vector<fabric::Port*> add_hosts(const ClusterSpec& spec);

  HostSpec host_;
  sim::Scheduler scheduler_;
  sim::Partitions partitions_;
  fabric::Medium medium_{scheduler_};
  std::deque<fabric::Medium> partition_media_;
  std::vector<fabric::Medium*> media_;  // by node
  std::vector<std::unique_ptr<nic::Nic>> nics_;
  std::deque<Nvlink> nvlinks_;
  std::vector<std::unique_ptr<gpu::Gpu>> gpus_;
  std::list<std::pair<std::string, Outlet>> outlets_;
  fabric::Fabric fabric_;
};

}  // namespace verbatim::machine
