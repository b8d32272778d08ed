// A CPU proxy rings the doorbell for this queue, but the kernel stores its index in a word that the proxy
// never reads. The WQE is never sent, and the kernel waits for ever.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  __threadfence_system();  // Orders the WQE before the doorbell record.
  if (link.is_fixed) {
    write_doorbell_record(*link.qp, /*end=*/1);
    __threadfence_system();  // Orders the doorbell record before the doorbell.
    ring_doorbell(*link.qp, /*end=*/1);
  } else {
    link.memory->credit = 1;
  }
  wait_for_cqe(*link.qp, /*index=*/0);  // found here
}

void run(Rank& self) {
  self.create_queues({.doorbell = gdaki::Doorbell::kProxy});
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
