// A ring's head is sent as plain writes, so under adaptive routing an older value can land last.
#include "harness.cuh"

__global__ void send(Link link) {
  for (u64 head = 1; head <= 4; ++head) {
    if (link.fixed) {
      gdaki::signal(*link.qp, link.there);
    } else {
      gdaki::put_inline(*link.qp, link.there, head);  // found here
    }
  }
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) { gdaki::wait(&link.mine->signal, 4); }

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
}
