// The verbs for completion queues and completion channels.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {

void create_completion_channel(Context& context, Ioctl& ioctl) {
  ioctl.output_descriptor_in_buffer(UVERBS_ATTR_CORE_OUT,
                                    context.events().open_file(EventFileKind::kCompletion));
}

void create_cq(Context& context, Ioctl& ioctl) {
  const auto mlx5 = ioctl.input<mlx5_ib_create_cq>(UVERBS_ATTR_UHW_IN);
  // libmlx5 asks for one entry fewer than its ring holds.
  const auto requested_cqes = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE);
  const auto flags = ioctl.input_or<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_FLAGS, 0);
  require(ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) < kCompletionVectorCount, EINVAL,
          "the completion vector does not exist");
  if ((mlx5.flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD) != 0) context.fail_unsupported("CQE padding");
  EventFile* const async_file = context.async_event_file(ioctl, UVERBS_ATTR_CREATE_CQ_EVENT_FD);
  if (mlx5.cqe_comp_en != 0) context.fail_unsupported("CQE compression");
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
  EventFile* channel = nullptr;
  if (ioctl.has(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)) {
    channel = &context.events().get_file(EventFileKind::kCompletion, context.space().pid(),
                                         ioctl.value(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL));
  }

  const std::uint32_t cqn = context.nic().create_cq({
      .space = &context.space(),
      .ring = mlx5.buf_addr,
      .doorbell_record = mlx5.db_addr,
      .entries = requested_cqes + 1,
      .cqe_size = mlx5.cqe_size,
      .ignore_overrun = (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0,
      .notifies = channel != nullptr,
      .events = &context.events(),
  });
  const Handle handle = context.objects().add({.kind = ObjectKind::kCq, .number = cqn});
  context.events().add_source({ObjectKind::kCq, cqn}, {.handle = handle,
                                                       .user_handle = user_handle,
                                                       .async_file = async_file,
                                                       .completion_channel = channel});

  ioctl.output_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_CQ_RESP_CQE, requested_cqes);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{.cqn = cqn, .reserved = 0});
}

void resize_cq(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_resize_cq>(UVERBS_ATTR_CORE_IN);
  const std::uint32_t cqn = context.objects().number_of(command.cq_handle, ObjectKind::kCq);
  const auto mlx5 = ioctl.input<mlx5_ib_resize_cq>(UVERBS_ATTR_UHW_IN);
  context.nic().cq(cqn).resize(mlx5.buf_addr, command.cqe + 1, context.nic().now());
  ioctl.output(UVERBS_ATTR_CORE_OUT, command.cqe);
}

}  // namespace verbatim::kernel::uverbs
