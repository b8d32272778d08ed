#include "core/detail/verbs/work_request.hpp"

namespace gdaki::detail {
namespace {

constexpr std::uint32_t kInline = 1U << 31;

std::uint64_t join(BigEndian32 upper, BigEndian32 lower) {
  return std::uint64_t{native(upper)} << 32 | native(lower);
}

}  // namespace

ibv_sge read_data_segment(const WqeSegment& segment) {
  return {join(segment.third, segment.fourth), native(segment.first), native(segment.second)};
}

WorkRequest::WorkRequest(const WqeSegment* wqe, std::uint32_t ring_key)
    : opcode(static_cast<Opcode>(native(wqe[0].first) & 0xff00'00ff)) {
  const std::uint64_t remote = join(wqe[1].first, wqe[1].second);
  const auto atomic = [&](ibv_wr_opcode verb, std::uint64_t compare_add, std::uint64_t swap) {
    request.opcode = verb;
    request.wr.atomic = {remote, compare_add, swap, native(wqe[1].third)};
    data = read_data_segment(wqe[3]);
  };
  switch (opcode) {
    case kWrite:
    case kRead:
      request.opcode = opcode == kWrite ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
      request.wr.rdma = {remote, native(wqe[1].third)};
      data = read_data_segment(wqe[2]);
      if ((data.length & kInline) != 0)
        data = {reinterpret_cast<std::uintptr_t>(&wqe[2].second), data.length & ~kInline, ring_key};
      break;
    case kSend:
    case kDump:
      request.opcode = IBV_WR_SEND;
      data = read_data_segment(wqe[1]);
      break;
    case kFetchAdd: atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, join(wqe[2].first, wqe[2].second), 0); break;
    case kFetchAdd4: atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, native(wqe[2].first), 0); break;
    case kCompareSwap:
      atomic(IBV_WR_ATOMIC_CMP_AND_SWP, join(wqe[2].third, wqe[2].fourth), join(wqe[2].first, wqe[2].second));
      break;
    case kCompareSwap4: atomic(IBV_WR_ATOMIC_CMP_AND_SWP, native(wqe[2].second), native(wqe[2].first)); break;
    case kWait: awaited = native(wqe[1].third); break;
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
