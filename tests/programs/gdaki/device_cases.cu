// Cases for the virtual GPU's CUDA runtime: several GPUs in one process, cooperative launches, hardware work
// queues, and green contexts, which are CUDA contexts that own a part of a GPU's multiprocessors.
#include <array>
#include <deque>
#include <set>

#include "tests/programs/cuda/gpu_array.cuh"

#ifndef __clang__  // clang-tidy cannot parse this header.
#include <cooperative_groups.h>
#endif

#define CHECK_CUDA(call) CHECK((call) == cudaSuccess)

namespace verbatim::test {

__device__ int launch_count;

// Counts its launches on the current GPU, and stores the count.
__global__ void count_launch(int* total) { *total = ++launch_count; }
__global__ void wait_for_word(const volatile int* word) {
  while (*word == 0) {
  }
}
__global__ void sleep_for(unsigned duration_ns) { __nanosleep(duration_ns); }

// In each round, a block reads what the next block wrote in the round before.
__global__ void rotate(int* values, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const int next = values[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) values[blockIdx.x] = next + 1;
    cooperative_groups::this_grid().sync();
  }
}

__global__ void record_start_time(unsigned long long* times) {
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[blockIdx.x]));
}

__global__ void record_multiprocessor(unsigned* numbers) {
  asm("mov.u32 %0, %%smid;" : "=r"(numbers[blockIdx.x]));
}

namespace {

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// This case needs a host with four GPUs.
void several_gpus() {
  int gpu_count = 0;
  CHECK_CUDA(cudaGetDeviceCount(&gpu_count));
  CHECK(gpu_count == 4 && cudaSetDevice(4) == cudaErrorInvalidDevice);
  int ordinal = 0;
  CHECK_CUDA(cudaDeviceGetByPCIBusId(&ordinal, "0000:8e:00.0"));
  CHECK(ordinal == 2 && cudaGetLastError() == cudaErrorInvalidDevice);
  const GpuArray<int> first(1);
  cudaStream_t waiting = new_stream();
  cudaEvent_t word_seen = nullptr;
  CHECK_CUDA(cudaEventCreate(&word_seen));
  count_launch<<<1, 1>>>(first.get());
  count_launch<<<1, 1>>>(first.get());
  CHECK(first.read()[0] == 2);

  // Each GPU has its own variables, and may write to another GPU's memory only after peer access is enabled.
  CHECK_CUDA(cudaMemset(first.get(), 0, sizeof(int)));
  CHECK_CUDA(cudaDeviceSynchronize());
  wait_for_word<<<1, 1, 0, waiting>>>(first.get());
  CHECK_CUDA(cudaEventRecord(word_seen, waiting));
  CHECK_CUDA(cudaSetDevice(2));
  const GpuArray<int> second(1);
  cudaPointerAttributes attributes{};
  CHECK_CUDA(cudaPointerGetAttributes(&attributes, second.get()));
  CHECK(attributes.device == 2);
  sleep_for<<<1, 1, 0, waiting>>>(1);
  CHECK(cudaGetLastError() == cudaErrorInvalidResourceHandle);
  CHECK_CUDA(cudaDeviceEnablePeerAccess(0, 0));
  CHECK(cudaDeviceEnablePeerAccess(0, 0) == cudaErrorPeerAccessAlreadyEnabled &&
        cudaGetLastError() != cudaSuccess);
  count_launch<<<1, 1>>>(first.get());
  CHECK_CUDA(cudaStreamWaitEvent(nullptr, word_seen));
  CHECK_CUDA(cudaMemcpyPeerAsync(second.get(), 2, first.get(), 0, sizeof(int)));
  CHECK(second.read()[0] == 1);

  // GPU 1 has no peer access. Its fault must not affect GPU 0.
  CHECK_CUDA(cudaSetDevice(1));
  count_launch<<<1, 1>>>(first.get());
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  CHECK_CUDA(cudaSetDevice(0));
  CHECK_CUDA(cudaDeviceSynchronize());
}

// One kernel on device 0 stores to the memory of device 1.
void peer_store() {
  CHECK_CUDA(cudaSetDevice(1));
  void* word = nullptr;  // A GpuArray would start a copy, and device 1 must do no work of its own.
  CHECK_CUDA(cudaMalloc(&word, sizeof(int)));
  CHECK_CUDA(cudaSetDevice(0));
  CHECK_CUDA(cudaDeviceEnablePeerAccess(1, 0));
  count_launch<<<1, 1>>>(static_cast<int*>(word));
  CHECK_CUDA(cudaDeviceSynchronize());
}

// Prints the rate in GB/s of a copy from GPU 1 to GPU 0: first alone, and then while GPU 2 copies there too.
void peer_copies() {
  constexpr std::size_t kWords = 8'000'000;
  constexpr std::size_t kBytes = kWords * sizeof(int);
  const GpuArray<int> target(2 * kWords);
  for (const int senders : {1, 2}) {
    std::deque<GpuArray<int>> sources;
    std::array<cudaEvent_t, 2> starts{};
    std::array<cudaEvent_t, 2> ends{};
    for (int sender = 0; sender < senders; ++sender) {
      CHECK_CUDA(cudaSetDevice(sender + 1));
      sources.emplace_back(kWords);
      CHECK_CUDA(cudaEventCreate(&starts[sender]));
      CHECK_CUDA(cudaEventCreate(&ends[sender]));
    }
    for (int sender = 0; sender < senders; ++sender) {
      CHECK_CUDA(cudaSetDevice(sender + 1));
      CHECK_CUDA(cudaEventRecord(starts[sender]));
      CHECK_CUDA(
          cudaMemcpyPeerAsync(target.get() + sender * kWords, 0, sources[sender].get(), sender + 1, kBytes));
      CHECK_CUDA(cudaEventRecord(ends[sender]));
    }
    float milliseconds = 0;
    CHECK_CUDA(cudaEventSynchronize(ends[0]));
    CHECK_CUDA(cudaEventElapsedTime(&milliseconds, starts[0], ends[0]));
    std::printf("%f ", 1e-6 * kBytes / milliseconds);
  }
}

// Prints the result of cudaGetDeviceCount, and the PCI address of each GPU.
void visible_gpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  std::printf("%s:", cudaGetErrorName(error));
  for (int device = 0; device < count; ++device) {
    std::array<char, 16> address{};
    CHECK_CUDA(cudaDeviceGetPCIBusId(address.data(), address.size(), device));
    std::printf(" %s", address.data());
  }
  std::puts(".");
}

