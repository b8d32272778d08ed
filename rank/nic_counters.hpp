// Reads the port counters of physical NICs from sysfs, for a rank's report of a run on hardware.
#pragma once

#include <string>
#include <vector>

#include "workloads/rank_protocol.hpp"

namespace verbatim::rank {

std::string host_name();

// The counters' values at the time of construction. A NIC counts the traffic of every program, not only that
// of this run.
class CounterBaseline {
 public:
  explicit CounterBaseline(const std::vector<std::string>& devices);
  // Returns how much each counter has increased since. A counter that was reset in between is left out.
  std::vector<workloads::NicCounters> read_increase() const;

 private:
  std::vector<workloads::NicCounters> baseline_;
};

}  // namespace verbatim::rank
