// A rank destroys its QPs without synchronizing first, while its peer is still sending.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kLargeBytes);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  // A short ACK timeout, of 4.096 us * 2^6, makes the QP run out of retries soon.
  self.connect({.ack_timeout = 6});
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.is_fixed) self.synchronize();
  if (self.rank == 1) self.queues.clear();
}
