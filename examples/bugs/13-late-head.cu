// An update is still in flight when its kernel ends, and meets the next round, which clears the buffer.
#include "harness.cuh"

__global__ void send(Link link) {
  gdaki::signal(*link.qp, link.there);
  gdaki::put_inline(*link.qp, link.there + kCredit, u64{7});
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.mine->signal, 1);
  if (link.fixed) gdaki::wait(&link.mine->credit, 7);
}

__global__ void next_round(Link link) {
  link.mine->credit = 0;  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
  if (self.rank == 1) next_round<<<1, 1>>>(self.to(0));
}
