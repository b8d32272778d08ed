// Slots are taken with no check for room, so a busy QP laps its ring.
#include "harness.cuh"

__global__ void send(Link link) {
  constexpr u32 kPuts = 64;
  const u32 depth = link.qp->mask + 1;
  for (u32 index = 0; index < kPuts; ++index) {
    if (link.fixed && index >= depth) await_cqe(*link.qp, index - depth);
    gdaki::low::fill_put(*link.qp, index, link.there + kData, link.here + kData, 65536);  // found here
    submit(*link.qp, index + 1);
  }
  for (u32 index = kPuts - depth; link.fixed && index < kPuts; ++index) await_cqe(*link.qp, index);
}

void run(Rank& self) {
  self.open({.depth = 8});
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
