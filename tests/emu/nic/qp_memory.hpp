// The memory that a program gives to one QP: a data buffer, both work queues and their doorbell record. It
// writes WQEs as libmlx5 would, with rdma-core's own structures. Endpoint and FakeQp both use it.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "emu/nic/commands.hpp"
#include "emu/nic/queues/completion.hpp"
#include "emu/sim/ensure.hpp"

namespace verbatim::nic::test {

// mlx5dv.h lacks these two opcodes.
inline constexpr std::uint8_t kWaitOpcode = 0x0f;
inline constexpr std::uint8_t kDumpOpcode = 0x23;
// The send flags of a work request that asks for no CQE.
inline constexpr std::uint8_t kUnsignaled = 0;

// A scatter/gather entry. Offsets count from the start of a data buffer.
struct Sge {
  std::uint64_t offset = 0;
  std::uint32_t length = 0;
  std::uint32_t lkey = 0;  // 0 stands for QpMemory::lkey
};

struct DatagramDestination {
  std::uint32_t qp;
  std::uint32_t qkey;
};

// By default, this is a signaled RDMA write of no bytes. Its WQE must fit in one basic block, which is a slot
// of 64 bytes in the send queue.
struct WorkRequest {
  std::uint8_t opcode = MLX5_OPCODE_RDMA_WRITE;
  std::vector<Sge> sges{};
  std::uint64_t remote_offset = 0;
  std::uint32_t rkey = 0;                   // 0 stands for QpMemory::peer_rkey
  std::array<std::uint64_t, 2> operands{};  // the two words of the atomic segment
  std::uint8_t flags = MLX5_WQE_CTRL_CQ_UPDATE;
  std::uint8_t modifier = 0;  // the opcode modifier of the control segment
  std::uint32_t immediate = 0;
  // A WAIT holds its queue until this CQ has written this entry.
  std::uint32_t awaited_cq = 0;
  std::uint32_t awaited_index = 0;
  std::optional<DatagramDestination> destination{};  // on UD
};

// A signaled request for the first `length` bytes of the data buffer.
inline WorkRequest request_of(std::uint8_t opcode, std::uint32_t length) {
  return {.opcode = opcode, .sges = {{.length = length}}};
}

class QpMemory {
 public:
  static constexpr std::uint32_t kQueueDepth = 64;
  static constexpr std::uint64_t kDataBytes = 1 << 20;
  static constexpr Address kDataAddress = 0x10'0000;

  QpMemory() {
    map(kDataAddress, data.data(), kDataBytes);
    map(kQueuesAddress, &queues_, sizeof queues_);
  }

  void map(Address address, void* bytes, std::uint64_t size) {
    ensure(space.map({.base = address, .size = size, .bytes = static_cast<std::byte*>(bytes)}),
           "the test's regions are disjoint");
  }
  // The arguments that register the whole data buffer.
  MemorySpec data_region(std::uint32_t pd, std::uint8_t access) {
    return {.space = &space,
            .pd = pd,
            .address = kDataAddress,
            .length = kDataBytes,
            .iova = kDataAddress,
            .access = access};
  }
  QpSpec qp_spec(std::uint32_t pd, fabric::Service service) {
    return {.space = &space,
            .pd = pd,
            .ring = kQueuesAddress,
            .doorbell_record = kQueuesAddress + offsetof(Queues, doorbell_record),
            .send_blocks = kQueueDepth,
            .receive_entries = kQueueDepth,
            .receive_stride = sizeof(ReceiveEntry),
            .service = service};
  }

  std::uint8_t* send_slot(std::uint32_t index) { return queues_.send.at(index % kQueueDepth).data(); }
  WqeIndex send_producer() const { return WqeIndex(send_count_); }

  // Also updates the doorbell record, but rings no doorbell.
  void write_send_wqe(std::uint32_t qp, const WorkRequest& request) {
    std::uint8_t* const slot = send_slot(send_count_);
    std::uint8_t segment_count = 1;  // the control segment is written last
    const auto append = [&](const auto& segment) {
      ensure(segment_count < kBasicBlockBytes / kSegmentBytes, "the WQE fits in one basic block");
      std::memcpy(slot + std::size_t{segment_count++} * kSegmentBytes, &segment, kSegmentBytes);
    };
    const auto opcode = static_cast<WqeOpcode>(request.opcode);
    if (request.destination) append(compact_address_vector(*request.destination));
    if (opcode == WqeOpcode::kWait)
      append(std::array{0U, 0U, htobe32(request.awaited_index), htobe32(request.awaited_cq)});
    if (!is_local(opcode) && !is_send(opcode)) {
      append(mlx5_wqe_raddr_seg{.raddr = htobe64(kDataAddress + request.remote_offset),
                                .rkey = htobe32(request.rkey != 0 ? request.rkey : peer_rkey),
                                .reserved = 0});
    }
    if (is_atomic(opcode)) append(std::array{htobe64(request.operands[0]), htobe64(request.operands[1])});
    for (const Sge& sge : request.sges) append(data_segment(sge));
    mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(slot), send_producer().value(), request.opcode,
                        request.modifier, qp, request.flags, segment_count, /*signature=*/0,
                        htobe32(request.immediate));
    ++send_count_;
    queues_.doorbell_record[MLX5_SND_DBR] = htobe32(send_producer().value());
  }

  void post_receive(const Sge& sge) {
    const mlx5_wqe_data_seg end_of_list{.byte_count = 0, .lkey = htobe32(MLX5_INVALID_LKEY), .addr = 0};
    queues_.receive.at(receive_count_++ % kQueueDepth) = {data_segment(sge), end_of_list};
    queues_.doorbell_record[MLX5_RCV_DBR] = htobe32(WqeIndex(receive_count_).value());
    space.sync_with_process();
  }

  memory::AddressSpace space;
  std::vector<std::uint8_t> data = std::vector<std::uint8_t>(kDataBytes);
  std::uint32_t lkey = 0;
  std::uint32_t peer_rkey = 0;

 private:
  static constexpr Address kQueuesAddress = 0x1000;
  using ReceiveEntry = std::array<mlx5_wqe_data_seg, 2>;
  struct Queues {
    std::array<ReceiveEntry, kQueueDepth> receive;
    std::array<std::array<std::uint8_t, kBasicBlockBytes>, kQueueDepth> send;
    std::array<std::uint32_t, 2> doorbell_record;
  };

  // A compact address vector is just the first segment, of 16 bytes, so the caller uses only that much of the
  // result.
  static mlx5_wqe_av compact_address_vector(const DatagramDestination& destination) {
    mlx5_wqe_av vector{};
    vector.key.qkey.qkey = htobe32(destination.qkey);
    vector.dqp_dct = htobe32(destination.qp);
    return vector;
  }
  mlx5_wqe_data_seg data_segment(const Sge& sge) const {
    mlx5_wqe_data_seg segment{};
    mlx5dv_set_data_seg(&segment, sge.length, sge.lkey != 0 ? sge.lkey : lkey, kDataAddress + sge.offset);
    return segment;
  }

  Queues queues_{};
  std::uint32_t send_count_ = 0;
  std::uint32_t receive_count_ = 0;
};

}  // namespace verbatim::nic::test
