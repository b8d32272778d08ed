// The built-in workloads of one run, as flows and plans.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "workloads/plan.hpp"

namespace verbatim::workloads {

// One rank's share of a workload.
struct Part {
  std::uint32_t workload;
  std::uint32_t rank;
};

// Some bytes whose values are known beforehand.
struct Check {
  Part part;
  std::uint64_t bytes;
  std::optional<std::uint32_t> flow;  // if it is the payload of a plain one
};

struct Traffic {
  std::vector<Flow> flows;
  std::vector<std::uint32_t> workloads;  // of each flow
  std::vector<Part> parts;               // of the workloads that are not just plain flows
  std::vector<Check> checks;
  std::map<std::uint32_t, Plan> plans;  // by rank
};

}  // namespace verbatim::workloads
