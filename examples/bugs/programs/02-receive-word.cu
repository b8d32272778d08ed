// The kernel writes the send index to the wrong word of the doorbell record: the receive queue's word.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers. `ticket` and `index` both number the
// WQEs of a queue from 0, and `end` is one more than the number of the last WQE.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_put(*link.qp, /*ticket=*/0, link.remote + kData, link.local + kData, kSmallBytes);
  __threadfence();  // Orders the WQE before the doorbell record.
  write_doorbell_record(*link.qp, /*end=*/1, link.is_fixed ? kSendWord : kReceiveWord);
  __threadfence();                     // Orders the doorbell record before the doorbell.
  ring_doorbell(*link.qp, /*end=*/1);  // found here
  wait_for_cqe(*link.qp, /*index=*/0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
