// Each sender has flags for two chunks but sends three, so its last flag overlaps the next sender's first
// flag.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

__global__ void send(Link link, u64 rank) {
  constexpr u64 kChunks = 3;
  const u64 flags_per_sender = link.is_fixed ? kChunks : 2;
  const u64 first_flag = (rank - 1) * flags_per_sender;
  for (u64 chunk = 0; chunk < kChunks; ++chunk) {
    const u64 offset = kFlags + sizeof(u64) * (first_flag + chunk);
    gdaki::put_inline(*link.qp, link.remote + offset, rank);  // found here
  }
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank > 0) send<<<1, 1>>>(self.link_to(0), self.rank);
}
