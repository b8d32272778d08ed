// The signal's memory is registered with relaxed ordering, so the signal can land before its data even though
// both use the same QP.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include <infiniband/verbs.h>

#include "harness.cuh"

static unsigned extra_access = 0;

// gdaki never asks for relaxed ordering, so the example intercepts ibv_reg_mr and adds the flag.
#undef ibv_reg_mr
extern "C" ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<u64>(addr), access | extra_access);
}

__global__ void send(Link link) {
  gdaki::put_signal(*link.qp, link.remote + kData, link.local + kData, kSmallBytes, link.remote);
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.memory->signal, 1);
  link.memory->credit = link.memory->data[0];  // found here
}

void run(Rank& self) {
  self.connect();
  if (!self.is_fixed) extra_access = IBV_ACCESS_RELAXED_ORDERING;
  const gdaki::Registration window(self.nic, self.buffer.data(), self.buffer.size());
  self.remote_addresses = self.world.all_gather(window.remote());
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.link_to(0));
  self.synchronize();
}
