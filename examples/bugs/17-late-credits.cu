// Credits come back only for a whole chunk, which is larger than the ring, so both sides wait.
#include "harness.cuh"

constexpr u64 kRing = 4;
constexpr u64 kTokens = 12;

__global__ void send(Link link) {
  for (u64 token = 0; token < kTokens; ++token) {
    if (token >= kRing) gdaki::wait(&link.mine->credit, token - kRing + 1);  // found here
    gdaki::signal(*link.qp, link.there);
  }
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  const u64 chunk = link.fixed ? 2 : 6;
  for (u64 taken = chunk; taken <= kTokens; taken += chunk) {
    gdaki::wait(&link.mine->signal, taken);
    gdaki::signal(*link.qp, link.there + kCredit, chunk);
  }
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
}
