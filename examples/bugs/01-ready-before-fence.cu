// One thread says that its WQE is ready without a fence, and another rings for it.
#include "harness.cuh"

__device__ volatile u32 ready;

__global__ void send(Link link) {
  if (blockIdx.x == 0) {
    gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
    if (link.fixed) __threadfence();
    ready = 1;
    return;
  }
  while (ready == 0) {
  }
  submit(*link.qp, 1);  // found here
  await_cqe(*link.qp, 0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<2, 1>>>(self.to(1));
}
