// The kernel polls for the CQE of a WQE that did not request one.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  if (!link.is_fixed) link.qp->wqes[0].third = {};  // Clears the flag that requests a CQE.
  submit(*link.qp, /*end=*/1);
  wait_for_cqe(*link.qp, /*index=*/0);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
