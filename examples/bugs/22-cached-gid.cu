// A port comes back with its GID at a new index, and the old connection is used again.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 65536);  // found here
  gdaki::flush(*link.qp);
}

__global__ void outlast_the_flap(Link link) {
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 8);
  gdaki::flush(*link.qp);
  for (int nap = 0; nap < 4; ++nap) __nanosleep(1'000'000);
}

void run(Rank& self) {
  self.connect({.ack_timeout = 4});
  if (self.rank == 0) outlast_the_flap<<<1, 1>>>(self.to(1));
  self.finish();
  if (self.fixed) {
    self.queues.clear();
    self.nic = gdaki::Device();
    self.memory = {self.nic, gdaki::Location::kGpu, sizeof(Memory)};
    self.connect();
  }
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
