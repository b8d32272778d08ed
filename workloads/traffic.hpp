// The Builder's output: the built-in workloads of one run, as a list of flows and a plan for each rank.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "workloads/plan.hpp"

namespace verbatim::workloads {

// One rank's part of a scripted workload, which is a workload written step by step (see builder.hpp). The
// rank records when its part starts and ends.
struct WorkloadPart {
  std::uint32_t workload;
  std::uint32_t rank;
};

// A buffer that a rank compares with its expected contents.
struct PayloadCheck {
  WorkloadPart part;
  std::uint64_t bytes;
  std::optional<std::uint32_t> flow;  // set if the buffer is the destination of a plain flow
};

struct Traffic {
  std::vector<Flow> flows;
  std::vector<std::uint32_t> workload_of_flow;  // the workload that each flow belongs to
  std::vector<WorkloadPart> parts;              // a workload that has only plain flows has no parts
  std::vector<PayloadCheck> checks;
  std::map<std::uint32_t, Plan> plans;  // by rank
};

}  // namespace verbatim::workloads
