// The peer's link-local GID is used from an IPv4 one. Connecting succeeds, and the first transfer does
// not.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect({.ack_timeout = 4}, [&](gdaki::Endpoint& peer) {
    if (!self.fixed) peer.gid = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0x02, 0, 0, 0xff, 0xfe, 0, 0, peer.gid.back()};
  });
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
