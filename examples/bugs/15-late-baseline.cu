// A counter's baseline is read when the signal may have come already. Only some seeds show it.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::signal(*link.qp, link.there);
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  const u64 baseline = link.fixed ? 0 : *static_cast<volatile u64*>(&link.mine->signal);
  gdaki::wait(&link.mine->signal, baseline + 1);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
}
