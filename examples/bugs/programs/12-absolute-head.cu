// The sender tells the receiver the head of a ring buffer by writing the head's absolute value. With adaptive
// routing those writes can be reordered, so an older value can land last. The corrected version adds to the
// head atomically. The head is Memory::signal, at `link.remote`.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link) {
  for (u64 head = 1; head <= 4; ++head) {
    if (link.is_fixed) {
      gdaki::signal(*link.qp, link.remote);
    } else {
      gdaki::put_inline(*link.qp, link.remote, head);  // found here
    }
  }
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) { gdaki::wait(&link.memory->signal, 4); }

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
}
