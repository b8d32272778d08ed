// The verbs of shared receive queues.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using Kind = Object::Kind;

constexpr std::uint32_t kSegment = 16;

nic::SharedReceiveQueue& srq_of(Context& context, Handle handle) {
  return context.nic().srq(context.objects().get(handle, Kind::kSrq).number);
}

// One entry always stays in the list, and each begins with its link.
ib_uverbs_query_srq_resp describe(const nic::SharedReceiveQueue& srq) {
  return {srq.spec().entries - 1, srq.spec().stride / kSegment - 1, srq.limit, 0};
}

}  // namespace

void create_srq(Context& context, Ioctl& ioctl) {
  const bool xrc = ioctl.value(UVERBS_ATTR_CREATE_SRQ_TYPE) == IB_UVERBS_SRQT_XRC;
  if (!xrc && ioctl.value(UVERBS_ATTR_CREATE_SRQ_TYPE) != IB_UVERBS_SRQT_BASIC)
    context.refuse("tag matching");
  const auto driver = ioctl.input<mlx5_ib_create_srq>(UVERBS_ATTR_UHW_IN);
  if (driver.flags != 0) context.refuse("WQE signatures");
  const auto receives = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_WR);
  const auto segments = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
  require(receives < nic::kMostQueueEntries && segments < nic::kLargestReceiveWqe / kSegment, EINVAL,
          "the SRQ is too large");
  std::vector<Handle> uses;
  const auto use = [&](Ioctl::Id id, Kind kind) {
    return context.objects().number(uses.emplace_back(ioctl.value(id)), kind);
  };
  EventFile* const async = context.async_file(ioctl, UVERBS_ATTR_CREATE_SRQ_EVENT_FD);
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE);
  const std::uint32_t number =
      context.nic().create_srq({.space = &context.space(),
                                .pd = use(UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, Kind::kPd),
                                .ring = driver.buf_addr,
                                .doorbell_record = driver.db_addr,
                                .entries = std::bit_ceil(receives + 1),
                                .stride = kSegment * std::bit_ceil(std::max(segments, 1U) + 1),
                                .events = &context.events(),
                                .xrcd = xrc ? use(UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, Kind::kXrcd) : 0,
                                .cq = xrc ? use(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, Kind::kCq) : 0,
                                .user_index = driver.uidx});
  const Handle handle = context.objects().add({Kind::kSrq, number, uses});
  context.events().add(Kind::kSrq, number, {handle, user_handle, async});
  ioctl.output_handle(UVERBS_ATTR_CREATE_SRQ_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, number);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, describe(context.nic().srq(number)).max_wr);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, describe(context.nic().srq(number)).max_sge);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_srq_resp{number, 0});
}

void modify_srq(Context& context, Ioctl& ioctl) {
  const auto [handle, mask, receives, limit] = ioctl.input<std::array<std::uint32_t, 4>>(UVERBS_ATTR_CORE_IN);
  nic::SharedReceiveQueue& srq = srq_of(context, handle);
  require((mask & IBV_SRQ_MAX_WR) == 0, EINVAL, "mlx5 resizes no SRQ");
  if ((mask & IBV_SRQ_LIMIT) == 0) return;
  require(limit < srq.spec().entries, EINVAL, "the limit is above the SRQ's size");
  srq.limit = limit;
}

void query_srq(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<std::array<std::uint32_t, 4>>(UVERBS_ATTR_CORE_IN);
  ioctl.output(UVERBS_ATTR_CORE_OUT,
               describe(srq_of(context, command[offsetof(ib_uverbs_query_srq, srq_handle) / 4])));
}

}  // namespace verbatim::kernel::uverbs
