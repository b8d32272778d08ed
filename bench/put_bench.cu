// Puts by gdaki or by GPUNetIO, through the same QP with the same rings in GPU memory. bench/compare-puts
// runs it.
//
//   put_bench gdaki|gpunetio exclusive|shared THREADS PUTS
#include <numeric>
#include <string>

#include "core/gdaki.hpp"
#include "device/gdaki.hpp"
#include "tests/programs/cuda/gpu_array.cuh"
#include "tests/programs/gdaki/gpunetio_qp.cuh"

namespace {

// Each thread puts words of its own, and then waits for them.
struct Work {
  gdaki::LocalAddress from;
  gdaki::RemoteAddress to;
  std::uint32_t puts;
};

template <gdaki::Sharing Users>
__device__ void with_gdaki(gdaki::QueuePair* qp, const Work& work) {
  GDAKI_ROLLED
  for (std::uint32_t index = threadIdx.x; index < work.puts; index += blockDim.x)
    gdaki::put<gdaki::Scope::kThread, Users>(*qp, work.to + 8 * index, work.from + 8 * index, 8);
  gdaki::flush<gdaki::Scope::kThread, Users>(*qp);
}

#ifdef VERBATIM_HAS_GPUNETIO
// With its fastest settings: it is told at compile time that the GPU rings the doorbell.
template <doca_gpu_dev_verbs_resource_sharing_mode Users>
__device__ void with_gpunetio(doca_gpu_dev_verbs_qp* qp, const Work& work) {
  constexpr auto kHandler = DOCA_GPUNETIO_VERBS_NIC_HANDLER_GPU_SM_DB;
  GDAKI_ROLLED
  for (std::uint32_t index = threadIdx.x; index < work.puts; index += blockDim.x) {
    doca_gpu_dev_verbs_put<Users, kHandler>(
        qp, doca_gpu_dev_verbs_addr{work.to.address + 8 * index, work.to.key.bits},
        doca_gpu_dev_verbs_addr{work.from.address + 8 * index, work.from.key.bits}, 8);
  }
  doca_gpu_dev_verbs_wait<Users, kHandler>(qp);
}
#endif

}  // namespace

// Under plain names, by which the script finds their registers.
extern "C" {
__global__ void gdaki_exclusive(gdaki::QueuePair* qp, Work work) {
  with_gdaki<gdaki::Sharing::kExclusive>(qp, work);
}
__global__ void gdaki_shared(gdaki::QueuePair* qp, Work work) { with_gdaki<gdaki::Sharing::kGpu>(qp, work); }
#ifdef VERBATIM_HAS_GPUNETIO
__global__ void gpunetio_exclusive(doca_gpu_dev_verbs_qp* qp, Work work) {
  with_gpunetio<DOCA_GPUNETIO_VERBS_RESOURCE_SHARING_MODE_EXCLUSIVE>(qp, work);
}
__global__ void gpunetio_shared(doca_gpu_dev_verbs_qp* qp, Work work) {
  with_gpunetio<DOCA_GPUNETIO_VERBS_RESOURCE_SHARING_MODE_GPU>(qp, work);
}
#endif
}

int main(int argc, char** argv) {
  CHECK(argc == 5);
  const bool ours = std::string(argv[1]) == "gdaki";
  const bool shared = std::string(argv[2]) == "shared";
  const auto threads = static_cast<unsigned>(std::stoul(argv[3]));
  std::vector<std::uint64_t> words(std::stoul(argv[4]));
  std::iota(words.begin(), words.end(), 1);
  const std::size_t bytes = words.size() * sizeof words[0];

  const gdaki::Device nic;
  const gdaki::Buffer source(nic, gdaki::Location::kGpu, bytes);
  const gdaki::Buffer target(nic, gdaki::Location::kGpu, bytes);
  source.write(0, words.data(), bytes);
  gdaki::Queue queue(nic, gdaki::Location::kGpu, {.depth = 1024});
  queue.connect(queue.endpoint());

  const Work work{source.local(), target.remote(), static_cast<std::uint32_t>(words.size())};
  if (ours) {
    (shared ? gdaki_shared : gdaki_exclusive)<<<1, threads>>>(queue.handle(), work);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  } else {
#ifdef VERBATIM_HAS_GPUNETIO
    gdaki::QueuePair state{};
    CHECK(cudaMemcpy(&state, queue.handle(), sizeof state, cudaMemcpyDeviceToHost) == cudaSuccess);
    const verbatim::test::GpuArray<doca_gpu_dev_verbs_qp> theirs({verbatim::test::describe_to_gpunetio(
        {queue.endpoint().qp, state.wqes, state.mask + 1, state.record, state.doorbell, state.cq_number,
         state.cqes, state.mask + 1})});
    (shared ? gpunetio_shared : gpunetio_exclusive)<<<1, threads>>>(theirs.get(), work);
    CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
#else
    std::puts("skipped: NCCL's GPUNetIO headers are not installed");
    return 0;
#endif
  }
  std::vector<std::uint64_t> landed(words.size());
  target.read(0, landed.data(), bytes);
  CHECK(landed == words);
}
