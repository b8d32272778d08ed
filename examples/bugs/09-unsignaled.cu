// It polls for a WQE that asked for no completion.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  if (!link.fixed) link.qp->wqes[0].third = {};
  submit(*link.qp, 1);
  await_cqe(*link.qp, 0);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
