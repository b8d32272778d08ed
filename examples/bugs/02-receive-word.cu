// The send index goes to the receive queue's word of the doorbell record.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  __threadfence();
  write_record(*link.qp, 1, link.fixed ? 0 : -1);
  __threadfence();
  ring(*link.qp, 1);  // found here
  await_cqe(*link.qp, 0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
