#pragma once

#include <string>
#include <vector>

#include "workloads/order.hpp"

namespace verbatim::rank {

std::string host_name();

// The counters that the kernel shows in sysfs for some NICs' ports. They count every program's traffic.
class Counters {
 public:
  explicit Counters(const std::vector<std::string>& devices);
  // Since this object was made.
  std::vector<workloads::NicCounters> rise() const;

 private:
  std::vector<workloads::NicCounters> before_;
};

}  // namespace verbatim::rank
