// A latency-critical put beside a kernel that fills the GPU, three ways. Blocks are never preempted, so the
// put waits for all of that kernel, for one of its blocks, or for nothing.
#include <cstdio>
#include <stdexcept>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

// Twenty waves of blocks that each hold half a multiprocessor for 200 us.
constexpr unsigned kBlocks = 20 * 2 * 132;

__global__ void bulk_work() { __nanosleep(200'000); }
__global__ void head_start() { __nanosleep(20'000); }

__global__ void put_now(gdaki::QueuePair* qp, gdaki::LocalAddress from, gdaki::RemoteAddress to) {
  gdaki::put(*qp, to, from, 8);
  if (gdaki::flush(*qp) != gdaki::Status::kOk) __trap();
}

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t stream_with(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return stream;
}

struct Sender {
  gdaki::QueuePair* qp;
  gdaki::LocalAddress from;
  gdaki::RemoteAddress to;

  // From the moment at which the put could start, to its completion.
  float latency_us(const char* way, cudaStream_t bulk, cudaStream_t critical) const {
    cudaEvent_t start = nullptr;
    cudaEvent_t end = nullptr;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    head_start<<<1, 1, 0, critical>>>();
    bulk_work<<<kBlocks, 1024, 0, bulk>>>();
    check(cudaEventRecord(start, critical));
    put_now<<<1, 1, 0, critical>>>(qp, from, to);
    check(cudaEventRecord(end, critical));
    check(cudaDeviceSynchronize());
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    std::printf("%-16s %8.1f us\n", way, 1000 * milliseconds);
    return 1000 * milliseconds;
  }

  bool compare() const {
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(nullptr, &greatest));
    const gdaki::Partition partition(8);
    const float equal = latency_us("equal priority", stream_with(0), stream_with(0));
    const float urgent = latency_us("high priority", stream_with(0), stream_with(greatest));
    const float apart = latency_us("reserved SMs", partition.compute(), partition.communication());
    std::printf("priority is %.1f times faster, and %u reserved SMs a further %.1f times\n", equal / urgent,
                partition.reserved(), urgent / apart);
    std::puts("NVIDIA reports 27 and 20 times, for kernels of its own on 148 SMs");
    return equal > 2 * urgent && urgent > 2 * apart;
  }
};

}  // namespace

int main() try {
  gdaki::Bootstrap world;
  const gdaki::Device nic;
  const gdaki::Buffer word(nic, gdaki::Location::kGpu, 8);
  gdaki::Queue queue(nic, gdaki::Location::kGpu);
  queue.connect(world.all_gather(queue.endpoint()).at(1 - world.rank()));
  const Sender sender{queue.handle(), word.local(), world.all_gather(word.remote()).at(1 - world.rank())};
  const bool in_order = world.rank() != 0 || sender.compare();
  world.barrier();
  return in_order ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
