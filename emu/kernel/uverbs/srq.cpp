// The verbs for shared receive queues (SRQs). An mlx5 SRQ is a linked list of WQEs. One WQE always stays in
// the list, and the first segment of each WQE holds the link. So the ring has one more WQE, and each WQE one
// more segment, than a program can use.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {
namespace {

nic::SharedReceiveQueue& get_srq(Context& context, Handle handle) {
  return context.nic().srq(context.objects().number_of(handle, ObjectKind::kSrq));
}

ib_uverbs_query_srq_resp describe_srq(const nic::SharedReceiveQueue& srq) {
  return {.max_wr = srq.spec().entries - 1,
          .max_sge = srq.spec().stride / kWqeSegmentBytes - 1,
          .srq_limit = srq.limit,
          .reserved = 0};
}

}  // namespace

void create_srq(Context& context, Ioctl& ioctl) {
  const std::uint64_t type = ioctl.value(UVERBS_ATTR_CREATE_SRQ_TYPE);
  const bool is_xrc = type == IB_UVERBS_SRQT_XRC;
  if (!is_xrc && type != IB_UVERBS_SRQT_BASIC) context.fail_unsupported("tag matching");
  const auto mlx5 = ioctl.input<mlx5_ib_create_srq>(UVERBS_ATTR_UHW_IN);
  if (mlx5.flags != 0) context.fail_unsupported("WQE signatures");
  const auto max_wr = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_WR);
  const auto max_sge = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
  require(max_wr < nic::kMostQueueEntries && max_sge < nic::kLargestReceiveWqe / kWqeSegmentBytes, EINVAL,
          "the SRQ is too large");
  EventFile* const async_file = context.async_event_file(ioctl, UVERBS_ATTR_CREATE_SRQ_EVENT_FD);
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE);

  std::vector<Handle> dependencies;
  // Returns the number of the object that an attribute names.
  const auto depend_on = [&](Ioctl::AttributeId id, ObjectKind kind) {
    dependencies.push_back(ioctl.value(id));
    return context.objects().number_of(dependencies.back(), kind);
  };
  const std::uint32_t srqn = context.nic().create_srq({
      .space = &context.space(),
      .pd = depend_on(UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, ObjectKind::kPd),
      .ring = mlx5.buf_addr,
      .doorbell_record = mlx5.db_addr,
      .entries = std::bit_ceil(max_wr + 1),
      .stride = kWqeSegmentBytes * std::bit_ceil(std::max(max_sge, 1U) + 1),
      .events = &context.events(),
      .xrcd = is_xrc ? depend_on(UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, ObjectKind::kXrcd) : 0,
      .cq = is_xrc ? depend_on(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, ObjectKind::kCq) : 0,
      .user_index = mlx5.uidx,
  });
  const Handle handle =
      context.objects().add({.kind = ObjectKind::kSrq, .number = srqn, .dependencies = dependencies});
  context.events().add_source({ObjectKind::kSrq, srqn},
                              {.handle = handle, .user_handle = user_handle, .async_file = async_file});

  const ib_uverbs_query_srq_resp actual = describe_srq(context.nic().srq(srqn));
  ioctl.output_handle(UVERBS_ATTR_CREATE_SRQ_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, srqn);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, actual.max_wr);
  ioctl.output(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, actual.max_sge);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_srq_resp{.srqn = srqn, .reserved = 0});
}

void modify_srq(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_modify_srq>(UVERBS_ATTR_CORE_IN);
  nic::SharedReceiveQueue& srq = get_srq(context, command.srq_handle);
  require((command.attr_mask & IBV_SRQ_MAX_WR) == 0, EINVAL, "mlx5 cannot resize an SRQ");
  if ((command.attr_mask & IBV_SRQ_LIMIT) == 0) return;
  require(command.srq_limit < srq.spec().entries, EINVAL, "the limit is above the SRQ's size");
  srq.limit = command.srq_limit;
}

void query_srq(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_query_srq>(UVERBS_ATTR_CORE_IN);
  ioctl.output(UVERBS_ATTR_CORE_OUT, describe_srq(get_srq(context, command.srq_handle)));
}

}  // namespace verbatim::kernel::uverbs
