// A QP that is created through DEVX does not inherit the host's default traffic class. Its packets then use a
// priority that has no PFC. The faulty version imitates that by asking for DSCP 0.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kLargeBytes);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  constexpr std::uint8_t kLosslessDscp = 26;  // Priority 26 / 8 = 3, for which the scenario enables PFC.
  constexpr std::uint8_t kBestEffortDscp = 0;
  self.connect({.dscp = self.is_fixed ? kLosslessDscp : kBestEffortDscp});
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
