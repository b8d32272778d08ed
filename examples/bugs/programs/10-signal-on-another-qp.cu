// The data goes on one QP and its signal on another, so the signal can arrive before the data.
#include "harness.cuh"

__global__ void send(Link link) {
  link.memory->data[0] = 42;
  gdaki::put(*link.qp, link.remote + kData, link.local + kData, kSmallBytes);
  if (link.is_fixed) gdaki::flush(*link.qp);  // Only the corrected version waits for the put here.
  gdaki::signal(*link.other_qp, link.remote);
  gdaki::flush(*link.qp);
  gdaki::flush(*link.other_qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.memory->signal, 1);
  link.memory->credit = link.memory->data[0];  // found here: Verbatim's report names this line
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
}
