// gdaki from kernels, as two ranks.
#include "tests/programs/gdaki/pair.hpp"

namespace verbatim::test {

using gdaki::Status;

__global__ void send(gdaki::QueuePair* qp, std::uint64_t* words, gdaki::LocalAddress local,
                     gdaki::RemoteAddress remote, std::uint64_t count, Status expected) {
  const unsigned worker = blockIdx.x * blockDim.x + threadIdx.x;
  if (send_words(*qp, words, local, remote, count, worker, gridDim.x * blockDim.x) != expected) __trap();
}

__global__ void await_signal(const std::uint64_t* signal, std::uint64_t count) {
  gdaki::wait(signal, count);  // the line of the hang
}

// Everything but the doorbell.
__global__ void forget_doorbell(gdaki::QueuePair* qp, gdaki::RemoteAddress remote) {
  gdaki::low::fill_fetch_add(*qp, 0, remote, std::uint64_t{1}, qp->scratch);
  __threadfence();
  *qp->record = gdaki::big_endian(1).bits;
}

namespace {

void finish(Pair& pair) {
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  pair.world.barrier();
}

void share(unsigned blocks, unsigned threads, std::uint64_t count, std::uint32_t depth) {
  Pair pair(gdaki::Location::kGpu, count, depth);
  if (pair.sends()) {
    send<<<blocks, threads>>>(pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, count,
                              Status::kOk);
  } else {
    await_signal<<<1, 1>>>(pair.words(), count);
  }
  finish(pair);
  if (!pair.sends()) pair.check_received();
}

// All threads must learn the cause, also those that were waiting for room or for their turn.
void wrong_key() {
  Pair pair(gdaki::Location::kGpu, 512, 8);
  pair.remote.key.bits ^= 1U << 24;
  if (pair.sends())
    send<<<2, 64>>>(pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, 512,
                    Status::kRemoteAccess);
  finish(pair);
}

void no_doorbell() {
  Pair pair(gdaki::Location::kGpu, 1, 8);
  if (pair.sends()) {
    forget_doorbell<<<1, 1>>>(pair.queue.handle(), pair.remote);
  } else {
    await_signal<<<1, 40>>>(pair.words(), 1);
  }
  finish(pair);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"shared_queue", [] { share(4, 128, 2048, 64); }},
                   {"index_wrap", [] { share(1, 8, 34000, 256); }},
                   {"smallest_ring", [] { share(1, 48, 96, 2); }},
                   {"wrong_key", wrong_key},
                   {"no_doorbell", no_doorbell}});
}
