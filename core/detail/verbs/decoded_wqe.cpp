#include "core/detail/verbs/decoded_wqe.hpp"

namespace gdaki::detail {
namespace {

// Selects the opcode and its modifier in a control segment's first word.
constexpr std::uint32_t kOpcodeAndModifierMask = 0xff00'00ff;

}  // namespace

ibv_sge decode_data_segment(const WqeSegment& segment) {
  return {.addr = join_words(segment.third, segment.fourth),
          .length = native(segment.first),
          .lkey = native(segment.second)};
}

DecodedWqe::DecodedWqe(const WqeSegment* wqe, std::uint32_t ring_lkey)
    : opcode(static_cast<Opcode>(native(wqe[0].first) & kOpcodeAndModifierMask)) {
  // In a read, a write or an atomic, segment 1 is the remote address. In an atomic, segment 2 has the
  // operands.
  const std::uint64_t remote_address = join_words(wqe[1].first, wqe[1].second);
  const std::uint32_t rkey = native(wqe[1].third);
  const WqeSegment& operands = wqe[2];
  const auto set_atomic = [&](ibv_wr_opcode verbs_opcode, std::uint64_t compare_add, std::uint64_t swap) {
    request.opcode = verbs_opcode;
    request.wr.atomic = {
        .remote_addr = remote_address, .compare_add = compare_add, .swap = swap, .rkey = rkey};
    data = decode_data_segment(wqe[3]);
  };
  switch (opcode) {
    case kWrite:
    case kRead:
      request.opcode = opcode == kWrite ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
      request.wr.rdma = {.remote_addr = remote_address, .rkey = rkey};
      data = decode_data_segment(wqe[2]);
      if ((data.length & kInlineSegmentFlag) != 0) {
        data = {.addr = reinterpret_cast<std::uintptr_t>(&wqe[2].second),
                .length = data.length & ~kInlineSegmentFlag,
                .lkey = ring_lkey};
      }
      break;
    case kSend:
    case kDump:
      request.opcode = IBV_WR_SEND;
      data = decode_data_segment(wqe[1]);
      break;
    case kFetchAdd:
      set_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, join_words(operands.first, operands.second), /*swap=*/0);
      break;
    case kFetchAdd4: set_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, native(operands.first), /*swap=*/0); break;
    case kCompareSwap:
      set_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, join_words(operands.third, operands.fourth),
                 join_words(operands.first, operands.second));
      break;
    case kCompareSwap4:
      set_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, native(operands.second), native(operands.first));
      break;
    case kWait: awaited_ticket = native(wqe[1].third); break;
    case kNop: break;
  }
}

Status status_of(const ibv_wc& completion) {
  switch (completion.status) {
    case IBV_WC_SUCCESS: return Status::kOk;
    case IBV_WC_LOC_LEN_ERR: return Status::kLocalLength;
    case IBV_WC_LOC_PROT_ERR: return Status::kLocalProtection;
    case IBV_WC_WR_FLUSH_ERR: return Status::kFlushed;
    case IBV_WC_BAD_RESP_ERR: return Status::kBadResponse;
    case IBV_WC_LOC_ACCESS_ERR: return Status::kLocalAccess;
    case IBV_WC_REM_INV_REQ_ERR: return Status::kRemoteInvalidRequest;
    case IBV_WC_REM_ACCESS_ERR: return Status::kRemoteAccess;
    case IBV_WC_REM_OP_ERR: return Status::kRemoteOperation;
    case IBV_WC_RETRY_EXC_ERR: return Status::kRetriesExceeded;
    case IBV_WC_RNR_RETRY_EXC_ERR: return Status::kRnrRetriesExceeded;
    default: return Status::kLocalQpOperation;
  }
}

}  // namespace gdaki::detail
