// One thread announces that its WQE is ready, without a fence. Another thread then rings the doorbell, so the
// NIC may fetch the WQE before the stores to it are visible.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers. `ticket` and `index` both number the
// WQEs of a queue from 0, and `end` is one more than the number of the last WQE.
#include "harness.cuh"

__device__ volatile u32 is_ready;

__global__ void send(Link link) {
  if (blockIdx.x == 0) {
    gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
    if (link.is_fixed) __threadfence();  // Orders the WQE before the flag.
    is_ready = 1;
    return;
  }
  while (is_ready == 0) {
  }
  submit(*link.qp, /*end=*/1);  // found here
  wait_for_cqe(*link.qp, /*index=*/0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<2, 1>>>(self.link_to(1));
}
