// Several GPUs in one process, cooperative launch, work queues, and the runtime's green contexts.
#include <array>
#include <deque>
#include <set>

#include "tests/programs/cuda/gpu_array.cuh"

#ifndef __clang__  // the linter cannot read it
#include <cooperative_groups.h>
#endif

#define OK(call) CHECK((call) == cudaSuccess)

namespace verbatim::test {

__device__ int visits;

__global__ void visit(int* total) { *total = ++visits; }
__global__ void await_word(const volatile int* word) {
  while (*word == 0) {
  }
}
__global__ void nap(unsigned time) { __nanosleep(time); }

// Each round reads what the next block wrote in the round before.
__global__ void rotate(int* values, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const int next = values[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) values[blockIdx.x] = next + 1;
    cooperative_groups::this_grid().sync();
  }
}

__global__ void note_start(unsigned long long* times) {
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[blockIdx.x]));
}

__global__ void note_multiprocessor(unsigned* numbers) {
  asm("mov.u32 %0, %%smid;" : "=r"(numbers[blockIdx.x]));
}

namespace {

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// On a host of four.
void several_gpus() {
  int number = 0;
  OK(cudaGetDeviceCount(&number));
  CHECK(number == 4 && cudaSetDevice(4) == cudaErrorInvalidDevice);
  OK(cudaDeviceGetByPCIBusId(&number, "0000:8e:00.0"));
  CHECK(number == 2 && cudaGetLastError() == cudaErrorInvalidDevice);
  const GpuArray<int> first(1);
  cudaStream_t waiting = new_stream();
  cudaEvent_t seen = nullptr;
  OK(cudaEventCreate(&seen));
  visit<<<1, 1>>>(first.get());
  visit<<<1, 1>>>(first.get());
  CHECK(first.read()[0] == 2);

  // Each GPU has its own variables, and may write the other's memory only when that is enabled.
  OK(cudaMemset(first.get(), 0, sizeof(int)));
  OK(cudaDeviceSynchronize());
  await_word<<<1, 1, 0, waiting>>>(first.get());
  OK(cudaEventRecord(seen, waiting));
  OK(cudaSetDevice(2));
  const GpuArray<int> second(1);
  cudaPointerAttributes attributes{};
  OK(cudaPointerGetAttributes(&attributes, second.get()));
  CHECK(attributes.device == 2);
  nap<<<1, 1, 0, waiting>>>(1);
  CHECK(cudaGetLastError() == cudaErrorInvalidResourceHandle);
  OK(cudaDeviceEnablePeerAccess(0, 0));
  CHECK(cudaDeviceEnablePeerAccess(0, 0) == cudaErrorPeerAccessAlreadyEnabled &&
        cudaGetLastError() != cudaSuccess);
  visit<<<1, 1>>>(first.get());
  OK(cudaStreamWaitEvent(nullptr, seen));
  OK(cudaMemcpyPeerAsync(second.get(), 2, first.get(), 0, sizeof(int)));
  CHECK(second.read()[0] == 1);

  OK(cudaSetDevice(1));
  visit<<<1, 1>>>(first.get());
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  OK(cudaSetDevice(0));
  OK(cudaDeviceSynchronize());
}

// One kernel on device 0 stores to the memory of device 1.
void peer_store() {
  OK(cudaSetDevice(1));
  void* word = nullptr;  // no GpuArray, whose copy would be work for the peer
  OK(cudaMalloc(&word, sizeof(int)));
  OK(cudaSetDevice(0));
  OK(cudaDeviceEnablePeerAccess(1, 0));
  visit<<<1, 1>>>(static_cast<int*>(word));
  OK(cudaDeviceSynchronize());
}

// Prints the GB/s of a copy to a peer, and of two at once to the same peer.
void peer_copies() {
  constexpr std::size_t kWords = 8'000'000;
  const GpuArray<int> target(2 * kWords);
  for (const int senders : {1, 2}) {
    std::deque<GpuArray<int>> sources;
    std::array<std::array<cudaEvent_t, 2>, 2> events{};
    for (int sender = 0; sender < senders; ++sender) {
      OK(cudaSetDevice(sender + 1));
      sources.emplace_back(kWords);
      for (cudaEvent_t& event : events[sender]) OK(cudaEventCreate(&event));
    }
    for (int sender = 0; sender < senders; ++sender) {
      OK(cudaSetDevice(sender + 1));
      OK(cudaEventRecord(events[sender][0]));
      OK(cudaMemcpyPeerAsync(target.get() + sender * kWords, 0, sources[sender].get(), sender + 1,
                             4 * kWords));
      OK(cudaEventRecord(events[sender][1]));
    }
    float milliseconds = 0;
    OK(cudaEventSynchronize(events[0][1]));
    OK(cudaEventElapsedTime(&milliseconds, events[0][0], events[0][1]));
    std::printf("%f ", 4e-6 * kWords / milliseconds);
  }
}

void visible_gpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  std::printf("%s:", cudaGetErrorName(error));
  for (int device = 0; device < count; ++device) {
    std::array<char, 16> address{};
    OK(cudaDeviceGetPCIBusId(address.data(), address.size(), device));
    std::printf(" %s", address.data());
  }
  std::puts(".");
}

