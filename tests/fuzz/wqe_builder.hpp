// Posts the WQEs that an input chooses, to a QP of any service.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstring>
#include <vector>

#include "emu/nic/nic.hpp"
#include "tests/fuzz/input.hpp"

namespace verbatim::fuzz {

inline constexpr std::uint32_t kDataBytes = 16 << 10;
inline constexpr std::uint32_t kQkey = 0x1234;  // and the key of DC targets

// What a WQE may name at one end.
struct EndpointHandles {
  fabric::HostId host = 0;
  memory::Address data = 0;
  std::uint32_t key = 0;
  std::uint32_t window = 0;
  std::uint32_t cq = 0;
  std::uint32_t srq = 0;
  std::uint32_t qp = 0;
};

class Wqe {
 public:
  explicit Wqe(Input& input) : input_(input) {}

  template <class Segment>
  void add(const Segment& segment) {
    bytes.resize(bytes.size() + sizeof segment);
    std::memcpy(&bytes[bytes.size() - sizeof segment], &segment, sizeof segment);
  }
  void add_pointer(const EndpointHandles& own, std::uint32_t length) {
    add(mlx5_wqe_data_seg{htobe32(length), key(own), place(own)});
  }

  void add_transport(fabric::Service service, const EndpointHandles& peer) {
    if (service == fabric::Service::kXrc) add(std::array{htobe32(peer.srq), 0U, 0U, 0U});
    if (service != fabric::Service::kUd && service != fabric::Service::kDc) return;
    mlx5_wqe_av vector{};
    vector.key.dc_key = htobe64(service == fabric::Service::kDc ? kQkey : std::uint64_t{kQkey} << 32);
    vector.dqp_dct = htobe32(MLX5_EXTENDED_UD_AV | peer.qp);
    vector.rlid = htobe16(nic::lid_of(peer.host));
    vector.grh_gid_fl = htobe32(nic::kRoceV2Ipv4Gid << 20);
    std::ranges::copy(nic::gid_of(peer.host, true), vector.rgid);
    add(vector);
  }

  void add_body(nic::WqeOpcode opcode, const EndpointHandles& own, const EndpointHandles& peer) {
    using enum nic::WqeOpcode;
    if (opcode == kWait) return add(std::array{0U, 0U, htobe32(input_.read_below(4)), htobe32(own.cq)});
    if (opcode == kUmr) return add_binding(own);
    if (!is_local(opcode) && !is_send(opcode)) add(mlx5_wqe_raddr_seg{place(peer), key(peer), 0});
    if (is_atomic(opcode)) add(mlx5_wqe_atomic_seg{input_.read(), input_.read()});
    if (opcode == kMaskedCompareSwap) add(mlx5_wqe_atomic_seg{input_.read(), input_.read()});
    for (int count = input_.pick({1, 0, 2, 5}); count > 0; --count) {
      if (const auto length = input_.pick<std::uint32_t>({8, 0, 1, 256, 700, 3000}); length > 0) {
        add_pointer(own, length);
      } else {
        add(std::array{htobe32(MLX5_INLINE_SEG | 12), 1U, 2U, 3U});
      }
    }
  }

  std::vector<std::uint8_t> bytes;

 private:
  std::uint32_t key(const EndpointHandles& names) {
    return htobe32(input_.read_below(4) < 3 ? names.key : names.window);
  }
  std::uint64_t place(const EndpointHandles& names) {
    return htobe64(names.data + kDataBytes / 256 * input_.read());
  }

  void add_binding(const EndpointHandles& own) {
    mlx5_wqe_umr_ctrl_seg control{};
    control.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE ^ input_.read();
    mlx5_wqe_mkey_context_seg context{};
    context.free = input_.read();
    context.access_flags = ~input_.read();
    context.qpn_mkey = htobe32(own.qp << 8 | (own.window & 0xff));
    context.start_addr = htobe64(own.data);
    context.len = htobe64(kDataBytes);
    add(control);
    add(context);
    add(mlx5_wqe_umr_klm_seg{htobe32(kDataBytes), htobe32(own.key), htobe64(own.data)});
  }

