// One rank is told a GID index that holds a RoCEv1 GID. Connecting succeeds, and the first transfer does not.
#include <cstdlib>

#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  setenv("GDAKI_GID_INDEX", self.rank == 0 && !self.fixed ? "2" : "3", 1);
  self.nic = gdaki::Device();
  self.memory = gdaki::Buffer(self.nic, gdaki::Location::kGpu, sizeof(Memory));
  self.connect({.ack_timeout = 8});
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