void cooperative() {
  int each = 0;
  int multiprocessors = 0;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, reinterpret_cast<void*>(rotate), 32, 48 * 1024));
  CHECK(each == 228 / 48);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, reinterpret_cast<void*>(rotate), 700, 0));
  OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(each == 2048 / 704);
  const auto blocks = static_cast<unsigned>(each * multiprocessors);
  std::vector<int> start(blocks);
  for (unsigned block = 0; block < blocks; ++block) start[block] = static_cast<int>(10 * block);
  const GpuArray<int> values(start);
  int* pointer = values.get();
  int rounds = 3;
  std::array<void*, 2> arguments{&pointer, &rounds};
  CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(rotate), blocks + 1, 700, arguments.data(), 0,
                                    nullptr) == cudaErrorCooperativeLaunchTooLarge);
  cudaGetLastError();
  OK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(rotate), blocks, 700, arguments.data(), 0, nullptr));
  const std::vector<int> end = values.read();
  for (unsigned block = 0; block < blocks; ++block) CHECK(end[block] == start[(block + 3) % blocks] + 3);

  // One busy multiprocessor holds back the whole grid.
  const GpuArray<unsigned long long> times(blocks);
  unsigned long long* out = times.get();
  void* argument = &out;
  nap<<<1, 1024, 0, new_stream()>>>(100'000);
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  const cudaLaunchConfig_t config{blocks, 700, 0, new_stream(), &attribute, 1};
  OK(cudaLaunchKernelExC(&config, reinterpret_cast<void*>(note_start), &argument));
  OK(cudaDeviceSynchronize());
  const std::vector<unsigned long long> starts = times.read();
  CHECK(std::set(starts.begin(), starts.end()).size() == 1);
}

// Two kernels of 100 us wait in one stream. How long until a third, in the other stream, has run?
float delay_us(cudaStream_t busy, cudaStream_t other) {
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  OK(cudaEventRecord(start, other));
  nap<<<1, 1, 0, busy>>>(100'000);
  nap<<<1, 1, 0, busy>>>(100'000);
  nap<<<1, 1, 0, other>>>(0);
  OK(cudaEventRecord(end, other));
  OK(cudaDeviceSynchronize());
  float milliseconds = 0;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  return 1000 * milliseconds;
}

void work_queues() { std::printf("%.0f us\n", delay_us(new_stream(), new_stream())); }

#if CUDART_VERSION >= 13010

cudaExecutionContext_t context_of(std::vector<cudaDevResource> resources) {
  cudaDevResourceDesc_t descriptor = nullptr;
  cudaExecutionContext_t context = nullptr;
  OK(cudaDevResourceGenerateDesc(&descriptor, resources.data(), static_cast<unsigned>(resources.size())));
  OK(cudaGreenCtxCreate(&context, descriptor, 0, 0));
  return context;
}

cudaStream_t stream_of(cudaExecutionContext_t context) {
  cudaStream_t stream = nullptr;
  OK(cudaExecutionCtxStreamCreate(&stream, context, cudaStreamDefault, 0));
  return stream;
}

std::set<unsigned> multiprocessors_of(cudaExecutionContext_t context) {
  const GpuArray<unsigned> numbers(600);
  note_multiprocessor<<<600, 1024, 0, stream_of(context)>>>(numbers.get());
  OK(cudaExecutionCtxSynchronize(context));
  const std::vector<unsigned> seen = numbers.read();
  return {seen.begin(), seen.end()};
}

void execution_contexts() {
  cudaDevResource all{};
  cudaDevResource queues{};
  cudaDevResource rest{};
  std::array<cudaDevResource, 2> parts{};
  OK(cudaDeviceGetDevResource(0, &all, cudaDevResourceTypeSm));
  OK(cudaDeviceGetDevResource(0, &queues, cudaDevResourceTypeWorkqueueConfig));
  CHECK(all.sm.smCount == 132 && queues.wqConfig.wqConcurrencyLimit == 8);
  std::array<cudaDevSmResourceGroupParams, 2> wanted{};
  wanted[0].smCount = 10;
  CHECK(cudaDevSmResourceSplit(parts.data(), 1, &all, &rest, 0, wanted.data()) ==
        cudaErrorInvalidResourceConfiguration);
  cudaGetLastError();
  wanted[0].coscheduledSmCount = 2;
  OK(cudaDevSmResourceSplit(parts.data(), 2, &all, &rest, 0, wanted.data()));
  CHECK(parts[0].sm.smCount == 10 && wanted[1].smCount == 120 && rest.sm.smCount == 2);

  queues.wqConfig.wqConcurrencyLimit = 1;
  queues.wqConfig.sharingScope = cudaDevWorkqueueConfigScopeGreenCtxBalanced;
  cudaExecutionContext_t small = context_of({parts[0], queues});
  cudaExecutionContext_t large = context_of({parts[1], queues});
  std::set<unsigned> used = multiprocessors_of(small);
  CHECK(used.size() == 10);
  used.merge(multiprocessors_of(large));
  CHECK(used.size() == 130);

  OK(cudaExecutionCtxGetDevResource(small, &queues, cudaDevResourceTypeWorkqueue));
  CHECK(delay_us(stream_of(small), stream_of(large)) < 10);
  CHECK(delay_us(stream_of(small), stream_of(small)) > 100);
  CHECK(delay_us(stream_of(small), stream_of(context_of({rest, queues}))) > 100);

  // An event of a whole context holds up even a stream that the other makes later.
  cudaEvent_t done = nullptr;
  OK(cudaEventCreate(&done));
  nap<<<1, 1, 0, stream_of(small)>>>(100'000);
  OK(cudaExecutionCtxRecordEvent(small, done));
  OK(cudaExecutionCtxWaitEvent(large, done));
  CHECK(cudaEventQuery(done) == cudaErrorNotReady);
  OK(cudaStreamSynchronize(stream_of(large)));
  OK(cudaEventQuery(done));
  OK(cudaExecutionCtxDestroy(small));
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
