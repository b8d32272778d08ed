// Makes 8-byte puts (RDMA writes) with gdaki or with NVIDIA's GPUNetIO, for bench/compare-puts. Both
// libraries drive the same loopback QP, whose rings are in GPU memory. `exclusive` promises the library that
// only one thread uses the QP, and `shared` lets any thread of the GPU use it.
//
//   put_bench gdaki|gpunetio exclusive|shared THREADS PUTS
#include <numeric>
#include <string>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cuda/gpu_array.cuh"
#include "tests/programs/gdaki/gpunetio_qp.cuh"

namespace {

constexpr std::uint32_t kDepth = 1024;
constexpr std::uint32_t kWordBytes = sizeof(std::uint64_t);

// The words to put. Each thread puts its share of the words, and then waits for those puts to complete.
struct Work {
  gdaki::LocalAddress from;
  gdaki::RemoteAddress to;
  std::uint32_t puts;
};

template <gdaki::Sharing Mode>
__device__ void put_with_gdaki(gdaki::QueuePair* qp, const Work& work) {
  GDAKI_NO_UNROLL
  for (std::uint32_t index = threadIdx.x; index < work.puts; index += blockDim.x)
    gdaki::put<gdaki::Scope::kThread, Mode>(*qp, work.to + kWordBytes * index, work.from + kWordBytes * index,
                                            kWordBytes);
  gdaki::flush<gdaki::Scope::kThread, Mode>(*qp);
}

#ifdef VERBATIM_HAS_GPUNETIO
// GPUNetIO runs with its fastest settings: it knows at compile time that the GPU rings the doorbell.
template <doca_gpu_dev_verbs_resource_sharing_mode Mode>
__device__ void put_with_gpunetio(doca_gpu_dev_verbs_qp* qp, const Work& work) {
  constexpr auto kHandler = DOCA_GPUNETIO_VERBS_NIC_HANDLER_GPU_SM_DB;
  GDAKI_NO_UNROLL
  for (std::uint32_t index = threadIdx.x; index < work.puts; index += blockDim.x) {
    doca_gpu_dev_verbs_put<Mode, kHandler>(
        qp, doca_gpu_dev_verbs_addr{work.to.address + kWordBytes * index, work.to.key.bits},
        doca_gpu_dev_verbs_addr{work.from.address + kWordBytes * index, work.from.key.bits}, kWordBytes);
  }
  doca_gpu_dev_verbs_wait<Mode, kHandler>(qp);
}
#endif

}  // namespace

// The kernels have C linkage, so that bench/compare-puts can find their register counts by name.
extern "C" {
__global__ void gdaki_exclusive(gdaki::QueuePair* qp, Work work) {
  put_with_gdaki<gdaki::Sharing::kExclusive>(qp, work);
}
__global__ void gdaki_shared(gdaki::QueuePair* qp, Work work) {
  put_with_gdaki<gdaki::Sharing::kGpu>(qp, work);
}
#ifdef VERBATIM_HAS_GPUNETIO
__global__ void gpunetio_exclusive(doca_gpu_dev_verbs_qp* qp, Work work) {
  put_with_gpunetio<DOCA_GPUNETIO_VERBS_RESOURCE_SHARING_MODE_EXCLUSIVE>(qp, work);
}
__global__ void gpunetio_shared(doca_gpu_dev_verbs_qp* qp, Work work) {
  put_with_gpunetio<DOCA_GPUNETIO_VERBS_RESOURCE_SHARING_MODE_GPU>(qp, work);
}
#endif
}

int main(int argc, char** argv) {
  CHECK(argc == 5);
  const bool uses_gdaki = std::string(argv[1]) == "gdaki";
  const bool is_shared = std::string(argv[2]) == "shared";
  const auto threads = static_cast<unsigned>(std::stoul(argv[3]));
  std::vector<std::uint64_t> words(std::stoul(argv[4]));
  std::iota(words.begin(), words.end(), 1);
  const std::size_t bytes = words.size() * sizeof words[0];

  const gdaki::Device nic;
  const gdaki::Buffer source(nic, gdaki::Location::kGpu, bytes);
  const gdaki::Buffer target(nic, gdaki::Location::kGpu, bytes);
  source.write(0, words.data(), bytes);
  gdaki::Queue queue(nic, gdaki::Location::kGpu, {.depth = kDepth});
  queue.connect(queue.endpoint());

  const Work work{source.local(), target.remote(), static_cast<std::uint32_t>(words.size())};
  if (uses_gdaki) {
    const auto kernel = is_shared ? gdaki_shared : gdaki_exclusive;
    kernel<<<1, threads>>>(queue.handle(), work);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  } else {
#ifdef VERBATIM_HAS_GPUNETIO
    gdaki::QueuePair state{};
    CHECK(cudaMemcpy(&state, queue.handle(), sizeof state, cudaMemcpyDeviceToHost) == cudaSuccess);
    const verbatim::test::GpuArray<doca_gpu_dev_verbs_qp> gpunetio_qp(
        {verbatim::test::describe_to_gpunetio({.number = queue.endpoint().qp,
                                               .ring = state.wqes,
                                               .depth = kDepth,
                                               .send_record = state.doorbell_record,
                                               .doorbell = state.doorbell,
                                               .cq_number = state.cq_number,
                                               .cqes = state.cqes,
                                               .cq_depth = kDepth})});
    const auto kernel = is_shared ? gpunetio_shared : gpunetio_exclusive;
    kernel<<<1, threads>>>(gpunetio_qp.get(), work);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
#else
    std::puts("skipped: NCCL's GPUNetIO headers are not installed");
    return 0;
#endif
  }
  std::vector<std::uint64_t> received(words.size());
  target.read(0, received.data(), bytes);
  CHECK(received == words);
}