void cooperative() {
  // A multiprocessor has 228 KiB of shared memory and 2048 threads. A block's threads are rounded up to
  // warps.
  int blocks_per_sm = 0;
  int multiprocessors = 0;
  CHECK_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, reinterpret_cast<void*>(rotate),
                                                           32, 48 * 1024));
  CHECK(blocks_per_sm == 228 / 48);
  CHECK_CUDA(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, reinterpret_cast<void*>(rotate), 700, 0));
  CHECK_CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(blocks_per_sm == 2048 / 704);
  const auto blocks = static_cast<unsigned>(blocks_per_sm * multiprocessors);
  std::vector<int> start(blocks);
  for (unsigned block = 0; block < blocks; ++block) start[block] = static_cast<int>(10 * block);
  const GpuArray<int> values(start);
  int* pointer = values.get();
  int rounds = 3;
  std::array<void*, 2> arguments{&pointer, &rounds};
  CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(rotate), blocks + 1, 700, arguments.data(), 0,
                                    nullptr) == cudaErrorCooperativeLaunchTooLarge);
  cudaGetLastError();
  CHECK_CUDA(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(rotate), blocks, 700, arguments.data(), 0,
                                         nullptr));
  const std::vector<int> end = values.read();
  for (unsigned block = 0; block < blocks; ++block) CHECK(end[block] == start[(block + 3) % blocks] + 3);

  // All blocks of a cooperative grid start together, so one busy multiprocessor delays them all.
  const GpuArray<unsigned long long> times(blocks);
  unsigned long long* out = times.get();
  void* argument = &out;
  sleep_for<<<1, 1024, 0, new_stream()>>>(100'000);
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  const cudaLaunchConfig_t config{.gridDim = blocks,
                                  .blockDim = 700,
                                  .dynamicSmemBytes = 0,
                                  .stream = new_stream(),
                                  .attrs = &attribute,
                                  .numAttrs = 1};
  CHECK_CUDA(cudaLaunchKernelExC(&config, reinterpret_cast<void*>(record_start_time), &argument));
  CHECK_CUDA(cudaDeviceSynchronize());
  const std::vector<unsigned long long> starts = times.read();
  CHECK(std::set(starts.begin(), starts.end()).size() == 1);
}

