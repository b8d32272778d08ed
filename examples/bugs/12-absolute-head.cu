// The sender publishes the head of a ring buffer by writing its absolute value. With adaptive routing those
// writes can be reordered, so an older value can land last. The fixed version adds to the head atomically.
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
