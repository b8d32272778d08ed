// A rank closes its QPs with no handshake, while its peer still sends.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect({.ack_timeout = 6});
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.fixed) self.finish();
  if (self.rank == 1) self.queues.clear();
}
