// Measures the latency of an urgent put while another kernel fills the GPU. A running block is never
// preempted. So with equal stream priorities the put waits for the whole kernel, with a higher priority it
// waits for one block, and with reserved multiprocessors it does not wait.
#include <cstdio>
#include <stdexcept>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"

// The bulk kernel runs in 20 waves on an H100. Each of its blocks occupies half a multiprocessor for 200 us.
constexpr unsigned kMultiprocessors = 132;
constexpr unsigned kBlocksPerMultiprocessor = 2;
constexpr unsigned kWaves = 20;
constexpr unsigned kBlocks = kWaves * kBlocksPerMultiprocessor * kMultiprocessors;

__global__ void bulk_work() { __nanosleep(200'000); }
// Delays the put until the bulk kernel has filled the GPU.
__global__ void head_start() { __nanosleep(20'000); }

__global__ void put_now(gdaki::QueuePair* qp, gdaki::LocalAddress from, gdaki::RemoteAddress to) {
  gdaki::put(*qp, to, from, 8);
  if (gdaki::flush(*qp) != gdaki::Status::kOk) __trap();
}

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t stream_with_priority(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return stream;
}

struct Sender {
  gdaki::QueuePair* qp;
  gdaki::LocalAddress from;
  gdaki::RemoteAddress to;

  // Prints and returns the time from when the put could start until it has completed.
  float measure_latency_us(const char* method, cudaStream_t bulk_stream, cudaStream_t urgent_stream) const {
    cudaEvent_t start = nullptr;
    cudaEvent_t end = nullptr;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    head_start<<<1, 1, 0, urgent_stream>>>();
    bulk_work<<<kBlocks, 1024, 0, bulk_stream>>>();
    check(cudaEventRecord(start, urgent_stream));
    put_now<<<1, 1, 0, urgent_stream>>>(qp, from, to);
    check(cudaEventRecord(end, urgent_stream));
    check(cudaDeviceSynchronize());
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    std::printf("%-16s %8.1f us\n", method, 1000 * milliseconds);
    return 1000 * milliseconds;
  }

  // Returns whether each method is more than twice as fast as the one before it.
  bool compare_methods() const {
    int highest_priority = 0;
    check(cudaDeviceGetStreamPriorityRange(nullptr, &highest_priority));
    const gdaki::Partition partition(/*multiprocessors=*/8);
    const float equal_us =
        measure_latency_us("equal priority", stream_with_priority(0), stream_with_priority(0));
    const float priority_us =
        measure_latency_us("high priority", stream_with_priority(0), stream_with_priority(highest_priority));
    const float reserved_us =
        measure_latency_us("reserved SMs", partition.compute(), partition.communication());
    std::printf("priority is %.1f times faster, and %u reserved SMs a further %.1f times\n",
                equal_us / priority_us, partition.reserved(), priority_us / reserved_us);
    std::puts("NVIDIA reports 27 and 20 times, for kernels of its own on 148 SMs");
    return equal_us > 2 * priority_us && priority_us > 2 * reserved_us;
  }
};

}  // namespace

int main() try {
  gdaki::Bootstrap world;
  const gdaki::Device nic;
  const gdaki::Buffer word(nic, gdaki::Location::kGpu, 8);
  gdaki::Queue queue(nic, gdaki::Location::kGpu);
  const std::uint32_t peer = 1 - world.rank();
  queue.connect(world.all_gather(queue.endpoint()).at(peer));
  const Sender sender{queue.handle(), word.local(), world.all_gather(word.remote()).at(peer)};
  const bool is_as_expected = world.rank() != 0 || sender.compare_methods();
  world.barrier();
  return is_as_expected ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
