// The verbs that create and query QPs, and that attach them to multicast groups. State transitions are in
// modify_qp.cpp.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using fabric::Service;

Service service_for_qp_type(Context& context, std::uint64_t type, std::uint32_t mlx5_flags) {
  switch (type) {
    case IB_UVERBS_QPT_RC: return Service::kRc;
    case IB_UVERBS_QPT_UC: return Service::kUc;
    case IB_UVERBS_QPT_UD: return Service::kUd;
    case IB_UVERBS_QPT_XRC_INI: return Service::kXrc;
    case IB_UVERBS_QPT_DRIVER:
      require((mlx5_flags & (MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT)) != 0, EINVAL,
              "the driver-specific QP type is unknown");
      return Service::kDc;
    default: context.fail_unsupported("a raw packet QP");
  }
}

// Creates any type of QP except an XRC target, which is shared among processes (see xrc.cpp).
Object create_private_qp(Context& context, const Ioctl& ioctl, const mlx5_ib_create_qp& mlx5,
                         std::uint32_t flags) {
  constexpr std::uint32_t kMaxLogReceiveStride = 15;
  const Service service = service_for_qp_type(context, ioctl.value(UVERBS_ATTR_CREATE_QP_TYPE), mlx5.flags);
  if ((mlx5.flags & MLX5_QP_FLAG_SIGNATURE) != 0) context.fail_unsupported("WQE signatures");
  if ((mlx5.flags & (MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE | MLX5_QP_FLAG_TUNNEL_OFFLOADS)) != 0)
    context.fail_unsupported("packet-based credits or tunnel offloads");
  require(mlx5.rq_wqe_shift <= kMaxLogReceiveStride, EINVAL, "the receive WQEs are too large");

  ObjectTable& objects = context.objects();
  std::vector<Handle> dependencies;
  // Returns the number of the object that an attribute names, or 0 if the attribute is absent.
  const auto depend_on = [&](Ioctl::AttributeId id, ObjectKind kind) -> std::uint32_t {
    if (!ioctl.has(id)) return 0;
    dependencies.push_back(ioctl.value(id));
    return objects.number_of(dependencies.back(), kind);
  };
  const bool is_dc_target = (mlx5.flags & MLX5_QP_FLAG_TYPE_DCT) != 0;
  // libmlx5 passes the number of the QP's doorbell page (UAR) in `bfreg_index`. The look-up checks that the
  // page belongs to this context.
  const nic::QpSpec spec{
      .space = &context.space(),
      .pd = depend_on(UVERBS_ATTR_CREATE_QP_PD_HANDLE, ObjectKind::kPd),
      .uar = is_dc_target ? 0 : objects.get(objects.handle_of(ObjectKind::kUar, mlx5.bfreg_index)).number,
      .send_cq = depend_on(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, ObjectKind::kCq),
      .receive_cq = depend_on(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, ObjectKind::kCq),
      .user_index = mlx5.uidx,
      .ring = mlx5.buf_addr,
      .doorbell_record = mlx5.db_addr,
      .send_blocks = mlx5.sq_wqe_count,
      .receive_entries = mlx5.rq_wqe_count,
      .receive_stride = 1U << mlx5.rq_wqe_shift,
      .srq = depend_on(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, ObjectKind::kSrq),
      .service = service,
      .events = &context.events(),
      .ignores_own_multicast = (flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK) != 0,
      .dc_key = is_dc_target ? mlx5.access_key : 0,
  };
  require(spec.pd != 0, EINVAL, "a QP needs a PD");
  return {.kind = ObjectKind::kQp, .number = context.nic().create_qp(spec), .dependencies = dependencies};
}

ib_uverbs_qp_dest to_qp_dest(const nic::Path& path) {
  ib_uverbs_qp_dest dest{};
  std::ranges::copy(path.remote_gid, dest.dgid);
  dest.flow_label = path.flow_label;
  dest.sgid_index = path.gid_index;
  dest.hop_limit = path.hop_limit;
  dest.traffic_class = path.traffic_class;
  dest.sl = path.service_level;
  dest.dlid = path.remote_lid;
  dest.is_global = path.is_global ? 1 : 0;
  dest.port_num = kPortNumber;
  return dest;
}

// Only the send queue error state has different values in verbs and in the firmware.
std::uint8_t to_verbs_state(nic::QpState state) {
  if (state == nic::QpState::kSendQueueError) return IBV_QPS_SQE;
  return static_cast<std::uint8_t>(state);
}

