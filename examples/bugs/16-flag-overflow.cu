// Each rank's flags are sized for two chunks, but a third is used, and runs into the next rank's.
#include "harness.cuh"

__global__ void send(Link link, u64 rank) {
  constexpr u64 kChunks = 3;
  const u64 first = (rank - 1) * (link.fixed ? kChunks : 2);
  for (u64 chunk = 0; chunk < kChunks; ++chunk)
    gdaki::put_inline(*link.qp, link.there + (kFlags + 8 * (first + chunk)), rank);  // found here
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank > 0) send<<<1, 1>>>(self.to(0), self.rank);
}
