#include "emu/nic/queues/wqe.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace verbatim::nic {
namespace {

using fabric::Service;
// The part of a WQE that has not been decoded yet. Each decode_ function returns false if the WQE is
// malformed.
using WqeBytes = std::span<const std::byte>;

// mlx5dv.h does not have these two segments. GPUNetIO has the first, and rdma-core's wqe.h the second.
struct WaitSegment {
  std::array<std::uint32_t, 2> reserved;
  std::uint32_t index;
  std::uint32_t cq;
};
struct XrcSegment {
  std::uint32_t srq;
  std::array<std::uint32_t, 3> reserved;
};

template <class Value>
Value peek(WqeBytes bytes) {
  Value value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class WqeSegment>
bool take_segment(WqeBytes& bytes, WqeSegment& segment) {
  if (bytes.size() < sizeof segment) return false;
  segment = peek<WqeSegment>(bytes);
  bytes = bytes.subspan(sizeof segment);
  return true;
}

// The `ds` field counts the WQE's segments.
std::uint32_t size_of_wqe(const mlx5_wqe_ctrl_seg& control) {
  constexpr std::uint32_t kDsMask = 0x3f;
  return (be32toh(control.qpn_ds) & kDsMask) * kSegmentBytes;
}

std::uint32_t blocks_for(std::uint32_t bytes) { return (bytes + kBasicBlockBytes - 1) / kBasicBlockBytes; }

Address address_of_block(const QpSpec& qp, WqeIndex index) {
  return qp.send_ring() + std::uint64_t{index.value() & (qp.send_blocks - 1)} * kBasicBlockBytes;
}

// A byte count of 0 means 2 GiB, which is why providers leave empty entries out.
void add_data_pointer(const mlx5_wqe_data_seg& segment, ScatterList& list) {
  const std::uint32_t byte_count = be32toh(segment.byte_count);
  const std::uint32_t length = byte_count == 0 ? 1U << 31 : byte_count;
  list.segments.push_back({.address = be64toh(segment.addr), .length = length, .key = be32toh(segment.lkey)});
  list.length += length;
}

bool decode_data(WqeBytes rest, bool may_be_inline, ScatterList& list) {
  while (!rest.empty()) {
    const auto segment = peek<mlx5_wqe_data_seg>(rest);
    const std::uint32_t byte_count = be32toh(segment.byte_count);
    if ((byte_count & MLX5_INLINE_SEG) == 0) {
      add_data_pointer(segment, list);
      rest = rest.subspan(kSegmentBytes);
      continue;
    }
    // Inline data follows its byte count directly, and is padded to whole segments.
    const std::uint32_t length = byte_count & ~std::uint32_t{MLX5_INLINE_SEG};
    if (!may_be_inline || length > rest.size() - sizeof byte_count) return false;
    const WqeBytes data = rest.subspan(sizeof byte_count, length);
    list.segments.push_back(
        {.address = list.inline_data.size(), .length = length, .key = 0, .is_inline = true});
    list.inline_data.insert(list.inline_data.end(), data.begin(), data.end());
    list.length += length;
    rest = rest.subspan((sizeof byte_count + length + kSegmentBytes - 1) / kSegmentBytes * kSegmentBytes);
  }
  return true;
}

// An atomic has two operands of its own size, or four in a masked compare-and-swap. They fill at least one
// segment.
bool decode_atomic_operands(WqeBytes& rest, SendWqe& wqe) {
  const std::size_t size = wqe.atomic_bytes;
  const bool has_swap_masks = wqe.opcode == WqeOpcode::kMaskedCompareSwap;
  const std::size_t total_size = std::max<std::size_t>(kSegmentBytes, (has_swap_masks ? 4 : 2) * size);
  if (rest.size() < total_size) return false;
  const auto operand = [&](std::size_t index) -> std::uint64_t {
    const WqeBytes bytes = rest.subspan(index * size);
    return size == 4 ? be32toh(peek<std::uint32_t>(bytes)) : be64toh(peek<std::uint64_t>(bytes));
  };
  if (is_fetch_add(wqe.opcode)) {
    wqe.atomic =
        fabric::FetchAdd{.addend = operand(0), .field_boundaries = is_masked(wqe.opcode) ? operand(1) : 0};
  } else {
    wqe.atomic = fabric::CompareSwap{.swap = operand(0),
                                     .compare = operand(1),
                                     .swap_mask = has_swap_masks ? operand(2) : UINT64_MAX,
                                     .compare_mask = has_swap_masks ? operand(3) : UINT64_MAX};
  }
  rest = rest.subspan(total_size);
  return true;
}

// Only a masked atomic has an opcode modifier, which gives its size.
bool decode_modifier(SendWqe& wqe) {
  constexpr std::uint32_t kFourBytes = 8;
  constexpr std::uint32_t kEightBytes = 9;
  wqe.atomic_bytes = wqe.modifier == kFourBytes ? 4 : 8;
  return is_masked(wqe.opcode) ? wqe.modifier == kFourBytes || wqe.modifier == kEightBytes
                               : wqe.modifier == 0;
}

bool is_supported_by(Service service, WqeOpcode opcode) {
  switch (service) {
    case Service::kUd:
      return opcode == WqeOpcode::kSend || opcode == WqeOpcode::kSendImmediate ||
             (is_local(opcode) && opcode != WqeOpcode::kUmr);
    case Service::kUc: return !awaits_response(opcode) && opcode != WqeOpcode::kSendInvalidate;
    default: return true;
  }
}

// A compact address vector is one segment, and ends after the LID. On RoCE the LID's field holds the UDP
// source port, and the service level lies one bit higher.
bool decode_address_vector(WqeBytes& rest, SendWqe& wqe) {
  if (rest.empty()) return false;
  const std::uint32_t dqp_dct = be32toh(peek<std::uint32_t>(rest.subspan(offsetof(mlx5_wqe_av, dqp_dct))));
  mlx5_wqe_av vector{};
  const std::size_t size = (dqp_dct & MLX5_EXTENDED_UD_AV) != 0 ? sizeof vector : kSegmentBytes;
  if (rest.size() < size) return false;
  std::memcpy(&vector, rest.data(), size);
  rest = rest.subspan(size);

  // `grh_gid_fl` has the GRH flag in bit 30, the GID index from bit 20, and the flow label below that.
  const std::uint32_t grh_gid_fl = be32toh(vector.grh_gid_fl);
  // Only a RoCE address vector has a destination MAC address.
  const bool is_roce = std::ranges::any_of(vector.rmac, [](std::uint8_t byte) { return byte != 0; });
  wqe.path = {.remote_gid = std::to_array(vector.rgid),
              .flow_label = grh_gid_fl & 0xfffff,
              .udp_source_port = be16toh(vector.rlid),
              .gid_index = static_cast<std::uint8_t>(grh_gid_fl >> 20),
              .traffic_class = vector.tclass,
              .service_level = static_cast<std::uint8_t>((vector.stat_rate_sl & 0xf) >> (is_roce ? 1 : 0)),
              .hop_limit = vector.hop_limit,
              .remote_lid = be16toh(vector.rlid),
              .is_global = (grh_gid_fl >> 30 & 1) != 0};
  wqe.remote_qp = dqp_dct & fabric::k24Bits;
  wqe.qkey = be32toh(vector.key.qkey.qkey);
  wqe.dc_key = be64toh(vector.key.dc_key);
  return true;
}

bool decode_destination(WqeBytes& rest, Service service, SendWqe& wqe) {
  if (service == Service::kUd || service == Service::kDc) return decode_address_vector(rest, wqe);
  if (service != Service::kXrc) return true;
  XrcSegment segment{};
  if (!take_segment(rest, segment)) return false;
  wqe.xrc_srq = be32toh(segment.srq) & fabric::k24Bits;
  return true;
}

std::uint8_t access_of(const mlx5_wqe_mkey_context_seg& context) {
  std::uint8_t access = kLocalRead;
  if ((context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE) != 0) access |= kLocalWrite;
  if ((context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE) != 0) access |= kRemoteWrite;
  if ((context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ) != 0) access |= kRemoteRead;
  if ((context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC) != 0) access |= kRemoteAtomic;
  return access;
}

// UMR is user-mode memory registration. This supports only the UMRs that bind a memory window, with one
// inline KLM (a key, a length and a memory address), or that invalidate one, with none.
bool decode_umr(WqeBytes rest, std::uint32_t window_key, SendWqe& wqe) {
  mlx5_wqe_umr_ctrl_seg control{};
  mlx5_wqe_mkey_context_seg context{};
  mlx5_wqe_umr_klm_seg target{};
  if (!take_segment(rest, control) || !take_segment(rest, context)) return false;
  if ((control.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE) == 0) return false;
  const bool frees = (context.free & MLX5_WQE_MKEY_CONTEXT_FREE) != 0;
  if (!frees && (!take_segment(rest, target) || be32toh(target.byte_count) != be64toh(context.len)))
    return false;
  wqe.binding = {.window = window_key,
                 .tag = static_cast<std::uint8_t>(be32toh(context.qpn_mkey)),
                 .access = access_of(context),
                 .frees = frees,
                 .must_be_free = (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE) != 0,
                 .must_be_on_this_qp = (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN) != 0,
                 .qp = be32toh(context.qpn_mkey) >> 8,
                 .region = be32toh(target.mkey),
                 .address = be64toh(target.address),
                 .iova = be64toh(context.start_addr),
                 .length = be64toh(context.len)};
  return true;
}

bool decode_wait(WqeBytes rest, SendWqe& wqe) {
  WaitSegment segment{};
  if (!take_segment(rest, segment)) return false;
  wqe.awaited_index = be32toh(segment.index);
  wqe.awaited_cq = be32toh(segment.cq);
  return true;
}

bool decode_remote_address(WqeBytes& rest, SendWqe& wqe) {
  mlx5_wqe_raddr_seg segment{};
  if (!take_segment(rest, segment)) return false;
  wqe.remote_address = be64toh(segment.raddr);
  wqe.rkey = be32toh(segment.rkey);
  return true;
}

// The control segment's `imm` field holds the immediate data, the key to invalidate, or the key of a UMR's
// window.
bool decode_operation(WqeBytes rest, const mlx5_wqe_ctrl_seg& control, SendWqe& wqe) {
  switch (wqe.opcode) {
    case WqeOpcode::kNop: return true;
    case WqeOpcode::kWait: return decode_wait(rest, wqe);
    case WqeOpcode::kUmr: return decode_umr(rest, be32toh(control.imm), wqe);
    case WqeOpcode::kSendInvalidate: wqe.invalidate_key = be32toh(control.imm); [[fallthrough]];
    case WqeOpcode::kDump:
    case WqeOpcode::kSend:
    case WqeOpcode::kSendImmediate: return decode_data(rest, /*may_be_inline=*/true, wqe.data);
    case WqeOpcode::kWrite:
    case WqeOpcode::kWriteImmediate:
      return decode_remote_address(rest, wqe) && decode_data(rest, /*may_be_inline=*/true, wqe.data);
    case WqeOpcode::kRead:
      return decode_remote_address(rest, wqe) && decode_data(rest, /*may_be_inline=*/false, wqe.data);
    case WqeOpcode::kCompareSwap:
    case WqeOpcode::kMaskedCompareSwap:
    case WqeOpcode::kFetchAdd:
    case WqeOpcode::kMaskedFetchAdd:
      return decode_remote_address(rest, wqe) && decode_atomic_operands(rest, wqe) &&
             decode_data(rest, /*may_be_inline=*/false, wqe.data);
  }
  return false;
}

void decode_control_segment(const mlx5_wqe_ctrl_seg& control, SendWqe& wqe) {
  const std::uint32_t opmod_idx_opcode = be32toh(control.opmod_idx_opcode);
  wqe.modifier = static_cast<std::uint8_t>(opmod_idx_opcode >> 24);
  wqe.stated_index = WqeIndex(opmod_idx_opcode >> 8);
  wqe.opcode = static_cast<WqeOpcode>(opmod_idx_opcode & 0xff);
  wqe.stated_qp = be32toh(control.qpn_ds) >> 8;
  wqe.is_signaled = (control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) != 0;
  wqe.solicited = (control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) != 0;
  wqe.is_fenced = (control.fm_ce_se & MLX5_WQE_CTRL_FENCE) != 0;
  wqe.immediate = control.imm;
}

Syndrome decode_send_wqe(const QpSpec& qp, std::uint32_t qp_number, SendWqe& wqe) {
  std::array<std::byte, kMaxSendWqeBytes> bytes;
  const auto read_block = [&](std::uint32_t block) {
    const auto destination =
        std::span(bytes).subspan(std::size_t{block} * kBasicBlockBytes, kBasicBlockBytes);
    return qp.space->read(address_of_block(qp, wqe.index + block), destination, nic_actor(qp_number));
  };
  if (!read_block(0)) return Syndrome::kLocalProtection;
  const auto control = peek<mlx5_wqe_ctrl_seg>(bytes);
  decode_control_segment(control, wqe);
  const std::uint32_t size = size_of_wqe(control);
  // A slot that was never written, or that still holds the WQE of the last lap, fails here.
  if (size == 0 || wqe.stated_qp != qp_number || wqe.stated_index != wqe.index)
    return Syndrome::kLocalQpOperation;
  wqe.blocks = static_cast<std::uint8_t>(blocks_for(size));
  if (!decode_modifier(wqe) || wqe.blocks > qp.send_blocks) return Syndrome::kLocalQpOperation;
  for (std::uint32_t block = 1; block < wqe.blocks; ++block) {
    if (!read_block(block)) return Syndrome::kLocalProtection;
  }

  WqeBytes rest = WqeBytes(bytes).subspan(sizeof control, size - sizeof control);
  if (!is_supported_by(qp.service, wqe.opcode)) return Syndrome::kLocalQpOperation;
  if (!is_local(wqe.opcode) && !decode_destination(rest, qp.service, wqe)) return Syndrome::kLocalQpOperation;
  if (!decode_operation(rest, control, wqe)) return Syndrome::kLocalQpOperation;
  if (wqe.data.length > kMaxMessageBytes || (is_atomic(wqe.opcode) && wqe.data.length < wqe.atomic_bytes))
    return Syndrome::kLocalLength;
  return Syndrome::kNone;
}

}  // namespace

void ScatterList::clear() {
  segments.clear();
  inline_data.clear();
  length = 0;
}

void fetch_send_wqe(const QpSpec& qp, std::uint32_t qp_number, WqeIndex index, SendWqe& wqe) {
  wqe.index = index;
  wqe.opcode = WqeOpcode::kNop;
  wqe.blocks = 1;
  wqe.data.clear();
  wqe.error = decode_send_wqe(qp, qp_number, wqe);
}

bool fetch_scatter_list(const memory::AddressSpace& space, Address entry, std::uint32_t size,
                        const memory::Actor& actor, ScatterList& list) {
  std::array<std::byte, kMaxReceiveWqeBytes> bytes;
  list.clear();
  if (!space.read(entry, std::span(bytes).first(size), actor)) return false;
  WqeBytes rest = std::span(bytes).first(size);
  mlx5_wqe_data_seg segment{};
  while (take_segment(rest, segment) && be32toh(segment.lkey) != MLX5_INVALID_LKEY)
    add_data_pointer(segment, list);
  return true;
}

std::uint32_t count_wqes(const QpSpec& qp, WqeIndex first, WqeIndex end) {
  std::uint32_t count = 0;
  for (WqeIndex index = first; end - index > 0 && count < qp.send_blocks; ++count) {
    mlx5_wqe_ctrl_seg control{};
    if (!qp.space->load(address_of_block(qp, index), control)) break;
    index = index + std::max(1U, blocks_for(size_of_wqe(control)));
  }
  return count;
}

std::optional<WqeIndex> read_doorbell_record(const QpSpec& qp, std::uint32_t qp_number,
                                             DoorbellCounter counter) {
  std::uint32_t value = 0;
  const Address address = qp.doorbell_record + static_cast<Address>(counter);
  if (!qp.space->load(address, value, nic_actor(qp_number))) return std::nullopt;
  return WqeIndex(be32toh(value));
}

}  // namespace verbatim::nic
