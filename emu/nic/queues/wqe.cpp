#include "emu/nic/queues/wqe.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace verbatim::nic {
namespace {

constexpr std::size_t kUnit = 16;  // `ds` counts these
using Bytes = std::span<const std::byte>;

template <class T>
T peek(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class T>
bool take(Bytes& bytes, T& segment) {
  if (bytes.size() < sizeof segment) return false;
  segment = peek<T>(bytes);
  bytes = bytes.subspan(sizeof segment);
  return true;
}

void add_pointer(const mlx5_wqe_data_seg& segment, ScatterList& list) {
  // A byte count of 0 means 2 GiB, which is why providers leave empty entries out.
  const std::uint32_t count = be32toh(segment.byte_count);
  const std::uint32_t length = count == 0 ? 1U << 31 : count;
  list.segments.push_back({be64toh(segment.addr), length, be32toh(segment.lkey), false});
  list.length += length;
}

bool decode_data(Bytes rest, bool may_be_inline, ScatterList& list) {
  while (!rest.empty()) {
    const auto segment = peek<mlx5_wqe_data_seg>(rest);
    const std::uint32_t count = be32toh(segment.byte_count);
    if ((count & MLX5_INLINE_SEG) == 0) {
      add_pointer(segment, list);
      rest = rest.subspan(kUnit);
      continue;
    }
    const std::uint32_t length = count & ~std::uint32_t{MLX5_INLINE_SEG};
    if (!may_be_inline || length > rest.size() - sizeof count) return false;
    const Bytes data = rest.subspan(sizeof count, length);
    list.segments.push_back({list.inline_data.size(), length, 0, true});
    list.inline_data.insert(list.inline_data.end(), data.begin(), data.end());
    list.length += length;
    rest = rest.subspan((sizeof count + length + kUnit - 1) / kUnit * kUnit);
  }
  return true;
}

// Two operands of the atomic's size, or four in a masked swap, padded to whole units.
bool decode_operands(Bytes& rest, SendWqe& wqe) {
  const std::size_t size = wqe.atomic_bytes;
  const bool masks = wqe.opcode == WqeOpcode::kMaskedCompareSwap;
  const std::size_t total = std::max(kUnit, (masks ? 4 : 2) * size);
  if (rest.size() < total) return false;
  const auto operand = [&](std::size_t index) -> std::uint64_t {
    const Bytes at = rest.subspan(index * size);
    return size == 4 ? be32toh(peek<std::uint32_t>(at)) : be64toh(peek<std::uint64_t>(at));
  };
  wqe.atomic = {operand(0), wqe.opcode == WqeOpcode::kFetchAdd ? 0 : operand(1),
                masks ? operand(2) : UINT64_MAX, masks ? operand(3) : UINT64_MAX};
  rest = rest.subspan(total);
  return true;
}

// Only a masked atomic has an opcode modifier, which gives its size.
bool decode_modifier(std::uint32_t modifier, SendWqe& wqe) {
  constexpr std::uint32_t kFourBytes = 8;
  constexpr std::uint32_t kEightBytes = 9;
  wqe.atomic_bytes = modifier == kFourBytes ? 4 : 8;
  return is_masked(wqe.opcode) ? modifier == kFourBytes || modifier == kEightBytes : modifier == 0;
}

bool carries(fabric::Service service, WqeOpcode opcode) {
  if (opcode == WqeOpcode::kUmr) return service != fabric::Service::kUd;
  if (service == fabric::Service::kUd)
    return is_local(opcode) || opcode == WqeOpcode::kSend || opcode == WqeOpcode::kSendImmediate;
  return service != fabric::Service::kUc ||
         (!awaits_response(opcode) && opcode != WqeOpcode::kSendInvalidate);
}

// A compact vector ends behind the LID. On RoCE that field holds the UDP source port, and the service level
// lies one bit higher.
bool decode_address(Bytes& rest, fabric::Service service, SendWqe& wqe) {
  mlx5_wqe_av vector{};
  if (rest.empty()) return false;
  const bool extended = (be32toh(peek<std::uint32_t>(rest.subspan(8))) & MLX5_EXTENDED_UD_AV) != 0;
  const std::size_t size = extended ? sizeof vector : kUnit;
  if (rest.size() < size) return false;
  std::memcpy(&vector, rest.data(), size);
  rest = rest.subspan(size);
  const std::uint32_t global = be32toh(vector.grh_gid_fl);
  const bool ethernet = std::ranges::any_of(vector.rmac, [](std::uint8_t byte) { return byte != 0; });
  wqe.path = {std::to_array(vector.rgid),
              global & 0xfffff,
              be16toh(vector.rlid),
              static_cast<std::uint8_t>(global >> 20),
              vector.tclass,
              static_cast<std::uint8_t>((vector.stat_rate_sl & 0xf) >> (ethernet ? 1 : 0)),
              vector.hop_limit,
              be16toh(vector.rlid),
              (global >> 30 & 1) != 0};
  wqe.remote_qp = be32toh(vector.dqp_dct) & 0xffffff;
  wqe.key = service == fabric::Service::kDc ? be64toh(vector.key.dc_key) : be32toh(vector.key.qkey.qkey);
  return true;
}

bool decode_transport(Bytes& rest, fabric::Service service, SendWqe& wqe) {
  if (service == fabric::Service::kUd || service == fabric::Service::kDc)
    return decode_address(rest, service, wqe);
  std::array<std::uint32_t, 4> words{};
  if (service != fabric::Service::kXrc) return true;
  if (!take(rest, words)) return false;
  wqe.xrc_srq = be32toh(words[0]) & 0xffffff;
  return true;
}

// Only what binds and invalidates a window: one inline KLM, or none.
bool decode_binding(Bytes rest, SendWqe& wqe) {
  mlx5_wqe_umr_ctrl_seg control{};
  mlx5_wqe_mkey_context_seg context{};
  mlx5_wqe_umr_klm_seg target{};
  if (!take(rest, control) || !take(rest, context) || (control.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE) == 0)
    return false;
  const bool frees = (context.free & MLX5_WQE_MKEY_CONTEXT_FREE) != 0;
  if (!frees && (!take(rest, target) || be32toh(target.byte_count) != be64toh(context.len))) return false;
  const auto right = [&](unsigned flag, Access access) {
    return (context.access_flags & flag) != 0 ? access : kLocalRead;
  };
  wqe.binding = {.window = be32toh(wqe.immediate),
                 .tag = static_cast<std::uint8_t>(be32toh(context.qpn_mkey)),
                 .access = static_cast<std::uint8_t>(
                     right(MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE, kLocalWrite) |
                     right(MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE, kRemoteWrite) |
                     right(MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ, kRemoteRead) |
                     right(MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC, kRemoteAtomic)),
                 .frees = frees,
                 .must_be_free = (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE) != 0,
                 .must_be_own = (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN) != 0,
                 .qp = be32toh(context.qpn_mkey) >> 8,
                 .region = be32toh(target.mkey),
                 .address = be64toh(target.address),
                 .iova = be64toh(context.start_addr),
                 .length = be64toh(context.len)};
  return true;
}

Syndrome decode_body(Bytes rest, SendWqe& wqe) {
  switch (wqe.opcode) {
    case WqeOpcode::kNop: return Syndrome::kNone;
    case WqeOpcode::kWait: {
      std::array<std::uint32_t, 4> words{};
      if (!take(rest, words)) return Syndrome::kLocalQpOperation;
      wqe.awaited_index = be32toh(words[2]);
      wqe.awaited_cq = be32toh(words[3]);
      return Syndrome::kNone;
    }
    case WqeOpcode::kUmr: return decode_binding(rest, wqe) ? Syndrome::kNone : Syndrome::kLocalQpOperation;
    case WqeOpcode::kDump:
    case WqeOpcode::kSendInvalidate:
    case WqeOpcode::kSend:
    case WqeOpcode::kSendImmediate: break;
    case WqeOpcode::kWrite:
    case WqeOpcode::kWriteImmediate:
    case WqeOpcode::kRead:
    case WqeOpcode::kCompareSwap:
    case WqeOpcode::kMaskedCompareSwap:
    case WqeOpcode::kMaskedFetchAdd:
    case WqeOpcode::kFetchAdd: {
      mlx5_wqe_raddr_seg remote{};
      if (!take(rest, remote)) return Syndrome::kLocalQpOperation;
      wqe.remote_address = be64toh(remote.raddr);
      wqe.rkey = be32toh(remote.rkey);
      break;
    }
    default: return Syndrome::kLocalQpOperation;
  }
  if (is_atomic(wqe.opcode) && !decode_operands(rest, wqe)) return Syndrome::kLocalQpOperation;
  if (!decode_data(rest, !awaits_response(wqe.opcode), wqe.data)) return Syndrome::kLocalQpOperation;
  if (wqe.data.length > kLargestMessage || (is_atomic(wqe.opcode) && wqe.data.length < wqe.atomic_bytes)) {
    return Syndrome::kLocalLength;
  }
  return Syndrome::kNone;
}

Syndrome decode(const QpSpec& qp, std::uint32_t qp_number, SendWqe& wqe) {
  std::array<std::byte, kLargestSendWqe> bytes;
  const auto read_block = [&](std::uint32_t block) {
    const std::uint64_t slot = (wqe.index + block).value() & (qp.send_blocks - 1);
    return qp.space->read(qp.send_ring() + slot * kBasicBlock,
                          std::span(bytes).subspan(std::size_t{block} * kBasicBlock, kBasicBlock),
                          {memory::Actor::Kind::kNic, qp_number});
  };
  if (!read_block(0)) return Syndrome::kLocalProtection;

  const auto control = peek<mlx5_wqe_ctrl_seg>(bytes);
  const std::uint32_t index_and_opcode = be32toh(control.opmod_idx_opcode);
  const std::uint32_t qp_and_size = be32toh(control.qpn_ds);
  const std::size_t size = (qp_and_size & 0x3f) * kUnit;
  wqe.opcode = static_cast<WqeOpcode>(index_and_opcode & 0xff);
  wqe.signaled = (control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) != 0;
  wqe.solicited = (control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) != 0;
  wqe.fenced = (control.fm_ce_se & MLX5_WQE_CTRL_FENCE) != 0;
  wqe.immediate = control.imm;
  wqe.own_index = WqeIndex(index_and_opcode >> 8);
  wqe.own_qp = qp_and_size >> 8;
  wqe.modifier = static_cast<std::uint8_t>(index_and_opcode >> 24);
  // A slot that was never written, or still holds the last lap's WQE, fails here.
  if (size == 0 || wqe.own_qp != qp_number || wqe.own_index != wqe.index) {
    return Syndrome::kLocalQpOperation;
  }
  wqe.blocks = static_cast<std::uint8_t>((size + kBasicBlock - 1) / kBasicBlock);
  if (!decode_modifier(wqe.modifier, wqe) || wqe.blocks > qp.send_blocks) return Syndrome::kLocalQpOperation;
  for (std::uint32_t block = 1; block < wqe.blocks; ++block) {
    if (!read_block(block)) return Syndrome::kLocalProtection;
  }
  Bytes body = Bytes(bytes).subspan(kUnit, size - kUnit);
  if (!carries(qp.service, wqe.opcode)) return Syndrome::kLocalQpOperation;
  if (!is_local(wqe.opcode) && !decode_transport(body, qp.service, wqe)) return Syndrome::kLocalQpOperation;
  return decode_body(body, wqe);
}

}  // namespace

void ScatterList::clear() {
  segments.clear();
  inline_data.clear();
  length = 0;
}

void fetch_send(const QpSpec& qp, std::uint32_t qp_number, WqeIndex index, SendWqe& wqe) {
  wqe.index = index;
  wqe.opcode = WqeOpcode::kNop;
  wqe.blocks = 1;
  wqe.data.clear();
  wqe.error = decode(qp, qp_number, wqe);
}

bool fetch_scatter_list(const memory::AddressSpace& space, Address entry, std::uint32_t size,
                        const memory::Actor& actor, ScatterList& list) {
  std::array<std::byte, kLargestReceiveWqe> bytes;
  list.clear();
  if (!space.read(entry, std::span(bytes).first(size), actor)) return false;
  Bytes rest = std::span(bytes).first(size);
  for (mlx5_wqe_data_seg segment{}; take(rest, segment) && be32toh(segment.lkey) != MLX5_INVALID_LKEY;) {
    add_pointer(segment, list);
  }
  return true;
}

std::uint32_t count_wqes(const QpSpec& qp, WqeIndex first, WqeIndex end) {
  std::uint32_t count = 0;
  for (mlx5_wqe_ctrl_seg control{}; end - first > 0 && count < qp.send_blocks; ++count) {
    if (!qp.space->load(qp.send_ring() + std::uint64_t{first.value() & (qp.send_blocks - 1)} * kBasicBlock,
                        control))
      break;
    first = first + std::max(1U, ((be32toh(control.qpn_ds) & 0x3f) + 3) / 4);
  }
  return count;
}

std::optional<WqeIndex> read_record(const QpSpec& qp, std::uint32_t qp_number, Record word) {
  std::uint32_t value = 0;
  if (!qp.space->load(qp.doorbell_record + static_cast<Address>(word), value,
                      {memory::Actor::Kind::kNic, qp_number})) {
    return std::nullopt;
  }
  return WqeIndex(be32toh(value));
}

}  // namespace verbatim::nic
