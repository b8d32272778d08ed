// Cases in which kernels drive one gdaki queue between two ranks.
#include "tests/programs/gdaki/pair.hpp"

namespace verbatim::test {

using gdaki::Status;

__global__ void send(gdaki::QueuePair* qp, std::uint64_t* words, gdaki::LocalAddress local,
                     gdaki::RemoteAddress remote, std::uint64_t word_count, Status expected) {
  const unsigned worker = blockIdx.x * blockDim.x + threadIdx.x;
  if (send_words(*qp, words, local, remote, word_count, worker, gridDim.x * blockDim.x) != expected) __trap();
}

__global__ void await_signal(const std::uint64_t* signal, std::uint64_t count) {
  gdaki::wait(signal, count);  // the line of the hang
}

// Posts a signal, but never rings the doorbell.
__global__ void forget_doorbell(gdaki::QueuePair* qp, gdaki::RemoteAddress remote) {
  gdaki::low::fill_fetch_add(*qp, /*ticket=*/0, remote, std::uint64_t{1}, qp->scratch);
  __threadfence();  // Orders the WQE before the doorbell record.
  *qp->doorbell_record = gdaki::big_endian(1).bits;
}

namespace {

void synchronize_ranks(Pair& pair) {
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  pair.world.barrier();
}

struct Transfer {
  unsigned blocks;
  unsigned threads;
  std::uint64_t word_count;
  std::uint32_t depth;
};

// All threads of the sender's grid share the queue.
void transfer_words(const Transfer& transfer) {
  Pair pair(gdaki::Location::kGpu, transfer.word_count, transfer.depth);
  if (pair.is_sender()) {
    send<<<transfer.blocks, transfer.threads>>>(pair.queue.handle(), pair.words(), pair.buffer.local(),
                                                pair.remote, transfer.word_count, Status::kOk);
  } else {
    await_signal<<<1, 1>>>(pair.words(), transfer.word_count);
  }
  synchronize_ranks(pair);
  if (!pair.is_sender()) pair.check_received();
}

void shared_queue() { transfer_words({.blocks = 4, .threads = 128, .word_count = 2048, .depth = 64}); }

// Each word takes two WQEs, so the NIC's 16-bit index wraps.
void index_wrap() { transfer_words({.blocks = 1, .threads = 8, .word_count = 34000, .depth = 256}); }

void smallest_ring() { transfer_words({.blocks = 1, .threads = 48, .word_count = 96, .depth = 2}); }

// Every thread must get the original error, including threads that were waiting for a slot in the send queue
// or for their turn to ring the doorbell.
void wrong_key() {
  constexpr std::uint64_t kWordCount = 512;
  Pair pair(gdaki::Location::kGpu, kWordCount, /*depth=*/8);
  pair.remote.key.bits ^= gdaki::big_endian(1).bits;
  if (pair.is_sender()) {
    send<<<2, 64>>>(pair.queue.handle(), pair.words(), pair.buffer.local(), pair.remote, kWordCount,
                    Status::kRemoteAccess);
  }
  synchronize_ranks(pair);
}

// The sender never rings its doorbell, so the receiver hangs.
void no_doorbell() {
  Pair pair(gdaki::Location::kGpu, /*word_count=*/1, /*depth=*/8);
  if (pair.is_sender()) {
    forget_doorbell<<<1, 1>>>(pair.queue.handle(), pair.remote);
  } else {
    await_signal<<<1, 40>>>(pair.words(), 1);
  }
  synchronize_ranks(pair);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"shared_queue", shared_queue},
                   {"index_wrap", index_wrap},
                   {"smallest_ring", smallest_ring},
                   {"wrong_key", wrong_key},
                   {"no_doorbell", no_doorbell}});
}
