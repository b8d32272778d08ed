// The kernel fills the slots of its send queue without checking that they are vacant. When the NIC falls
// behind, the kernel wraps around the ring and overwrites WQEs that have not completed.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  constexpr u32 kPuts = 64;
  const u32 depth = link.qp->slot_mask + 1;
  const gdaki::RemoteAddress to = link.remote + kData;
  const gdaki::LocalAddress from = link.local + kData;
  for (u32 index = 0; index < kPuts; ++index) {
    if (link.is_fixed && index >= depth) wait_for_cqe(*link.qp, index - depth);
    gdaki::low::fill_put(*link.qp, index, to, from, kLargeBytes);  // found here
    submit(*link.qp, index + 1);
  }
  if (!link.is_fixed) return;
  for (u32 index = kPuts - depth; index < kPuts; ++index) wait_for_cqe(*link.qp, index);
}

void run(Rank& self) {
  self.create_queues({.depth = 8});
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
