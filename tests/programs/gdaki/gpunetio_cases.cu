// Runs kernels that use the GPUNetIO device headers from NCCL. Ordinary verbs create the QPs, and NVIDIA's
// code builds the WQEs, rings the doorbells and polls the CQs.
#include "tests/programs/cuda/gpu_array.cuh"
#include "tests/programs/gdaki/gpunetio_qp.cuh"
#include "tests/programs/verbs/loopback.hpp"

#ifdef VERBATIM_HAS_GPUNETIO

namespace verbatim::test {

using Qp = doca_gpu_dev_verbs_qp;
constexpr unsigned kThreads = 64;
constexpr unsigned kRounds = 6;
constexpr std::size_t kPutBytes = 64;
// The lower half of the memory is the source, and the upper half is the target. The last three words of the
// memory are the signal, the counter, and a place for unused results.
constexpr std::size_t kTarget = kLoopbackBufferBytes / 2;
constexpr std::size_t kSignal = kLoopbackBufferBytes - 8;
constexpr std::size_t kCounter = kLoopbackBufferBytes - 16;
constexpr std::size_t kScratch = kLoopbackBufferBytes - 24;

// The rounds cycle through three ways to put and wait: polling the CQ, a signal, and a counter.
__global__ void transfer(Qp* qps, doca_gpu_dev_verbs_addr base) {
  const auto address = [&](std::size_t offset) {
    return doca_gpu_dev_verbs_addr{base.addr + offset, base.key};
  };
  const auto load_word = [&](std::size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<volatile std::uint64_t*>(base.addr + offset);
  };
  for (unsigned round = 0; round < kRounds; ++round) {
    const std::size_t offset = (round * kThreads + threadIdx.x) * kPutBytes;
    if (round % 3 == 0) {
      doca_gpu_dev_verbs_put(qps, address(kTarget + offset), address(offset), kPutBytes);
      doca_gpu_dev_verbs_wait(qps);
    } else if (round % 3 == 1) {
      doca_gpu_dev_verbs_put_signal<DOCA_GPUNETIO_VERBS_SIGNAL_OP_ADD>(
          qps, address(kTarget + offset), address(offset), kPutBytes, address(kSignal), address(kScratch), 1);
      while (load_word(kSignal) < (round / 3 + 1) * kThreads) {
      }
    } else {
      doca_gpu_dev_verbs_put_counter(qps, address(kTarget + offset), address(offset), kPutBytes, qps + 1,
                                     address(kCounter), address(kScratch), 1);
      while (load_word(kCounter) < (round / 3 + 1) * kThreads) {
      }
    }
    // After each kind of wait, the last word of the data must have landed.
    if (load_word(kTarget + offset + kPutBytes - 8) != load_word(offset + kPutBytes - 8)) __trap();
  }
}

namespace {

void map_into_gpu(void* memory, std::size_t size, unsigned flags = 0) {
  CHECK(cudaHostRegister(memory, size, cudaHostRegisterMapped | flags) == cudaSuccess);
}

// Maps a QP's rings and doorbell into the GPU, and returns GPUNetIO's description of the QP.
Qp export_qp(ibv_qp* verbs) {
  mlx5dv_qp qp{};
  mlx5dv_cq cq{};
  mlx5dv_obj objects{};
  objects.qp = {verbs, &qp};
  objects.cq = {verbs->send_cq, &cq};
  CHECK(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0);
  map_into_gpu(qp.sq.buf, std::size_t{qp.sq.wqe_cnt} * qp.sq.stride);
  map_into_gpu(qp.dbrec, 8);
  map_into_gpu(qp.bf.reg, 8, cudaHostRegisterIoMemory);
  map_into_gpu(cq.buf, std::size_t{cq.cqe_cnt} * cq.cqe_size);
  // GPUNetIO needs every CQE to start with its owner bit set.
  for (std::uint32_t slot = 0; slot < cq.cqe_cnt; ++slot)
    static_cast<mlx5_cqe64*>(cq.buf)[slot].op_own |= MLX5_CQE_OWNER_MASK;
  return describe_to_gpunetio({.number = verbs->qp_num,
                               .ring = qp.sq.buf,
                               .depth = qp.sq.wqe_cnt,
                               .send_record = qp.dbrec + MLX5_SND_DBR,
                               .doorbell = qp.bf.reg,
                               .cq_number = cq.cqn,
                               .cqes = cq.buf,
                               .cq_depth = cq.cqe_cnt});
}

void operations() {
  // The CQs must be large enough for every completion, because GPUNetIO never updates their consumer index.
  const Loopback loop({.cq_entries = 1023});
  map_into_gpu(loop.memory, kLoopbackBufferBytes);
  // GPUNetIO updates a counter through a second, "companion" QP that must reach this process's own memory.
  // The two QPs are connected to each other, so the second can serve.
  const GpuArray<Qp> qps({export_qp(loop.qps[0]), export_qp(loop.qps[1])});
  transfer<<<1, kThreads>>>(qps.get(), {loop.address(0), htobe32(loop.region->lkey)});
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  CHECK(std::memcmp(loop.memory + kTarget, loop.memory, kPutBytes * kThreads * kRounds) == 0);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  return verbatim::test::run_case(argc, argv, {{"operations", verbatim::test::operations}});
}

#else

int main() { std::puts("skipped: NCCL's GPUNetIO headers are not installed"); }

#endif
