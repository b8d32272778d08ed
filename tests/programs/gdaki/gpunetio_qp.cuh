// Lets NVIDIA's GPUNetIO device code drive an existing mlx5 QP. The GPUNetIO headers come with NCCL. If they
// are installed, this header defines VERBATIM_HAS_GPUNETIO.
#pragma once

#include <cuda.h>  // GPUNetIO uses the fences of sm_90 only if this header comes first.
#include <endian.h>

#include <cstdint>

#if __has_include(<nccl_device/gin/gdaki/doca_gpunetio/doca_gpunetio_device.h>)
#include <nccl_device/gin/gdaki/doca_gpunetio/doca_gpunetio_device.h>
#define VERBATIM_HAS_GPUNETIO

namespace verbatim::test {

// The send queue and the send CQ of a QP, with addresses that kernels can use. All CQEs must start with the
// owner bit set.
struct QpParts {
  std::uint32_t number;
  void* ring;
  std::uint32_t depth;
  std::uint32_t* send_record;  // The send queue's word of the doorbell record.
  void* doorbell;
  std::uint32_t cq_number;
  void* cqes;
  std::uint32_t cq_depth;
};

inline doca_gpu_dev_verbs_qp describe_to_gpunetio(const QpParts& parts) {
  doca_gpu_dev_verbs_qp qp{};
  qp.sq_num = parts.number;
  // GPUNetIO precomputes the second word of a control segment: the QP number, and then the WQE's size in
  // 16-byte segments, for sizes of 1 to 4.
  qp.sq_num_shift8 = parts.number << 8;
  qp.sq_num_shift8_be = htobe32(qp.sq_num_shift8);
  qp.sq_num_shift8_be_1ds = htobe32(qp.sq_num_shift8 | 1);
  qp.sq_num_shift8_be_2ds = htobe32(qp.sq_num_shift8 | 2);
  qp.sq_num_shift8_be_3ds = htobe32(qp.sq_num_shift8 | 3);
  qp.sq_num_shift8_be_4ds = htobe32(qp.sq_num_shift8 | 4);
  qp.sq_wqe_num = static_cast<std::uint16_t>(parts.depth);
  qp.sq_wqe_mask = qp.sq_wqe_num - 1;
  qp.sq_wqe_daddr = static_cast<std::uint8_t*>(parts.ring);
  qp.sq_dbrec = parts.send_record;
  qp.sq_db = static_cast<std::uint64_t*>(parts.doorbell);
  qp.nic_handler = DOCA_GPUNETIO_VERBS_NIC_HANDLER_GPU_SM_DB;
  qp.cq_sq.cqe_daddr = static_cast<std::uint8_t*>(parts.cqes);
  qp.cq_sq.cq_num = parts.cq_number;
  qp.cq_sq.cqe_num = parts.cq_depth;
  qp.cq_sq.cqe_mask = parts.cq_depth - 1;
  qp.cq_sq.cqe_size = 64;
  return qp;
}

}  // namespace verbatim::test

#endif