  Input& input_;
};

// Adds to a doorbell record, and returns what it held. Here and below, memory that is not there is the NIC's
// to find out about.
inline std::uint32_t advance(memory::AddressSpace& space, memory::Address record, std::uint32_t count) {
  std::uint32_t word = 0;
  static_cast<void>(space.load(record, word) && space.store(record, htobe32(be32toh(word) + count)));
  return be32toh(word);
}

inline void post_send(Input& input, const nic::QueuePair& qp, const EndpointHandles& own,
                      const EndpointHandles& peer) {
  using enum nic::WqeOpcode;
  const nic::QpSpec& spec = qp.spec();
  if (spec.send_blocks == 0) return;
  const auto opcode =
      input.pick({kSend, kSendImmediate, kSendInvalidate, kWrite, kWriteImmediate, kRead, kCompareSwap,
                  kFetchAdd, kMaskedCompareSwap, kMaskedFetchAdd, kUmr, kWait, kDump, kNop});
  Wqe wqe(input);
  wqe.add(mlx5_wqe_ctrl_seg{});
  if (!is_local(opcode)) wqe.add_transport(spec.service, peer);
  wqe.add_body(opcode, own, peer);
  const auto units = static_cast<std::uint8_t>(wqe.bytes.size() / 16);
  const std::uint32_t blocks = (units + 3U) / 4;
  const std::uint32_t first = advance(*spec.space, spec.doorbell_record + 4, blocks);
  const auto flags = static_cast<std::uint8_t>(MLX5_WQE_CTRL_CQ_UPDATE ^ input.read());
  mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(wqe.bytes.data()), first,
                      static_cast<std::uint8_t>(opcode), is_masked(opcode) ? input.pick({9, 8}) : 0,
                      qp.number(), flags, units, 0, htobe32(opcode == kUmr ? own.window : peer.window));
  input.maybe_corrupt(wqe.bytes);
  wqe.bytes.resize(blocks * nic::kBasicBlockBytes);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    static_cast<void>(spec.space->write(
        spec.send_ring() + (first + block) % spec.send_blocks * nic::kBasicBlockBytes,
        std::as_bytes(std::span(wqe.bytes).subspan(block * nic::kBasicBlockBytes, nic::kBasicBlockBytes))));
  }
  qp.nic().doorbell_page(spec.uar, input.read_bool());
}

// To the QP's own queue, or else to the SRQ.
inline void post_receive(Input& input, const nic::QueuePair& qp, const EndpointHandles& own) {
  const nic::QpSpec& spec = qp.spec();
  nic::SrqSpec queue{spec.space,         spec.pd, spec.ring, spec.doorbell_record, spec.receive_entries,
                     spec.receive_stride};
  if (spec.receive_entries == 0) {
    if (qp.nic().find_srq(own.srq) == nullptr) return;
    queue = qp.nic().srq(own.srq).spec();
  }
  const std::uint32_t index = advance(*queue.space, queue.doorbell_record, 1);
  Wqe wqe(input);
  if (spec.receive_entries == 0) wqe.add(std::array{htobe32(index + 1), 0U, 0U, 0U});
  for (int count = input.pick({1, 0, 2, 3}); count > 0; --count)
    wqe.add_pointer(own, input.pick({4096, 8, 40, 300}));
  wqe.add(mlx5_wqe_data_seg{0, htobe32(MLX5_INVALID_LKEY), 0});
  wqe.bytes.resize(queue.stride);
  input.maybe_corrupt(wqe.bytes);
  static_cast<void>(queue.space->write(queue.ring + index % queue.entries * queue.stride,
                                       std::as_bytes(std::span(wqe.bytes))));
}

}  // namespace verbatim::fuzz
