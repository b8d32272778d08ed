// The receiver returns credits only after a complete chunk of tokens, but a chunk is larger than the ring
// buffer. The sender runs out of credits first, and both sides wait for ever. Each signal from the sender
// stands for one token, which takes one slot of the receiver's ring buffer, and a credit gives one slot back.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include "harness.cuh"

constexpr u64 kRingSlots = 4;
constexpr u64 kTokens = 12;

__global__ void send(Link link) {
  for (u64 token = 0; token < kTokens; ++token) {
    if (token >= kRingSlots) gdaki::wait(&link.memory->credit, token - kRingSlots + 1);  // found here
    gdaki::signal(*link.qp, link.remote);
  }
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  const u64 chunk_tokens = link.is_fixed ? 2 : 6;
  for (u64 consumed = chunk_tokens; consumed <= kTokens; consumed += chunk_tokens) {
    gdaki::wait(&link.memory->signal, consumed);
    gdaki::signal(*link.qp, link.remote + kCredit, chunk_tokens);
  }
  gdaki::flush(*link.qp);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
}
