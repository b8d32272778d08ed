// Kernels on the GPUNetIO device headers that come with NCCL. NVIDIA's code builds the WQEs, rings the
// doorbells and polls the CQs, here of QPs that stock verbs made.
#include "tests/programs/cuda/gpu_array.cuh"
#include "tests/programs/gdaki/gpunetio_qp.cuh"
#include "tests/programs/verbs/verbs_loop.hpp"

#ifdef VERBATIM_HAS_GPUNETIO

namespace verbatim::test {

using Qp = doca_gpu_dev_verbs_qp;
constexpr unsigned kThreads = 64;
constexpr unsigned kRounds = 6;
constexpr std::size_t kPiece = 64;
// The lower half of the memory is the source and the upper half the target, which ends in these words.
constexpr std::size_t kTarget = kSize / 2;
constexpr std::size_t kSignal = kSize - 8;
constexpr std::size_t kCounter = kSize - 16;
constexpr std::size_t kScratch = kSize - 24;

__global__ void transfer(Qp* qps, doca_gpu_dev_verbs_addr base) {
  const auto at = [&](std::size_t offset) { return doca_gpu_dev_verbs_addr{base.addr + offset, base.key}; };
  const auto word = [&](std::size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<volatile std::uint64_t*>(base.addr + offset);
  };
  for (unsigned round = 0; round < kRounds; ++round) {
    const std::size_t offset = (round * kThreads + threadIdx.x) * kPiece;
    if (round % 3 == 0) {
      doca_gpu_dev_verbs_put(qps, at(kTarget + offset), at(offset), kPiece);
      doca_gpu_dev_verbs_wait(qps);
    } else if (round % 3 == 1) {
      doca_gpu_dev_verbs_put_signal<DOCA_GPUNETIO_VERBS_SIGNAL_OP_ADD>(qps, at(kTarget + offset), at(offset),
                                                                       kPiece, at(kSignal), at(kScratch), 1);
      while (word(kSignal) < (round / 3 + 1) * kThreads) {
      }
    } else {
      doca_gpu_dev_verbs_put_counter(qps, at(kTarget + offset), at(offset), kPiece, qps + 1, at(kCounter),
                                     at(kScratch), 1);
      while (word(kCounter) < (round / 3 + 1) * kThreads) {
      }
    }
    // Each way of waiting must cover the data.
    if (word(kTarget + offset + kPiece - 8) != word(offset + kPiece - 8)) __trap();
  }
}

namespace {

void share_with_gpu(void* memory, std::size_t size, unsigned flags = 0) {
  CHECK(cudaHostRegister(memory, size, cudaHostRegisterMapped | flags) == cudaSuccess);
}

Qp export_qp(ibv_qp* verbs) {
  mlx5dv_qp qp{};
  mlx5dv_cq cq{};
  mlx5dv_obj objects{};
  objects.qp = {verbs, &qp};
  objects.cq = {verbs->send_cq, &cq};
  CHECK(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0);
  share_with_gpu(qp.sq.buf, std::size_t{qp.sq.wqe_cnt} * qp.sq.stride);
  share_with_gpu(qp.dbrec, 8);
  share_with_gpu(qp.bf.reg, 8, cudaHostRegisterIoMemory);
  share_with_gpu(cq.buf, std::size_t{cq.cqe_cnt} * cq.cqe_size);
  for (std::uint32_t slot = 0; slot < cq.cqe_cnt; ++slot)
    static_cast<mlx5_cqe64*>(cq.buf)[slot].op_own |= MLX5_CQE_OWNER_MASK;
  return describe_to_gpunetio({verbs->qp_num, qp.sq.buf, qp.sq.wqe_cnt, qp.dbrec + MLX5_SND_DBR, qp.bf.reg,
                               cq.cqn, cq.buf, cq.cqe_cnt});
}

void operations() {
  // The CQs hold every completion, since GPUNetIO never reports its consumer index.
  const Loop loop({.cq_entries = 1023});
  share_with_gpu(loop.memory, kSize);
  // The two QPs are each other's peers, so the second serves as the companion that counts.
  const GpuArray<Qp> qps({export_qp(loop.qps[0]), export_qp(loop.qps[1])});
  transfer<<<1, kThreads>>>(qps.get(), {loop.address(0), htobe32(loop.region->lkey)});
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  CHECK(std::memcmp(loop.memory + kTarget, loop.memory, kPiece * kThreads * kRounds) == 0);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  return verbatim::test::run_case(argc, argv, {{"operations", verbatim::test::operations}});
}

#else

int main() { std::puts("skipped: NCCL's GPUNetIO headers are not installed"); }

#endif
