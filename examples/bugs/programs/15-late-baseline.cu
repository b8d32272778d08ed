// The receiver reads a counter as its baseline, and waits for the counter to grow. If the signal has already
// arrived, the baseline includes it and the receiver waits for ever. That depends on timing, so only some of
// the simulator's random seeds show it.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::signal(*link.qp, link.remote);
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  const u64 baseline = link.is_fixed ? 0 : *static_cast<volatile u64*>(&link.memory->signal);
  gdaki::wait(&link.memory->signal, baseline + 1);  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
}
