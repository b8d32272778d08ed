#include "emu/kernel/uverbs/dispatch.hpp"

#include <fmt/core.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <array>

#include "emu/kernel/devx/methods.hpp"
#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {
namespace {

// Runs one of the older commands, which were once passed by write(2) and now travel inside an ioctl.
void invoke_write_command(Context& context, Ioctl& ioctl) {
  const std::uint64_t command = ioctl.value(UVERBS_ATTR_WRITE_CMD) & IB_USER_VERBS_CMD_COMMAND_MASK;
  switch (command) {
    case IB_USER_VERBS_CMD_QUERY_DEVICE: return query_device(context, ioctl);
    case IB_USER_VERBS_CMD_ALLOC_PD: return allocate_pd(context, ioctl);
    case IB_USER_VERBS_CMD_REG_MR: return register_mr(context, ioctl);
    case IB_USER_VERBS_CMD_REREG_MR: return reregister_mr(context, ioctl);
    case IB_USER_VERBS_CMD_ALLOC_MW: return allocate_mw(context, ioctl);
    case IB_USER_VERBS_CMD_CREATE_AH: return create_ah(context, ioctl);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return create_completion_channel(context, ioctl);
    case IB_USER_VERBS_CMD_RESIZE_CQ: return resize_cq(context, ioctl);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(context, ioctl);
    case IB_USER_VERBS_CMD_QUERY_QP: return query_qp(context, ioctl);
    case IB_USER_VERBS_CMD_ATTACH_MCAST: return attach_multicast(context, ioctl);
    case IB_USER_VERBS_CMD_DETACH_MCAST: return detach_multicast(context, ioctl);
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(context, ioctl);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(context, ioctl);
    case IB_USER_VERBS_CMD_OPEN_XRCD: return open_xrcd(context, ioctl);
    case IB_USER_VERBS_CMD_OPEN_QP: return open_qp(context, ioctl);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW: context.fail_unsupported("flow steering");
    case IB_USER_VERBS_EX_CMD_CREATE_WQ: context.fail_unsupported("a work queue for RSS");
    case IB_USER_VERBS_EX_CMD_MODIFY_CQ: context.fail_unsupported("CQ moderation");
    default: context.fail_unsupported(fmt::format("uverbs command {}", command));
  }
}

// Handles the destroy methods that all RDMA drivers share, which carry the object's handle in attribute 0.
template <ObjectKind kKind>
void destroy_core_object(Context& context, Ioctl& ioctl) {
  constexpr Ioctl::AttributeId kHandleId = 0;
  destroy_object(context, ioctl, kKind, kHandleId);
}

struct Method {
  unsigned object_id;
  unsigned method_id;
  void (*handler)(Context& context, Ioctl& ioctl);
};

constexpr auto kMethods = std::to_array<Method>({
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, invoke_write_command},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, get_context},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, query_context},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, query_port},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, query_gid_entry},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, query_gid_table},
    {UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, query_mlx5_port},
    {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, open_async_event_file},
    {UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, query_pd},
    {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, destroy_core_object<ObjectKind::kPd>},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, register_dma_buf_mr},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, query_mr},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, destroy_core_object<ObjectKind::kMemoryRegion>},
    {UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, destroy_core_object<ObjectKind::kMemoryWindow>},
    {UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, destroy_core_object<ObjectKind::kAddressHandle>},
    {UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY, destroy_core_object<ObjectKind::kXrcd>},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, create_cq},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, destroy_core_object<ObjectKind::kCq>},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, create_qp},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, destroy_core_object<ObjectKind::kQp>},
    {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, create_srq},
    {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, destroy_core_object<ObjectKind::kSrq>},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, allocate_uar},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, destroy_uar},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, devx::run_general_command},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, devx::query_eqn},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, devx::subscribe_to_events},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, devx::register_umem},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, devx::deregister_umem},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, devx::run_create_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, devx::run_object_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, devx::run_object_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, devx::destroy_devx_object},
    {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, devx::open_event_channel},
});

}  // namespace

void dispatch(Context& context, Ioctl& ioctl) {
  for (const Method& method : kMethods) {
    if (method.object_id == ioctl.object_id() && method.method_id == ioctl.method_id())
      return method.handler(context, ioctl);
  }
  // Linux returns this errno for an unknown method. libibverbs then falls back to the older command, if any.
  throw nic::CommandError(EPROTONOSUPPORT, "the method is unknown");
}

void destroy_object(Context& context, Ioctl& ioctl, ObjectKind kind, Ioctl::AttributeId handle_id) {
  const Handle handle = ioctl.value(handle_id);
  const std::uint32_t number = context.objects().number_of(handle, kind);
  require(kind != ObjectKind::kQp || !context.nic().is_in_any_group(number), EBUSY,
          "the QP is attached to a multicast group");
  context.objects().destroy(handle, kind);

  // A method that returns the object's event counts does so in the attribute that follows the handle.
  const Ioctl::AttributeId counts_id = handle_id + 1;
  const Events::Counts counts = context.events().remove_source({kind, number}, handle);
  if (kind == ObjectKind::kCq) {
    ioctl.output(counts_id, counts);
  } else {
    ioctl.output(counts_id, counts.async_events_reported);
  }
}

}  // namespace verbatim::kernel::uverbs
