// The kernel puts its index in a word that the CPU proxy never reads.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, 0, link.there + kData, link.here + kData, 64);
  __threadfence_system();
  if (link.fixed) {
    write_record(*link.qp, 1);
    __threadfence_system();
    ring(*link.qp, 1);
  } else {
    link.mine->credit = 1;
  }
  await_cqe(*link.qp, 0);  // found here
}

void run(Rank& self) {
  self.open({.doorbell = gdaki::Doorbell::kProxy});
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
