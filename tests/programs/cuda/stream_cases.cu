// Capture, graphs and the other things that streams hold. What is expected comes from the CUDA manuals.
#include <array>
#include <atomic>
#include <thread>

#include "tests/programs/cuda/cuda_checks.cuh"

namespace verbatim::test {

// The digits of a word tell in which order these ran.
__global__ void append(int* word, int digit, unsigned nanoseconds) {
  __nanosleep(nanoseconds);
  *word = *word * 10 + digit;
}

__global__ void await_word(const volatile int* word) {
  while (*word == 0) {
  }
}

namespace {

void append_nine(void* word) { *static_cast<int*>(word) = *static_cast<int*>(word) * 10 + 9; }

int* new_pinned_word() {
  void* word = nullptr;
  SUCCEEDS(cudaMallocHost(&word, sizeof(int)));
  *static_cast<int*>(word) = 0;
  return static_cast<int*>(word);
}

cudaEvent_t record(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  SUCCEEDS(cudaEventCreate(&event));
  SUCCEEDS(cudaEventRecord(event, stream));
  return event;
}

template <class Work>
cudaGraph_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  SUCCEEDS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  SUCCEEDS(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  SUCCEEDS(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

void host_functions() {
  int* const word = new_pinned_word();
  cudaStream_t stream = new_stream();
  append<<<1, 1, 0, stream>>>(word, 1, 50'000);
  SUCCEEDS(cudaLaunchHostFunc(stream, append_nine, word));
  append<<<1, 1, 0, stream>>>(word, 2, 0);
  SUCCEEDS(cudaStreamAddCallback(
      stream,
      [](cudaStream_t, cudaError_t error, void* data) {
        SUCCEEDS(error);
        append_nine(data);
      },
      word, 0));
  SUCCEEDS(cudaStreamSynchronize(stream));
  CHECK(*word == 1929);
}

void memory_operations() {
  const GpuArray<int> words(2);
  cudaStream_t waiter = new_stream();
  cudaStream_t writer = new_stream();
  const CUdeviceptr flag = address_of(words.get() + 1);
  SUCCEEDS(cuStreamWaitValue32(waiter, flag, 5, CU_STREAM_WAIT_VALUE_GEQ));
  append<<<1, 1, 0, waiter>>>(words.get(), 3, 0);
  SUCCEEDS(cuStreamWriteValue32(writer, flag, 4, 0));
  append<<<1, 1, 0, writer>>>(words.get(), 1, 50'000);
  SUCCEEDS(cudaStreamSynchronize(writer));
  CHECK(cudaStreamQuery(waiter) == cudaErrorNotReady);
  cudaGetLastError();
  append<<<1, 1, 0, writer>>>(words.get(), 2, 50'000);
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = flag;
  write.writeValue.value = 6;
  SUCCEEDS(cuStreamBatchMemOp(writer, 1, &write, 0));
  SUCCEEDS(cudaStreamSynchronize(waiter));
  CHECK(words.read() == (std::vector{123, 6}));
}

// Each thread has its own, so one thread's kernel does not hold up the other's.
void per_thread_streams() {
  const GpuArray<int> word(1);
  append<<<1, 1>>>(word.get(), 0, 0);  // loads it, which on a GPU would wait for the other kernel
  await_word<<<1, 1, 0, cudaStreamPerThread>>>(word.get());
  std::thread([&] {
    append<<<1, 1, 0, cudaStreamPerThread>>>(word.get(), 1, 0);
    SUCCEEDS(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
  SUCCEEDS(cudaStreamSynchronize(cudaStreamPerThread));
  CHECK(word.read()[0] == 1);
}

void captured_graph() {
  int* const result = new_pinned_word();
  const GpuArray<int> word(1);
  cudaStream_t origin = new_stream();
  cudaStream_t branch = new_stream();
  cudaGraph_t graph = capture(origin, [&] {
    append<<<1, 1, 0, origin>>>(word.get(), 1, 20'000);
    SUCCEEDS(cudaStreamWaitEvent(branch, record(origin)));
    cudaStreamCaptureStatus status{};
    SUCCEEDS(cudaStreamIsCapturing(branch, &status));
    CHECK(status == cudaStreamCaptureStatusActive);
    append<<<1, 1, 0, branch>>>(word.get(), 2, 10'000);
    SUCCEEDS(cudaStreamWaitEvent(origin, record(branch)));
    SUCCEEDS(cudaMemcpyAsync(result, word.get(), sizeof(int), cudaMemcpyDefault, origin));
    SUCCEEDS(cudaLaunchHostFunc(origin, append_nine, result));
  });
  std::size_t nodes = 0;
  SUCCEEDS(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 4 && word.read()[0] == 0);

  cudaGraphExec_t executable = instantiate(graph);
  SUCCEEDS(cudaGraphDestroy(graph));
  for (int launch = 0; launch < 3; ++launch) SUCCEEDS(cudaGraphLaunch(executable, branch));
  SUCCEEDS(cudaStreamSynchronize(branch));
  CHECK(*result == 1212129);
}

void set_dependencies(cudaStream_t stream, cudaGraphNode_t* nodes, std::size_t count) {
#if CUDART_VERSION >= 13000
  SUCCEEDS(
      cudaStreamUpdateCaptureDependencies(stream, nodes, nullptr, count, cudaStreamSetCaptureDependencies));
#else
  SUCCEEDS(cudaStreamUpdateCaptureDependencies(stream, nodes, count, cudaStreamSetCaptureDependencies));
#endif
}

// NCCL brings a stream of its own into a capture with no dependencies, and never joins its last node.
void edited_capture() {
  const GpuArray<int> word(1);
  cudaStream_t origin = new_stream();
  cudaStream_t own = new_stream();
  cudaGraph_t graph = capture(origin, [&] {
    append<<<1, 1, 0, origin>>>(word.get(), 2, 200'000);
    SUCCEEDS(cudaStreamWaitEvent(own, record(origin)));
    set_dependencies(own, nullptr, 0);
    append<<<1, 1, 0, own>>>(word.get(), 1, 0);
    SUCCEEDS(cudaStreamWaitEvent(origin, record(own)));
    cudaStreamCaptureStatus status{};
    cudaGraph_t growing = nullptr;
    cudaGraphNode_t last = nullptr;
    SUCCEEDS(cudaStreamGetCaptureInfo(own, &status, nullptr, &growing));
    SUCCEEDS(cudaGraphAddEmptyNode(&last, growing, nullptr, 0));
    set_dependencies(own, &last, 1);
  });
  std::size_t roots = 0;
  SUCCEEDS(cudaGraphGetRootNodes(graph, nullptr, &roots));
  SUCCEEDS(cudaGraphLaunch(instantiate(graph), nullptr));
  CHECK(roots == 3 && word.read()[0] == 12);
}

void built_graph() {
  const GpuArray<int> word({77});
  cudaGraph_t graph = nullptr;
  SUCCEEDS(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t fill = nullptr;
  const cudaMemsetParams ones{word.get(), 0, 1, sizeof(int), 1, 1};
  SUCCEEDS(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &ones));
  int* target = word.get();
  int digit = 2;
  unsigned pause = 0;
  std::array<void*, 3> arguments{static_cast<void*>(&target), &digit, &pause};
  const cudaKernelNodeParams call{
      reinterpret_cast<void*>(append), dim3(1), dim3(1), 0, arguments.data(), nullptr};
  cudaGraphNode_t kernel = nullptr;
  SUCCEEDS(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &call));
  digit = 3;  // the node has its own copy
  cudaGraphExec_t executable = instantiate(graph);
  SUCCEEDS(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 12);
  SUCCEEDS(cudaGraphExecKernelNodeSetParams(executable, kernel, &call));
  SUCCEEDS(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 13);
}

void updated_graph() {
  const GpuArray<int> word(1);
  cudaStream_t stream = new_stream();
  const auto appending = [&](int digit, int times) {
    return capture(stream, [&] {
      for (int time = 0; time < times; ++time) append<<<1, 1, 0, stream>>>(word.get(), digit, 0);
    });
  };
  cudaGraphExec_t executable = instantiate(appending(1, 1));
  SUCCEEDS(cudaGraphLaunch(executable, nullptr));
  cudaGraphExecUpdateResultInfo info{};
  SUCCEEDS(cudaGraphExecUpdate(executable, appending(2, 1), &info));
  SUCCEEDS(cudaGraphLaunch(executable, nullptr));
  CHECK(word.read()[0] == 12);
  CHECK(cudaGraphExecUpdate(executable, appending(3, 2), &info) == cudaErrorGraphExecUpdateFailure);
  CHECK(info.result == cudaGraphExecUpdateErrorTopologyChanged);
}

void bad_captures() {
  cudaStream_t stream = new_stream();
  cudaStream_t other = new_stream();
  const GpuArray<int> word(1);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal) ==
        cudaErrorStreamCaptureUnsupported);

  SUCCEEDS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated && graph == nullptr);

  SUCCEEDS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  SUCCEEDS(cudaStreamWaitEvent(other, record(stream)));
  append<<<1, 1, 0, other>>>(word.get(), 1, 0);
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureUnjoined);
}

// NCCL frees a graph's resources this way.
void user_objects() {
  static std::atomic<int> destroyed = 0;
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  SUCCEEDS(cudaGraphCreate(&graph, 0));
  SUCCEEDS(cudaUserObjectCreate(
      &object, nullptr, [](void*) { ++destroyed; }, 1, cudaUserObjectNoDestructorSync));
  SUCCEEDS(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  cudaGraphExec_t executable = instantiate(graph);
  SUCCEEDS(cudaGraphDestroy(graph));
  SUCCEEDS(cudaDeviceSynchronize());
  CHECK(destroyed == 0);
  SUCCEEDS(cudaGraphExecDestroy(executable));
  while (destroyed == 0) std::this_thread::yield();
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"host_functions", host_functions},
                   {"memory_operations", memory_operations},
                   {"per_thread_streams", per_thread_streams},
                   {"captured_graph", captured_graph},
                   {"edited_capture", edited_capture},
                   {"built_graph", built_graph},
                   {"updated_graph", updated_graph},
                   {"bad_captures", bad_captures},
                   {"user_objects", user_objects}});
}
