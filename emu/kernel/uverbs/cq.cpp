// The verbs of completion queues.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include "emu/kernel/uverbs/context.hpp"
#include "emu/kernel/uverbs/identity.hpp"

namespace verbatim::kernel::uverbs {

using Kind = Object::Kind;

void create_cq(Context& context, Ioctl& ioctl) {
  const auto driver = ioctl.input<mlx5_ib_create_cq>(UVERBS_ATTR_UHW_IN);
  const auto last = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE);
  const auto flags = ioctl.input_or<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_FLAGS, 0);
  require(ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) < kCompletionVectors, EINVAL,
          "no such vector");
  if ((driver.flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD) != 0) context.refuse("CQE padding");
  EventFile* const async = context.async_file(ioctl, UVERBS_ATTR_CREATE_CQ_EVENT_FD);
  if (driver.cqe_comp_en != 0) context.refuse("CQE compression");
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
  EventFile* const channel =
      ioctl.has(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)
          ? &context.events().file(Events::FileKind::kCompletion, context.space().pid(),
                                   ioctl.value(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL))
          : nullptr;
  const std::uint32_t number =
      context.nic().create_cq({.space = &context.space(),
                               .ring = driver.buf_addr,
                               .doorbell_record = driver.db_addr,
                               .entries = last + 1,
                               .cqe_size = driver.cqe_size,
                               .ignore_overrun = (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0,
                               .notifies = channel != nullptr,
                               .events = &context.events()});
  const Handle handle = context.objects().add({Kind::kCq, number});
  context.events().add(Kind::kCq, number, {handle, user_handle, async, channel});
  ioctl.output_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_CQ_RESP_CQE, last);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{number, 0});
}

void resize_cq(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_resize_cq>(UVERBS_ATTR_CORE_IN);
  context.nic()
      .cq(context.objects().number(command.cq_handle, Kind::kCq))
      .resize(ioctl.input<mlx5_ib_resize_cq>(UVERBS_ATTR_UHW_IN).buf_addr, command.cqe + 1,
              context.nic().now());
  ioctl.output(UVERBS_ATTR_CORE_OUT, command.cqe);
}

}  // namespace verbatim::kernel::uverbs
