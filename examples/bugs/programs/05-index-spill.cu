// The kernel does not mask its WQE counter to 16 bits, so a value above 65,535 spills into the opcode
// modifier. To keep the example short, the counter starts at 65,536.
//
// `is_fixed` selects the corrected version. The comment "found here" marks the line that Verbatim reports in
// the faulty version. harness.cuh defines Link, Rank and the helpers.
#include <infiniband/mlx5dv.h>

#include "harness.cuh"

__global__ void send(Link link) {
  constexpr u32 kCounter = 65536;
  const u32 index = link.is_fixed ? kCounter & kIndexMask : kCounter;
  // The WQE is a NOP, which consists of a control segment alone. That segment's first word holds the opcode
  // modifier (8 bits), the index (16 bits) and the opcode (8 bits). Its size is 1, in units of 16 bytes.
  const gdaki::BigEndian32 modifier_index_opcode = gdaki::big_endian(index << 8 | MLX5_OPCODE_NOP);
  const gdaki::BigEndian32 qp_number_and_size{link.qp->shifted_qp_number.bits | gdaki::big_endian(1).bits};
  const gdaki::BigEndian32 flags = gdaki::big_endian(MLX5_WQE_CTRL_CQ_UPDATE);
  link.qp->wqes[0] = {modifier_index_opcode, qp_number_and_size, flags, {}};  // found here
  submit(*link.qp, kCounter + 1);
  wait_for_cqe(*link.qp, /*index=*/0);
}

void run(Rank& self) {
  self.connect();
  if (self.rank == 0) send<<<1, 1>>>(self.link_to(1));
}
