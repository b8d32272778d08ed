// Test cases for basic use of the CUDA runtime, for kernel faults, and for how the virtual GPU schedules
// threads. The program's argument names the case to run; see tests/emu/gpu/cuda_test.cpp.
#include <cuda.h>

#include <array>
#include <cassert>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <numeric>

#include "tests/programs/cuda/gpu_array.cuh"

namespace verbatim::test {

__device__ int counter = 5;
__device__ int* counter_address = &counter;
__constant__ int factor;

__global__ void use_variables() { atomicAdd(counter_address, factor); }

__global__ void print(int number, const char* text) {
  printf("%d|%5s|%#llx|%-3c|%%|%.2f\n", number, text, 1ULL << 40, 'x', 2.5);
}

// Reverses each block's part of the array through shared memory, and counts the even values. Threads past the
// end of the part exit before the barrier, which must not wait for them.
__global__ void reverse(unsigned* values, unsigned count, int* total_even_count) {
  extern __shared__ unsigned tile[];  // NOLINT(modernize-avoid-c-arrays)
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  if (thread >= count) return;
  unsigned* const part = values + std::size_t{blockIdx.y * gridDim.x + blockIdx.x} * count;
  tile[thread] = part[thread];
  const int even_count = __syncthreads_count(static_cast<int>(tile[thread] % 2 == 0));
  part[thread] = tile[count - 1 - thread];
  if (thread == 0) atomicAdd(total_even_count, even_count);
}

// The lanes of one warp contend for a spin lock, which would hang if they ran in lockstep.
__global__ void increment_under_lock(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *total = *total + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each thread waits, through shared memory, for the thread with the next higher index. The last element of
// `order` counts the threads that have run.
__global__ void run_in_reverse_order(unsigned* order) {
  __shared__ volatile unsigned turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (turn != threadIdx.x) {
  }
  order[threadIdx.x] = atomicAdd(order + blockDim.x, 1);
  turn = threadIdx.x - 1;
}

__global__ void sleep_then_set(volatile int* flag, unsigned nanoseconds, int value) {
  __nanosleep(nanoseconds);
  *flag = value;
}

__global__ void wait_for_flag(const volatile int* flag, int* result) {
  while (*flag == 0) {
  }
  *result = *flag;
}

// Thread 37 stores at the index, so that the test can check which thread a fault's report names. All other
// threads store at index 0.
__global__ void store_at(int* values, int index) {
  values[index * static_cast<int>(threadIdx.x == 37)] = 1;  // the line of the fault
}

__global__ void check_positive(int value) {
  if (value <= 0) __assert_fail("value > 0", __FILE__, __LINE__, "check_positive");
}

// pmevent is a valid PTX instruction that the virtual GPU does not implement.
__global__ void use_unimplemented(int* result) {
  if (result != nullptr) asm volatile("pmevent 1;");
}

__global__ void mark_multiprocessor(int* used) {
  unsigned index = 0;
  asm("mov.u32 %0, %%smid;" : "=r"(index));
  used[index] = 1;
}

namespace {

#if CUDA_VERSION >= 12050
// A green context is a CUDA context that owns a partition of the GPU's SMs. Partitions have multiples of
// eight SMs and do not overlap, so a request for 20 gets 24, and 132 SMs make five such partitions. A kernel
// runs only on the SMs of the current context.
void green_contexts() {
  CUdevResource all{};
  std::array<CUdevResource, 3> parts{};
  unsigned groups = 0;
  CHECK(cuInit(0) == CUDA_SUCCESS);
  CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS && all.sm.smCount == 132);
  CHECK(cuDevSmResourceSplitByCount(nullptr, &groups, &all, nullptr, 0, 20) == CUDA_SUCCESS && groups == 5);
  constexpr unsigned kIgnoreCoscheduling = 1;  // With this flag, partitions have multiples of two SMs.
  CHECK(cuDevSmResourceSplitByCount(nullptr, &groups, &all, nullptr, kIgnoreCoscheduling, 19) ==
            CUDA_SUCCESS &&
        groups == 6);
  groups = 2;
  CHECK(cuDevSmResourceSplitByCount(parts.data(), &groups, &all, &parts[2], 0, 20) == CUDA_SUCCESS);
  // A partition cannot be split again.
  CHECK(cuDevSmResourceSplitByCount(nullptr, &groups, parts.data(), nullptr, 0, 8) != CUDA_SUCCESS);
  // The marks accumulate: 24 SMs for each of the two groups, and then the remainder.
  const GpuArray<int> used(132);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    CUdevResourceDesc descriptor = nullptr;
    CUgreenCtx green = nullptr;
    CUcontext context = nullptr;
    CHECK(cuDevResourceGenerateDesc(&descriptor, &parts.at(part), 1) == CUDA_SUCCESS);
    CHECK(cuGreenCtxCreate(&green, descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM) == CUDA_SUCCESS);
    CHECK(cuCtxFromGreenCtx(&context, green) == CUDA_SUCCESS && cuCtxSetCurrent(context) == CUDA_SUCCESS);
    mark_multiprocessor<<<500, 32>>>(used.get());
    const std::vector<int> marks = used.read();
    CHECK(std::accumulate(marks.begin(), marks.end(), 0) == (std::array{24, 48, 132}.at(part)));
    CHECK(cuGreenCtxDestroy(green) == CUDA_SUCCESS && cuCtxSetCurrent(context) == CUDA_ERROR_INVALID_CONTEXT);
  }
}
#else
void green_contexts() { std::puts("skipped: green contexts need CUDA 12.5"); }
#endif

void variables_and_printf() {
  int value = 3;
  CHECK(cudaMemcpyToSymbol(factor, &value, sizeof value) == cudaSuccess);
  use_variables<<<1000, 33>>>();
  CHECK(cudaMemcpyFromSymbol(&value, counter, sizeof value) == cudaSuccess);
  CHECK(value == 5 + 3 * 33000);
  const GpuArray<char> text({'a', 'b', '\0'});
  print<<<1, 1>>>(-7, text.get());
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

void barriers() {
  constexpr unsigned kCount = 70;
  std::vector<unsigned> values(std::size_t{6} * kCount);
  for (unsigned i = 0; i < values.size(); ++i) values[i] = i;
  const GpuArray<unsigned> array(values);
  const GpuArray<int> total_even_count(1);
  reverse<<<dim3(3, 2), dim3(25, 5), kCount * sizeof(unsigned)>>>(array.get(), kCount,
                                                                  total_even_count.get());
  values = array.read();
  for (unsigned i = 0; i < values.size(); ++i) {
    const unsigned block_start = i / kCount * kCount;
    CHECK(values[i] == block_start + kCount - 1 - i % kCount);
  }
  CHECK(total_even_count.read()[0] == 3 * kCount);
}

void independent_threads() {
  const GpuArray<int> words(2);
  increment_under_lock<<<3, 96>>>(words.get(), words.get() + 1);
  CHECK(words.read()[1] == 3 * 96);
  const GpuArray<unsigned> order(81);
  run_in_reverse_order<<<1, 80>>>(order.get());
  const std::vector<unsigned> positions = order.read();
  for (unsigned thread = 0; thread < 80; ++thread) CHECK(positions[thread] == 79 - thread);
}

void streams_and_events() {
  const GpuArray<int> words(3);
  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaEvent_t start = nullptr;
  CUevent end = nullptr;
  CHECK(cudaStreamCreate(&first) == cudaSuccess &&
        cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking) == cudaSuccess);
  CHECK(cudaEventCreate(&start) == cudaSuccess && cuEventCreate(&end, 0) == CUDA_SUCCESS);

  // Two streams run concurrently, and an event of the driver API works in a stream of the runtime API.
  cudaEventRecord(start, first);
  wait_for_flag<<<1, 1, 0, first>>>(words.get(), words.get() + 1);
  cuEventRecord(end, first);
  CHECK(cudaStreamQuery(first) == cudaErrorNotReady);
  sleep_then_set<<<1, 1, 0, second>>>(words.get(), 500'000, 9);
  while (cuEventQuery(end) == CUDA_ERROR_NOT_READY) {
  }
  float milliseconds = 0;
  // The kernel waited for a sleep of 0.5 ms. The check allows up to 10 us more, for the launches.
  CHECK(cudaEventElapsedTime(&milliseconds, start, end) == cudaSuccess &&
        std::abs(milliseconds - 0.505F) < 0.005F);
  CHECK(words.read()[1] == 9);

  // The default stream waits for a blocking stream, and another stream waits for an event.
  sleep_then_set<<<1, 1, 0, first>>>(words.get(), 100'000, 1);
  CHECK(cudaStreamQuery(first) == cudaErrorNotReady);
  sleep_then_set<<<1, 1>>>(words.get(), 50'000, 2);
  cudaEventRecord(start);
  cudaStreamWaitEvent(second, start);
  wait_for_flag<<<1, 1, 0, second>>>(words.get(), words.get() + 2);
  CHECK(cudaStreamSynchronize(second) == cudaSuccess);
  CHECK(words.read()[0] == 2 && words.read()[2] == 2);
}

void host_memory() {
  int* words = nullptr;
  CHECK(cudaHostAlloc(reinterpret_cast<void**>(&words), 2 * sizeof(int), cudaHostAllocMapped) == cudaSuccess);
  words[0] = 0;
  words[1] = 0;
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  const GpuArray<int> scratch(1);
  wait_for_flag<<<1, 1>>>(words, words + 1);
  // After 100 us the virtual GPU has suspended the polling kernel. A store by the host must still wake it.
  sleep_then_set<<<1, 1, 0, other>>>(scratch.get(), 100'000, 1);
  cudaStreamSynchronize(other);
  words[0] = 4;
  CHECK(cudaDeviceSynchronize() == cudaSuccess && words[1] == 4);
  CHECK(cudaFreeHost(words) == cudaSuccess);
}

// Nothing ever sets the flag, so the simulator must report a hang.
void query_for_ever() {
  const GpuArray<int> words(2);
  wait_for_flag<<<1, 1>>>(words.get(), words.get() + 1);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
  }
}

__global__ void count_for_ever(volatile unsigned* count) {
  while (true) *count = *count + 1;
}

void killed_during_a_kernel() {
  unsigned* count = nullptr;
  CHECK(cudaHostAlloc(reinterpret_cast<void**>(&count), sizeof *count, cudaHostAllocMapped) == cudaSuccess);
  *count = 0;
  count_for_ever<<<1, 1>>>(count);
  while (*static_cast<volatile unsigned*>(count) < 1000) {
  }
  std::raise(SIGKILL);
}

void bad_calls() {
  const GpuArray<int> words(4);
  int local = 0;
  void* huge = nullptr;
  CHECK(cudaMalloc(&huge, std::size_t{1} << 40) == cudaErrorMemoryAllocation);
  CHECK(cudaFree(&local) == cudaErrorInvalidValue);
  CHECK(cudaMemset(words.get(), 0, 17) == cudaErrorInvalidValue);
  CHECK(cudaMemcpy(words.get() + 4, &local, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  CHECK(cudaSetDevice(1) == cudaErrorInvalidDevice);
  // A block may have at most 1024 threads, and by default at most 48 KiB of shared memory.
  use_variables<<<1, 1025>>>();
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  use_variables<<<1, 1, 49 * 1024>>>();
  CHECK(cudaGetLastError() == cudaErrorInvalidValue);
  CHECK(cudaGetLastError() == cudaSuccess);
  int device = -1;
  CHECK(cudaDeviceGetByPCIBusId(&device, "8A:00.0") == cudaSuccess && device == 0);
}

// A fault is sticky: every call returns its error until the device is reset.
void expect_fault(cudaError_t error) {
  void* memory = nullptr;
  CHECK(cudaDeviceSynchronize() == error && cudaMalloc(&memory, 8) == error);
  CHECK(cudaDeviceReset() == cudaSuccess && cudaMalloc(&memory, 8) == cudaSuccess);
}

void expect_store_fault(int byte_offset, int index, cudaError_t error) {
  char* bytes = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&bytes), 64);
  store_at<<<1, 64>>>(reinterpret_cast<int*>(bytes + byte_offset), index);
  expect_fault(error);
}

void assertion() {
  check_positive<<<1, 1>>>(0);
  expect_fault(cudaErrorAssert);
}

// The instruction fails the kernel only if a thread reaches it.
void unimplemented_instruction() {
  const GpuArray<int> word(1);
  use_unimplemented<<<1, 1>>>(nullptr);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  use_unimplemented<<<1, 1>>>(word.get());
  CHECK(cudaDeviceSynchronize() != cudaSuccess);
}

void unimplemented_call() { CHECK(cudaDestroyTextureObject(0) == cudaErrorNotSupported); }

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(
      argc, argv,
      {{"variables_and_printf", variables_and_printf},
       {"barriers", barriers},
       {"independent_threads", independent_threads},
       {"streams_and_events", streams_and_events},
       {"host_memory", host_memory},
       {"bad_calls", bad_calls},
       {"green_contexts", green_contexts},
       {"killed_during_a_kernel", killed_during_a_kernel},
       {"query_for_ever", query_for_ever},
       {"out_of_bounds",
        [] { expect_store_fault(/*byte_offset=*/0, /*index=*/16, cudaErrorIllegalAddress); }},
       {"misaligned", [] { expect_store_fault(/*byte_offset=*/2, /*index=*/0, cudaErrorMisalignedAddress); }},
       {"assertion", assertion},
       {"unimplemented_instruction", unimplemented_instruction},
       {"unimplemented_call", unimplemented_call}});
}
