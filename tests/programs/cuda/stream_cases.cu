// Test cases for stream capture, graphs, host functions and stream memory operations. The program's argument
// names the case to run; see tests/emu/gpu/cuda_api_test.cpp. The expected results come from the CUDA
// manuals.
#include <array>
#include <atomic>
#include <thread>

#include "tests/programs/cuda/cuda_checks.cuh"

namespace verbatim::test {

// Sleeps, and then appends a decimal digit to a number. The digits show in which order the operations ran.
__global__ void append_digit(int* word, int digit, unsigned nanoseconds) {
  __nanosleep(nanoseconds);
  *word = *word * 10 + digit;
}

__global__ void wait_for_nonzero(const volatile int* word) {
  while (*word == 0) {
  }
}

namespace {

void append_nine(void* word) { *static_cast<int*>(word) = *static_cast<int*>(word) * 10 + 9; }

int* new_pinned_word() {
  void* word = nullptr;
  CHECK_CUDA(cudaMallocHost(&word, sizeof(int)));
  *static_cast<int*>(word) = 0;
  return static_cast<int*>(word);
}

cudaEvent_t record_new_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  CHECK_CUDA(cudaEventCreate(&event));
  CHECK_CUDA(cudaEventRecord(event, stream));
  return event;
}

template <class Work>
cudaGraph_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CHECK_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

void host_functions() {
  int* const word = new_pinned_word();
  cudaStream_t stream = create_non_blocking_stream();
  append_digit<<<1, 1, 0, stream>>>(word, 1, 50'000);
  CHECK_CUDA(cudaLaunchHostFunc(stream, append_nine, word));
  append_digit<<<1, 1, 0, stream>>>(word, 2, 0);
  CHECK_CUDA(cudaStreamAddCallback(
      stream,
      [](cudaStream_t, cudaError_t error, void* data) {
        CHECK_CUDA(error);
        append_nine(data);
      },
      word, 0));
  CHECK_CUDA(cudaStreamSynchronize(stream));
  CHECK(*word == 1929);
}

void stream_memory_operations() {
  const GpuArray<int> words(2);
  cudaStream_t waiter = create_non_blocking_stream();
  cudaStream_t writer = create_non_blocking_stream();
  const CUdeviceptr flag = address_of(words.get() + 1);
  CHECK_CUDA(cuStreamWaitValue32(waiter, flag, 5, CU_STREAM_WAIT_VALUE_GEQ));
  append_digit<<<1, 1, 0, waiter>>>(words.get(), 3, 0);
  CHECK_CUDA(cuStreamWriteValue32(writer, flag, 4, 0));
  append_digit<<<1, 1, 0, writer>>>(words.get(), 1, 50'000);
  CHECK_CUDA(cudaStreamSynchronize(writer));
  CHECK(cudaStreamQuery(waiter) == cudaErrorNotReady);
  cudaGetLastError();  // Clears the error that the query may have left.
  append_digit<<<1, 1, 0, writer>>>(words.get(), 2, 50'000);
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = flag;
  write.writeValue.value = 6;
  CHECK_CUDA(cuStreamBatchMemOp(writer, 1, &write, 0));
  CHECK_CUDA(cudaStreamSynchronize(waiter));
  CHECK(words.read() == (std::vector{123, 6}));
}

// Each thread has its own default stream, so one thread's kernel does not block the other's.
void per_thread_streams() {
  const GpuArray<int> word(1);
  // This loads the kernel now. On a real GPU, loading it later would wait for the other kernel.
  append_digit<<<1, 1>>>(word.get(), 0, 0);
  wait_for_nonzero<<<1, 1, 0, cudaStreamPerThread>>>(word.get());
  std::thread([&] {
    append_digit<<<1, 1, 0, cudaStreamPerThread>>>(word.get(), 1, 0);
    CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
  CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
  CHECK(word.read()[0] == 1);
}

// Each launch of the graph appends 1 and 2 to `word`, copies that to `result`, and appends 9 to the copy.
void captured_graph() {
  int* const result = new_pinned_word();
  const GpuArray<int> word(1);
  cudaStream_t origin = create_non_blocking_stream();
  cudaStream_t branch = create_non_blocking_stream();
  cudaGraph_t graph = capture(origin, [&] {
    append_digit<<<1, 1, 0, origin>>>(word.get(), 1, 20'000);
    CHECK_CUDA(cudaStreamWaitEvent(branch, record_new_event(origin)));
    cudaStreamCaptureStatus status{};
    CHECK_CUDA(cudaStreamIsCapturing(branch, &status));
    CHECK(status == cudaStreamCaptureStatusActive);
    append_digit<<<1, 1, 0, branch>>>(word.get(), 2, 10'000);
    CHECK_CUDA(cudaStreamWaitEvent(origin, record_new_event(branch)));
    CHECK_CUDA(cudaMemcpyAsync(result, word.get(), sizeof(int), cudaMemcpyDefault, origin));
    CHECK_CUDA(cudaLaunchHostFunc(origin, append_nine, result));
  });
  std::size_t nodes = 0;
  CHECK_CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 4 && word.read()[0] == 0);

  cudaGraphExec_t executable = instantiate(graph);
  CHECK_CUDA(cudaGraphDestroy(graph));
  for (int launch = 0; launch < 3; ++launch) CHECK_CUDA(cudaGraphLaunch(executable, branch));
  CHECK_CUDA(cudaStreamSynchronize(branch));
  CHECK(*result == 1212129);
}

void set_dependencies(cudaStream_t stream, cudaGraphNode_t* nodes, std::size_t count) {
#if CUDART_VERSION >= 13000
  CHECK_CUDA(
      cudaStreamUpdateCaptureDependencies(stream, nodes, nullptr, count, cudaStreamSetCaptureDependencies));
#else
  CHECK_CUDA(cudaStreamUpdateCaptureDependencies(stream, nodes, count, cudaStreamSetCaptureDependencies));
#endif
}

// This imitates NCCL, which brings a stream of its own into a capture, clears that stream's dependencies, and
// never joins its last node.
void edited_capture_dependencies() {
  const GpuArray<int> word(1);
  cudaStream_t origin = create_non_blocking_stream();
  cudaStream_t side = create_non_blocking_stream();
  cudaGraph_t graph = capture(origin, [&] {
    append_digit<<<1, 1, 0, origin>>>(word.get(), 2, 200'000);
    CHECK_CUDA(cudaStreamWaitEvent(side, record_new_event(origin)));
    set_dependencies(side, nullptr, 0);
    append_digit<<<1, 1, 0, side>>>(word.get(), 1, 0);
    CHECK_CUDA(cudaStreamWaitEvent(origin, record_new_event(side)));
    cudaStreamCaptureStatus status{};
    cudaGraph_t captured_so_far = nullptr;
    cudaGraphNode_t last = nullptr;
    CHECK_CUDA(cudaStreamGetCaptureInfo(side, &status, nullptr, &captured_so_far));
    CHECK_CUDA(cudaGraphAddEmptyNode(&last, captured_so_far, nullptr, 0));
    set_dependencies(side, &last, 1);
  });
  std::size_t roots = 0;
  CHECK_CUDA(cudaGraphGetRootNodes(graph, nullptr, &roots));
  CHECK_CUDA(cudaGraphLaunch(instantiate(graph), nullptr));
  CHECK(roots == 3 && word.read()[0] == 12);
}

void explicit_graph() {
  const GpuArray<int> word({77});
  cudaGraph_t graph = nullptr;
  CHECK_CUDA(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t fill = nullptr;
  const cudaMemsetParams ones{
      .dst = word.get(), .pitch = 0, .value = 1, .elementSize = sizeof(int), .width = 1, .height = 1};
  CHECK_CUDA(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &ones));
  int* target = word.get();
  int digit = 2;
  unsigned sleep_ns = 0;
  std::array<void*, 3> arguments{static_cast<void*>(&target), &digit, &sleep_ns};
  const cudaKernelNodeParams params{.func = reinterpret_cast<void*>(append_digit),
                                    .gridDim = dim3(1),
                                    .blockDim = dim3(1),
                                    .sharedMemBytes = 0,
                                    .kernelParams = arguments.data(),
                                    .extra = nullptr};
  cudaGraphNode_t kernel = nullptr;
  CHECK_CUDA(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &params));
  digit = 3;  // The node has its own copy of the arguments.
  cudaGraphExec_t executable = instantiate(graph);
  CHECK_CUDA(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 12);
  CHECK_CUDA(cudaGraphExecKernelNodeSetParams(executable, kernel, &params));
  CHECK_CUDA(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 13);
}

void updated_graph() {
  const GpuArray<int> word(1);
  cudaStream_t stream = create_non_blocking_stream();
  const auto capture_appends = [&](int digit, int times) {
    return capture(stream, [&] {
      for (int i = 0; i < times; ++i) append_digit<<<1, 1, 0, stream>>>(word.get(), digit, 0);
    });
  };
  cudaGraphExec_t executable = instantiate(capture_appends(1, 1));
  CHECK_CUDA(cudaGraphLaunch(executable, nullptr));
  cudaGraphExecUpdateResultInfo info{};
  CHECK_CUDA(cudaGraphExecUpdate(executable, capture_appends(2, 1), &info));
  CHECK_CUDA(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 12);
  CHECK(cudaGraphExecUpdate(executable, capture_appends(3, 2), &info) == cudaErrorGraphExecUpdateFailure);
  CHECK(info.result == cudaGraphExecUpdateErrorTopologyChanged);
}

void bad_captures() {
  cudaStream_t stream = create_non_blocking_stream();
  cudaStream_t other = create_non_blocking_stream();
  const GpuArray<int> word(1);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal) ==
        cudaErrorStreamCaptureUnsupported);

  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated && graph == nullptr);

  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_CUDA(cudaStreamWaitEvent(other, record_new_event(stream)));
  append_digit<<<1, 1, 0, other>>>(word.get(), 1, 0);
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureUnjoined);
}

// The destructor runs only when the last copy of the graph is destroyed. NCCL frees a graph's resources this
// way.
void user_objects() {
  static std::atomic<int> destroyed = 0;
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  CHECK_CUDA(cudaGraphCreate(&graph, 0));
  CHECK_CUDA(cudaUserObjectCreate(
      &object, nullptr, [](void*) { ++destroyed; }, 1, cudaUserObjectNoDestructorSync));
  CHECK_CUDA(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  cudaGraphExec_t executable = instantiate(graph);
  CHECK_CUDA(cudaGraphDestroy(graph));
  CHECK_CUDA(cudaDeviceSynchronize());
  CHECK(destroyed == 0);
  CHECK_CUDA(cudaGraphExecDestroy(executable));
  while (destroyed == 0) std::this_thread::yield();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"host_functions", host_functions},
                   {"stream_memory_operations", stream_memory_operations},
                   {"per_thread_streams", per_thread_streams},
                   {"captured_graph", captured_graph},
                   {"edited_capture_dependencies", edited_capture_dependencies},
                   {"explicit_graph", explicit_graph},
                   {"updated_graph", updated_graph},
                   {"bad_captures", bad_captures},
                   {"user_objects", user_objects}});
}
