// The peer gives an address of another network as its GID. Connecting succeeds, and the first transfer does
// not.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect({.ack_timeout = 4}, [&](gdaki::Endpoint& peer) {
    if (!self.fixed) peer.gid[12] = 10;
  });
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
