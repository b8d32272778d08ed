// The kernel swaps the bytes of a key that the host has swapped already.
#include "harness.cuh"

__global__ void send(Link link) {
  if (!link.fixed) link.there.key = gdaki::big_endian(link.there.key.bits);
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 64);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