// Queues two kernels of 100 us in the stream `busy`. Returns how long an empty kernel in `other` then takes.
// That kernel is delayed only if the two streams share one of the GPU's hardware work queues.
float delay_us(cudaStream_t busy, cudaStream_t other) {
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  CHECK_CUDA(cudaEventCreate(&start));
  CHECK_CUDA(cudaEventCreate(&end));
  CHECK_CUDA(cudaEventRecord(start, other));
  sleep_for<<<1, 1, 0, busy>>>(100'000);
  sleep_for<<<1, 1, 0, busy>>>(100'000);
  sleep_for<<<1, 1, 0, other>>>(0);
  CHECK_CUDA(cudaEventRecord(end, other));
  CHECK_CUDA(cudaDeviceSynchronize());
  float milliseconds = 0;
  CHECK_CUDA(cudaEventElapsedTime(&milliseconds, start, end));
  return 1000 * milliseconds;
}

void work_queues() { std::printf("%.0f us\n", delay_us(new_stream(), new_stream())); }

#if CUDART_VERSION >= 13010

cudaExecutionContext_t make_green_context(std::vector<cudaDevResource> resources) {
  cudaDevResourceDesc_t descriptor = nullptr;
  cudaExecutionContext_t context = nullptr;
  CHECK_CUDA(
      cudaDevResourceGenerateDesc(&descriptor, resources.data(), static_cast<unsigned>(resources.size())));
  CHECK_CUDA(cudaGreenCtxCreate(&context, descriptor, 0, 0));
  return context;
}

cudaStream_t new_stream_in(cudaExecutionContext_t context) {
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaExecutionCtxStreamCreate(&stream, context, cudaStreamDefault, 0));
  return stream;
}

// Returns the multiprocessors on which a large grid runs in `context`.
std::set<unsigned> multiprocessors_of(cudaExecutionContext_t context) {
  const GpuArray<unsigned> numbers(600);
  record_multiprocessor<<<600, 1024, 0, new_stream_in(context)>>>(numbers.get());
  CHECK_CUDA(cudaExecutionCtxSynchronize(context));
  const std::vector<unsigned> seen = numbers.read();
  return {seen.begin(), seen.end()};
}

// In the runtime API, a green context is a kind of execution context.
void execution_contexts() {
  cudaDevResource all{};
  cudaDevResource queues{};
  cudaDevResource rest{};
  std::array<cudaDevResource, 2> parts{};
  CHECK_CUDA(cudaDeviceGetDevResource(0, &all, cudaDevResourceTypeSm));
  CHECK_CUDA(cudaDeviceGetDevResource(0, &queues, cudaDevResourceTypeWorkqueueConfig));
  CHECK(all.sm.smCount == 132 && queues.wqConfig.wqConcurrencyLimit == 8);
  std::array<cudaDevSmResourceGroupParams, 2> wanted{};
  wanted[0].smCount = 10;
  CHECK(cudaDevSmResourceSplit(parts.data(), 1, &all, &rest, 0, wanted.data()) ==
        cudaErrorInvalidResourceConfiguration);
  cudaGetLastError();
  wanted[0].coscheduledSmCount = 2;
  CHECK_CUDA(cudaDevSmResourceSplit(parts.data(), 2, &all, &rest, 0, wanted.data()));
  CHECK(parts[0].sm.smCount == 10 && wanted[1].smCount == 120 && rest.sm.smCount == 2);

  queues.wqConfig.wqConcurrencyLimit = 1;
  queues.wqConfig.sharingScope = cudaDevWorkqueueConfigScopeGreenCtxBalanced;
  cudaExecutionContext_t small = make_green_context({parts[0], queues});
  cudaExecutionContext_t large = make_green_context({parts[1], queues});
  std::set<unsigned> used = multiprocessors_of(small);
  CHECK(used.size() == 10);
  used.merge(multiprocessors_of(large));
  CHECK(used.size() == 130);

  // Only streams that share a hardware work queue delay each other.
  CHECK_CUDA(cudaExecutionCtxGetDevResource(small, &queues, cudaDevResourceTypeWorkqueue));
  CHECK(delay_us(new_stream_in(small), new_stream_in(large)) < 10);
  CHECK(delay_us(new_stream_in(small), new_stream_in(small)) > 100);
  CHECK(delay_us(new_stream_in(small), new_stream_in(make_green_context({rest, queues}))) > 100);

  // A context that waits for an event makes all of its streams wait, including streams that are created
  // later.
  cudaEvent_t done = nullptr;
  CHECK_CUDA(cudaEventCreate(&done));
  sleep_for<<<1, 1, 0, new_stream_in(small)>>>(100'000);
  CHECK_CUDA(cudaExecutionCtxRecordEvent(small, done));
  CHECK_CUDA(cudaExecutionCtxWaitEvent(large, done));
  CHECK(cudaEventQuery(done) == cudaErrorNotReady);
  CHECK_CUDA(cudaStreamSynchronize(new_stream_in(large)));
  CHECK_CUDA(cudaEventQuery(done));
  CHECK_CUDA(cudaExecutionCtxDestroy(small));
  CHECK(cudaExecutionCtxSynchronize(small) != cudaSuccess);
}

#else

void execution_contexts() { std::puts("skipped: the runtime has green contexts from CUDA 13.1 on"); }

#endif

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"several_gpus", several_gpus},
                   {"visible_gpus", visible_gpus},
                   {"peer_store", peer_store},
                   {"peer_copies", peer_copies},
                   {"cooperative", cooperative},
                   {"work_queues", work_queues},
                   {"execution_contexts", execution_contexts}});
}
