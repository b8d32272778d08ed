// The data goes on one QP and its signal on another.
#include "harness.cuh"

__global__ void send(Link link) {
  link.mine->data[0] = 42;
  gdaki::put(*link.qp, link.there + kData, link.here + kData, 64);
  if (link.fixed) gdaki::flush(*link.qp);
  gdaki::signal(*link.other_qp, link.there);
  gdaki::flush(*link.qp);
  gdaki::flush(*link.other_qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.mine->signal, 1);
  link.mine->credit = link.mine->data[0];  // found here
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
}
