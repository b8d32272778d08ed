// A QP runs out of retries, and the loop takes its error completion for one still to come. The fixed
// version gives up.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::low::fill_fetch_add(*link.qp, 0, link.there, u64{1}, link.here + kCredit);
  submit(*link.qp, 1);
  u32 opcode = 15;
  while (link.fixed ? opcode == 15 : opcode != 0) opcode = cqe_opcode(*link.qp, 0);  // found here
}

__global__ void receive(Link link) {
  if (link.fixed) {
    gdaki::wait(&link.mine->signal, 1, gdaki::Deadline::after_ns(1'000'000));
  } else {
    gdaki::wait(&link.mine->signal, 1);
  }
}

void run(Rank& self) {
  self.connect({.ack_timeout = 4});
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
}
