// Divides a topology into partitions of about equal load, with few links between them. See
// emu/sim/partitions.hpp.
#pragma once

#include <cstdint>
#include <vector>

#include "emu/fabric/topology/topology.hpp"

namespace verbatim::fabric {

struct Partitioning {
  std::uint32_t count = 0;               // 0 if the topology is not divided
  std::vector<std::uint32_t> of_node{};  // the partition of each node
  Time lookahead = kNever;               // the shortest delay of a link between two partitions
};

// Makes about `count` partitions. Makes none if a link with no delay would join two of them.
Partitioning partition_topology(const Topology& topology, std::uint32_t count);

}  // namespace verbatim::fabric
