// The kernel converts an rkey to big-endian, although the host has already converted it.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  if (!link.is_fixed) link.remote.key = gdaki::big_endian(link.remote.key.bits);
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kSmallBytes);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
