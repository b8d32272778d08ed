// Builds send and receive WQEs from a fuzzer's input, and posts them to a QP of any service.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstring>
#include <vector>

#include "emu/nic/nic.hpp"
#include "tests/fuzz/input.hpp"

namespace verbatim::fuzz {

inline constexpr std::uint32_t kDataBytes = 16 << 10;
inline constexpr std::uint32_t kQkey = 0x1234;  // also the access key of DC targets

// The addresses, keys and object numbers of one end of a connection, for WQEs to refer to.
struct EndpointHandles {
  fabric::HostId host = 0;
  memory::Address data = 0;  // a buffer of kDataBytes
  std::uint32_t key = 0;     // of the buffer's memory region
  std::uint32_t window = 0;  // the key of a memory window
  std::uint32_t cq = 0;
  std::uint32_t srq = 0;
  std::uint32_t qp = 0;
};

class WqeBuilder {
 public:
  explicit WqeBuilder(Input& input) : input_(input) {}

  template <class Segment>
  void add(const Segment& segment) {
    bytes.resize(bytes.size() + sizeof segment);
    std::memcpy(&bytes[bytes.size() - sizeof segment], &segment, sizeof segment);
  }
  void add_data_pointer(const EndpointHandles& local, std::uint32_t length) {
    add(mlx5_wqe_data_seg{
        .byte_count = htobe32(length), .lkey = choose_key(local), .addr = choose_address(local)});
  }

  // Adds the XRC segment, or the address vector of UD and DC.
  void add_destination(fabric::Service service, const EndpointHandles& remote) {
    constexpr unsigned kGidIndexShift = 20;
    if (service == fabric::Service::kXrc) add(std::array{htobe32(remote.srq), 0U, 0U, 0U});
    if (service != fabric::Service::kUd && service != fabric::Service::kDc) return;
    mlx5_wqe_av vector{};
    if (service == fabric::Service::kDc) {
      vector.key.dc_key = htobe64(kQkey);
    } else {
      vector.key.qkey.qkey = htobe32(kQkey);
    }
    vector.dqp_dct = htobe32(MLX5_EXTENDED_UD_AV | remote.qp);
    vector.rlid = htobe16(nic::lid_of(remote.host));
    vector.grh_gid_fl = htobe32(nic::kRoceV2Ipv4Gid << kGidIndexShift);
    std::ranges::copy(nic::gid_of(remote.host, /*ipv4=*/true), vector.rgid);
    add(vector);
  }

  // Adds the segments that depend on the opcode.
  void add_operation(nic::WqeOpcode opcode, const EndpointHandles& local, const EndpointHandles& remote) {
    using enum nic::WqeOpcode;
    if (opcode == kWait) {
      const std::uint32_t awaited_index = input_.read_below(4);
      return add(std::array{0U, 0U, htobe32(awaited_index), htobe32(local.cq)});
    }
    if (opcode == kUmr) return add_window_binding(local);
    if (!is_local(opcode) && !is_send(opcode))
      add(mlx5_wqe_raddr_seg{.raddr = choose_address(remote), .rkey = choose_key(remote), .reserved = 0});
    if (is_atomic(opcode)) add_atomic_segment();
    if (opcode == kMaskedCompareSwap) add_atomic_segment();  // the masks
    for (int count = input_.pick({1, 0, 2, 5}); count > 0; --count) add_data_segment(local);
  }

  std::vector<std::uint8_t> bytes;

 private:
  // These two return big-endian values. The key is the region's three times in four, and otherwise the
  // window's. The address is one of 256 evenly spaced places in the buffer.
  std::uint32_t choose_key(const EndpointHandles& end) {
    return htobe32(input_.read_below(4) < 3 ? end.key : end.window);
  }
  std::uint64_t choose_address(const EndpointHandles& end) {
    return htobe64(end.data + kDataBytes / 256 * input_.read());
  }

  void add_atomic_segment() { add(mlx5_wqe_atomic_seg{.swap_add = input_.read(), .compare = input_.read()}); }
  void add_data_segment(const EndpointHandles& local) {
    constexpr std::uint32_t kInline = 0;  // not a length: it selects an inline segment
    constexpr std::uint32_t kInlineBytes = 12;
    const auto length = input_.pick<std::uint32_t>({8, kInline, 1, 256, 700, 3000});
    if (length != kInline) return add_data_pointer(local, length);
    add(std::array{htobe32(MLX5_INLINE_SEG | kInlineBytes), 1U, 2U, 3U});
  }
  // Adds the segments of a UMR, the WQE that binds a memory window. With input bytes of 0, it binds the
  // window to the whole buffer with all access rights.
  void add_window_binding(const EndpointHandles& local) {
    mlx5_wqe_umr_ctrl_seg control{};
    control.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE ^ input_.read();
    mlx5_wqe_mkey_context_seg context{};
    context.free = input_.read();
    context.access_flags = ~input_.read();
    context.qpn_mkey = htobe32(local.qp << 8 | (local.window & 0xff));
    context.start_addr = htobe64(local.data);
    context.len = htobe64(kDataBytes);
    add(control);
    add(context);
    add(mlx5_wqe_umr_klm_seg{
        .byte_count = htobe32(kDataBytes), .mkey = htobe32(local.key), .address = htobe64(local.data)});
  }

