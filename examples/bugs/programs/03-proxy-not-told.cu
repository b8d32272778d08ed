// This queue has a proxy: a CPU thread that rings the NIC's doorbell when the kernel writes to the queue's
// doorbell word. But the kernel stores its index in another word, which the proxy never reads. The WQE is
// never sent, and the kernel waits for ever.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers. `ticket` and `index` both number the
// WQEs of a queue from 0, and `end` is one more than the number of the last WQE.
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
