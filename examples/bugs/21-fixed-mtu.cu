// One end takes the MTU for 4096, where its peer has 1024.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect({.ack_timeout = 4}, [&](gdaki::Endpoint& peer) {
    if (!self.fixed) peer.mtu = 4096;
  });
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
