// A write is still in flight when the receiver's kernel ends. The write then races with the next round's
// kernel, which clears the buffer.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::signal(*link.qp, link.remote);
  gdaki::put_inline(*link.qp, link.remote + kCredit, u64{7});
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.memory->signal, 1);
  if (link.is_fixed) gdaki::wait(&link.memory->credit, 7);
}

__global__ void next_round(Link link) {
  link.memory->credit = 0;  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
  if (self.rank == 1) next_round<<<1, 1>>>(self.link_to(0));
}
