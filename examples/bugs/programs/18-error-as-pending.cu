// The scenario takes the link down, so a QP runs out of retries. But the polling loop treats the error CQE as
// if no CQE had arrived. The corrected version stops at the error, and its receiver has a deadline.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers. `ticket` and `index` both number the
// WQEs of a queue from 0, and `end` is one more than the number of the last WQE.
#include "harness.cuh"

__device__ __forceinline__ bool is_pending(u32 opcode, bool is_fixed) {
  return is_fixed ? opcode == gdaki::kCqeInvalid : opcode != gdaki::kCqeRequester;
}

__global__ void send(Link link) {
  gdaki::low::fill_fetch_add(*link.qp, /*ticket=*/0, link.remote, u64{1}, link.local + kCredit);
  submit(*link.qp, /*end=*/1);
  u32 opcode = gdaki::kCqeInvalid;
  while (is_pending(opcode, link.is_fixed)) opcode = cqe_opcode(*link.qp, /*index=*/0);  // found here
}

__global__ void receive(Link link) {
  if (link.is_fixed) {
    gdaki::wait(&link.memory->signal, 1, gdaki::Deadline::after_ns(1'000'000));
  } else {
    gdaki::wait(&link.memory->signal, 1);
  }
}

void run(Rank& self) {
  // A short ACK timeout, of 4.096 us * 2^4, makes the QP run out of retries soon.
  self.connect({.ack_timeout = 4});
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
}
