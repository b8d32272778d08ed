// All the hardware of a run, on one clock.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "emu/fabric/fabric.hpp"
#include "emu/machine/host.hpp"
#include "emu/machine/spec.hpp"

namespace verbatim::machine {

class Cluster {
 public:
  Cluster(const ClusterSpec& spec, std::uint64_t seed);

  sim::Scheduler& scheduler() { return scheduler_; }
  fabric::Fabric& fabric() { return fabric_; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(hosts_.size()); }
  Host& host(fabric::HostId id) { return *hosts_[id]; }

  void observe(fabric::Observer* fabric, nic::Observer* nics, gpu::Observer* gpus);
  // Of every delivery and completion so far.
  std::uint64_t digest() const;
  std::uint64_t gpu_instructions() const;

 private:
  std::vector<fabric::Port*> add_hosts(const ClusterSpec& spec);

  sim::Scheduler scheduler_;
  fabric::Medium medium_{scheduler_};
  std::vector<std::unique_ptr<Host>> hosts_;
  fabric::Fabric fabric_;
};

}  // namespace verbatim::machine
