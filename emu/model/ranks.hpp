// `model` ranks post real WQEs to the same NIC model as processes do, but their payload is sizes only, and
// they need no process.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "workloads/traffic.hpp"

namespace verbatim::model {

class Rank;

class Ranks {
 public:
  // Takes the plans out of `traffic`, and builds and connects a QP at each end of each flow. `owner` labels
  // the ranks' address spaces.
  Ranks(machine::Cluster& cluster, workloads::Traffic& traffic, const workloads::Transport& transport,
        std::uint32_t owner);
  ~Ranks();

  void start();
  // Completes the outcomes.
  void finish();
  workloads::Outcomes outcomes() { return {flows_.data(), parts_.data(), nullptr}; }

 private:
  std::vector<workloads::FlowOutcome> flows_;
  std::vector<workloads::PartOutcome> parts_;
  std::map<std::uint32_t, std::unique_ptr<Rank>> ranks_;
};

}  // namespace verbatim::model
