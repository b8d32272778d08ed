// The kernel polls for the CQE of a WQE that did not request one.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.remote + kData, link.local + kData, 64);
  if (!link.is_fixed) link.qp->wqes[0].third = {};  // Clears the flag that requests a CQE.
  submit(*link.qp, 1);
  wait_for_cqe(*link.qp, 0);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
