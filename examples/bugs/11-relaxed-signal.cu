// The signal's memory is registered with relaxed ordering, so the signal may pass its data on the same QP.
#include <infiniband/verbs.h>

#include "harness.cuh"

static unsigned extra_access = 0;

// gdaki never asks for relaxed ordering, so this adds the flag on the way to libibverbs.
#undef ibv_reg_mr
extern "C" ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<u64>(addr), access | extra_access);
}

__global__ void send(Link link) {
  gdaki::put_signal(*link.qp, link.there + kData, link.here + kData, 64, link.there);
  gdaki::flush(*link.qp);
}

__global__ void receive(Link link) {
  gdaki::wait(&link.mine->signal, 1);
  link.mine->credit = link.mine->data[0];  // found here
}

void run(Rank& self) {
  self.connect();
  if (!self.fixed) extra_access = IBV_ACCESS_RELAXED_ORDERING;
  const gdaki::Registration window(self.nic, self.memory.data(), self.memory.size());
  self.remotes = self.world.all_gather(window.remote());
  if (self.rank == 0) send<<<1, 1>>>(self.to(1));
  if (self.rank == 1) receive<<<1, 1>>>(self.to(0));
  self.finish();
}