  Input& input_;
};

// The functions below ignore unmapped memory, because detecting it is the job of the NIC under test.

// Adds to a counter in a doorbell record, and returns the counter's old value.
inline std::uint32_t advance_record(memory::AddressSpace& space, memory::Address counter,
                                    std::uint32_t count) {
  std::uint32_t old_value = 0;
  if (space.load(counter, old_value))
    static_cast<void>(space.store(counter, htobe32(be32toh(old_value) + count)));
  return be32toh(old_value);
}

// Builds a send WQE, perhaps corrupts it, writes it to the QP's ring, and rings the doorbell.
inline void post_send(Input& input, const nic::QueuePair& qp, const EndpointHandles& local,
                      const EndpointHandles& remote) {
  using enum nic::WqeOpcode;
  // The opcode modifiers that give the operand size of a masked atomic.
  constexpr int kEightByteAtomic = 9;
  constexpr int kFourByteAtomic = 8;
  const nic::QpSpec& spec = qp.spec();
  if (spec.send_blocks == 0) return;
  const auto opcode =
      input.pick({kSend, kSendImmediate, kSendInvalidate, kWrite, kWriteImmediate, kRead, kCompareSwap,
                  kFetchAdd, kMaskedCompareSwap, kMaskedFetchAdd, kUmr, kWait, kDump, kNop});
  WqeBuilder wqe(input);
  wqe.add(mlx5_wqe_ctrl_seg{});
  if (!is_local(opcode)) wqe.add_destination(spec.service, remote);
  wqe.add_operation(opcode, local, remote);

  const auto segments = static_cast<std::uint8_t>(wqe.bytes.size() / nic::kSegmentBytes);
  const std::uint32_t blocks =
      (segments * nic::kSegmentBytes + nic::kBasicBlockBytes - 1) / nic::kBasicBlockBytes;
  const memory::Address send_counter = spec.doorbell_record + MLX5_SND_DBR * sizeof(std::uint32_t);
  const std::uint32_t first_block = advance_record(*spec.space, send_counter, blocks);
  const auto flags = static_cast<std::uint8_t>(MLX5_WQE_CTRL_CQ_UPDATE ^ input.read());
  const int modifier = is_masked(opcode) ? input.pick({kEightByteAtomic, kFourByteAtomic}) : 0;
  // The control segment's `imm` field names the window that a UMR binds, or that a send invalidates.
  const std::uint32_t window = opcode == kUmr ? local.window : remote.window;
  mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(wqe.bytes.data()), first_block,
                      static_cast<std::uint8_t>(opcode), modifier, qp.number(), flags, segments,
                      /*signature=*/0, htobe32(window));
  input.maybe_corrupt(wqe.bytes);

  wqe.bytes.resize(blocks * nic::kBasicBlockBytes);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    const memory::Address slot =
        spec.send_ring() + (first_block + block) % spec.send_blocks * nic::kBasicBlockBytes;
    const auto block_bytes =
        std::span(wqe.bytes).subspan(block * nic::kBasicBlockBytes, nic::kBasicBlockBytes);
    static_cast<void>(spec.space->write(slot, std::as_bytes(block_bytes)));
  }
  qp.nic().doorbell_page(spec.uar, /*has_blueflame=*/input.read_bool());
}

// Posts to the QP's own receive queue if it has one, and otherwise to the SRQ.
inline void post_receive(Input& input, const nic::QueuePair& qp, const EndpointHandles& local) {
  const nic::QpSpec& spec = qp.spec();
  const bool uses_srq = spec.receive_entries == 0;
  nic::SrqSpec queue{.space = spec.space,
                     .ring = spec.ring,
                     .doorbell_record = spec.doorbell_record,
                     .entries = spec.receive_entries,
                     .stride = spec.receive_stride};
  if (uses_srq) {
    if (qp.nic().find_srq(local.srq) == nullptr) return;
    queue = qp.nic().srq(local.srq).spec();
  }
  const std::uint32_t index = advance_record(*queue.space, queue.doorbell_record, 1);
  WqeBuilder wqe(input);
  if (uses_srq) wqe.add(std::array{htobe32(index + 1), 0U, 0U, 0U});  // the link to the next entry
  for (int count = input.pick({1, 0, 2, 3}); count > 0; --count)
    wqe.add_data_pointer(local, input.pick({4096, 8, 40, 300}));
  wqe.add(
      mlx5_wqe_data_seg{.byte_count = 0, .lkey = htobe32(MLX5_INVALID_LKEY), .addr = 0});  // ends the list
  wqe.bytes.resize(queue.stride);
  input.maybe_corrupt(wqe.bytes);
  const memory::Address slot = queue.ring + index % queue.entries * queue.stride;
  static_cast<void>(queue.space->write(slot, std::as_bytes(std::span(wqe.bytes))));
}

}  // namespace verbatim::fuzz
