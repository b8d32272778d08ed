// All `model` ranks of a run. A `model` rank runs inside the simulator and needs no process. It posts
// ordinary mlx5 WQEs to the same NIC model that processes use, but its messages have only a size and no
// payload bytes.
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
  // Moves the plans out of `traffic`, and creates and connects a QP at each end of each flow. `owner` labels
  // the ranks' address spaces, for observers.
  Ranks(machine::Cluster& cluster, workloads::Traffic& traffic, const workloads::TransportOptions& transport,
        std::uint32_t owner);
  ~Ranks();

  void start();
  // Call this after the run. It records in the outcomes which flows have completed and which have arrived.
  void finish();
  workloads::Outcomes outcomes() {
    return {.flows = flow_outcomes_.data(), .parts = part_outcomes_.data(), .checks = nullptr};
  }

 private:
  std::vector<workloads::FlowOutcome> flow_outcomes_;
  std::vector<workloads::PartOutcome> part_outcomes_;
  std::map<std::uint32_t, std::unique_ptr<Rank>> ranks_;
};

}  // namespace verbatim::model
