// `model` ranks: the executor stepped by events inside the simulator. They post real WQEs to the same NIC
// model as processes do, but their payload is sizes only, and they need no process.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "emu/machine/cluster.hpp"
#include "workloads/flow.hpp"

namespace verbatim::model {

class Rank;

class Ranks {
 public:
  // Builds and connects a QP at each end of each flow. `owner` labels the ranks' address spaces.
  Ranks(machine::Cluster& cluster, std::span<const workloads::Flow> flows,
        const workloads::Transport& transport, std::uint32_t owner);
  ~Ranks();

  void start();
  std::span<const workloads::Outcome> outcomes() const { return outcomes_; }

 private:
  std::vector<workloads::Outcome> outcomes_;
  std::map<std::uint32_t, std::unique_ptr<Rank>> ranks_;
};

}  // namespace verbatim::model
