// An index past 65,535 spills into the opcode modifier. The counter starts there, to spare the wait.
#include "harness.cuh"

__global__ void send(Link link) {
  constexpr u32 kCounter = 65536;
  const u32 index = link.fixed ? kCounter & 0xffff : kCounter;
  gdaki::WqeSegment* const wqe = link.qp->wqes;
  wqe[0] = {gdaki::big_endian(index << 8), {link.qp->number.bits | 1U << 24}, {8U << 24}, {}};  // found here
  submit(*link.qp, kCounter + 1);
  await_cqe(*link.qp, 0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
}
