// A QP made through DEVX misses the host's traffic class, and rides a priority that has no PFC.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect({.dscp = static_cast<std::uint8_t>(self.fixed ? 26 : 0)});
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