struct MulticastCommand {
  std::uint32_t qp;
  nic::Gid group;
};

// The commands that attach and detach have the same layout.
MulticastCommand read_multicast_command(Context& context, const Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_attach_mcast>(UVERBS_ATTR_CORE_IN);
  const std::uint32_t qp = context.objects().number_of(command.qp_handle, ObjectKind::kQp);
  require(!context.nic().is_infiniband() || command.mlid >= nic::kFirstMulticastLid, EINVAL,
          "the LID is not a multicast LID");
  return {.qp = qp, .group = std::to_array(command.gid)};
}

}  // namespace

const nic::QueuePair& get_qp(Context& context, Handle handle) {
  return *context.nic().find_qp(context.objects().number_of(handle, ObjectKind::kQp));
}

void create_qp(Context& context, Ioctl& ioctl) {
  constexpr std::uint32_t kSupportedFlags =
      IB_UVERBS_QP_CREATE_SQ_SIG_ALL | IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
  const auto mlx5 = ioctl.input_or<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN, {});
  const auto flags = ioctl.input_or<std::uint32_t>(UVERBS_ATTR_CREATE_QP_FLAGS, 0);
  if ((flags & ~kSupportedFlags) != 0 || ioctl.has(UVERBS_ATTR_CREATE_QP_SOURCE_QPN))
    context.fail_unsupported("a QP with Ethernet or IPoIB offloads");
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE);
  EventFile* const async_file = context.async_event_file(ioctl, UVERBS_ATTR_CREATE_QP_EVENT_FD);

  const bool is_xrc_target = ioctl.value(UVERBS_ATTR_CREATE_QP_TYPE) == IB_UVERBS_QPT_XRC_TGT;
  Object object = is_xrc_target ? create_xrc_target(context, ioctl.value(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE))
                                : create_private_qp(context, ioctl, mlx5, flags);
  object.sq_sig_all = (flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL) != 0;
  const Handle handle = context.objects().add(object);
  context.events().add_source({ObjectKind::kQp, object.number},
                              {.handle = handle, .user_handle = user_handle, .async_file = async_file});

  ioctl.output_handle(UVERBS_ATTR_CREATE_QP_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_CAP, ioctl.input<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP));
  // A program learns a DC target's number only from the transition to RTR.
  const bool is_dc_target = get_qp(context, handle).spec().is_dc_target();
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, is_dc_target ? 0 : object.number);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5.bfreg_index);
}

// The reply omits the capacities of the send queue, because libmlx5 fills them in.
void query_qp(Context& context, Ioctl& ioctl) {
  const Handle handle = ioctl.input<ib_uverbs_query_qp>(UVERBS_ATTR_CORE_IN).qp_handle;
  const nic::QueuePair& qp = get_qp(context, handle);
  const nic::QpAttributes& attributes = qp.attributes();
  ib_uverbs_query_qp_resp reply{};
  reply.dest = to_qp_dest(attributes.path);
  reply.port_num = kPortNumber;
  reply.sq_sig_all = context.objects().get(handle).sq_sig_all ? 1 : 0;
  reply.max_recv_wr = qp.spec().receive_entries;
  reply.max_recv_sge = qp.spec().receive_stride / kWqeSegmentBytes;
  reply.qkey = attributes.qkey;
  reply.rq_psn = attributes.receive_psn.value();
  reply.sq_psn = attributes.send_psn.value();
  reply.dest_qp_num = attributes.remote_qp;
  reply.qp_access_flags = attributes.access;
  reply.qp_state = to_verbs_state(qp.state());
  reply.cur_qp_state = reply.qp_state;
  reply.path_mtu = mtu_bytes_to_code(attributes.mtu);
  reply.max_rd_atomic = attributes.max_reads;
  reply.max_dest_rd_atomic = attributes.max_responses;
  reply.min_rnr_timer = attributes.min_rnr_timer;
  reply.timeout = attributes.timeout;
  reply.retry_cnt = attributes.retry_count;
  reply.rnr_retry = attributes.rnr_retry;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

void attach_multicast(Context& context, Ioctl& ioctl) {
  const MulticastCommand command = read_multicast_command(context, ioctl);
  context.nic().attach_to_group(command.qp, command.group);
}

void detach_multicast(Context& context, Ioctl& ioctl) {
  const MulticastCommand command = read_multicast_command(context, ioctl);
  context.nic().detach_from_group(command.qp, command.group);
}

}  // namespace verbatim::kernel::uverbs
