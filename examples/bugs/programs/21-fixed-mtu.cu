// One end assumes that the MTU is 4096, but its peer's MTU is 1024.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kLargeBytes);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  // A short ACK timeout, of 4.096 us * 2^4, makes the QP run out of retries soon.
  self.connect({.ack_timeout = 4}, [&](gdaki::Endpoint& peer) {
    if (!self.is_fixed) peer.mtu = 4096;
  });
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
