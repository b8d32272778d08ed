// Divides a topology into partitions of about equal load, with few links between them.
#pragma once

#include <cstdint>
#include <vector>

#include "emu/fabric/topology/topology.hpp"

namespace verbatim::fabric {

struct Division {
  std::uint32_t count = 0;  // 0 if it is not divided
  std::vector<std::uint32_t> of_node{};
  Time lookahead = kNever;  // the least delay of a link between two
};

// Into about `count` partitions. There are none if a link with no delay would join two.
Division divide(const Topology& topology, std::uint32_t count);

}  // namespace verbatim::fabric
