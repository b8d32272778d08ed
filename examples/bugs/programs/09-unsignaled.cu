// The kernel polls for the CQE of a WQE that did not request one.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers. `ticket` and `index` both number the
// WQEs of a queue from 0, and `end` is one more than the number of the last WQE.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  // wqes[0] is the WQE's control segment. Its third 32-bit word holds the flag that requests a CQE.
  if (!link.is_fixed) link.qp->wqes[0].third = {};
  submit(*link.qp, /*end=*/1);
  wait_for_cqe(*link.qp, /*index=*/0);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
