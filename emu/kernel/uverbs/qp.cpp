// The verbs that make and describe QPs.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "emu/kernel/uverbs/context.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using fabric::Service;
using Kind = Object::Kind;

Service service_of(Context& context, std::uint64_t type, std::uint32_t driver_flags) {
  switch (type) {
    case IB_UVERBS_QPT_RC: return Service::kRc;
    case IB_UVERBS_QPT_UC: return Service::kUc;
    case IB_UVERBS_QPT_UD: return Service::kUd;
    case IB_UVERBS_QPT_XRC_INI: return Service::kXrc;
    case IB_UVERBS_QPT_DRIVER:
      require((driver_flags & (MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT)) != 0, EINVAL, "no such type");
      return Service::kDc;
    default: context.refuse("a raw packet QP");
  }
}

Object create_with_queues(Context& context, const Ioctl& ioctl, const mlx5_ib_create_qp& driver,
                          std::uint32_t flags) {
  const Service service = service_of(context, ioctl.value(UVERBS_ATTR_CREATE_QP_TYPE), driver.flags);
  if ((driver.flags & MLX5_QP_FLAG_SIGNATURE) != 0) context.refuse("WQE signatures");
  if ((driver.flags & (MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE | MLX5_QP_FLAG_TUNNEL_OFFLOADS)) != 0)
    context.refuse("packet-based credits or tunnel offloads");
  require(driver.rq_wqe_shift < 16, EINVAL, "bad receive WQE size");
  Objects& objects = context.objects();
  std::vector<Handle> uses;
  const auto use = [&](Ioctl::Id id, Kind kind) {
    return ioctl.has(id) ? objects.number(uses.emplace_back(ioctl.value(id)), kind) : 0;
  };
  const bool is_target = (driver.flags & MLX5_QP_FLAG_TYPE_DCT) != 0;
  nic::QpSpec spec{.space = &context.space(),
                   .pd = use(UVERBS_ATTR_CREATE_QP_PD_HANDLE, Kind::kPd),
                   .uar = is_target ? 0 : objects.get(objects.find(Kind::kUar, driver.bfreg_index)).number,
                   .send_cq = use(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, Kind::kCq),
                   .receive_cq = use(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, Kind::kCq),
                   .user_index = driver.uidx,
                   .ring = driver.buf_addr,
                   .doorbell_record = driver.db_addr,
                   .send_blocks = driver.sq_wqe_count,
                   .receive_entries = driver.rq_wqe_count,
                   .receive_stride = 1U << driver.rq_wqe_shift,
                   .srq = use(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, Kind::kSrq),
                   .service = service,
                   .events = &context.events(),
                   .ignores_own_multicast = (flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK) != 0};
  require(spec.pd != 0, EINVAL, "a QP needs a PD");
  if (is_target) spec.dc_key = driver.access_key;
  return {Kind::kQp, context.nic().create_qp(spec), uses};
}

}  // namespace

const nic::QueuePair& qp_of(Context& context, Handle handle) {
  return *context.nic().find_qp(context.objects().get(handle, Kind::kQp).number);
}

void create_qp(Context& context, Ioctl& ioctl) {
  const auto driver = ioctl.input_or<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN, {});
  const auto flags = ioctl.input_or<std::uint32_t>(UVERBS_ATTR_CREATE_QP_FLAGS, 0);
  if ((flags & ~(IB_UVERBS_QP_CREATE_SQ_SIG_ALL | IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK)) != 0 ||
      ioctl.has(UVERBS_ATTR_CREATE_QP_SOURCE_QPN))
    context.refuse("a QP with Ethernet or IPoIB offloads");
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE);
  EventFile* const async = context.async_file(ioctl, UVERBS_ATTR_CREATE_QP_EVENT_FD);
  Object object = ioctl.value(UVERBS_ATTR_CREATE_QP_TYPE) == IB_UVERBS_QPT_XRC_TGT
                      ? create_xrc_target(context, ioctl.value(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE))
                      : create_with_queues(context, ioctl, driver, flags);
  object.signals_all = (flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL) != 0;
  const Handle handle = context.objects().add(object);
  context.events().add(Kind::kQp, object.number, {handle, user_handle, async});
  ioctl.output_handle(UVERBS_ATTR_CREATE_QP_HANDLE, handle);
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_CAP, ioctl.input<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP));
  // Software learns a DC target's number only when it becomes ready to receive.
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM,
               qp_of(context, handle).spec().is_dc_target() ? 0 : object.number);
  ioctl.output(UVERBS_ATTR_UHW_OUT, driver.bfreg_index);
}

// The provider fills in the send queue's capacities itself.
void query_qp(Context& context, Ioctl& ioctl) {
  const Handle handle = ioctl.input<ib_uverbs_query_qp>(UVERBS_ATTR_CORE_IN).qp_handle;
  const nic::QueuePair& qp = qp_of(context, handle);
  const nic::QpAttributes& attributes = qp.attributes();
  ib_uverbs_query_qp_resp reply{};
  std::ranges::copy(attributes.path.remote_gid, reply.dest.dgid);
  reply.dest.flow_label = attributes.path.flow_label;
  reply.dest.sgid_index = attributes.path.gid_index;
  reply.dest.hop_limit = attributes.path.hop_limit;
  reply.dest.traffic_class = attributes.path.traffic_class;
  reply.dest.sl = attributes.path.service_level;
  reply.dest.dlid = attributes.path.remote_lid;
  reply.dest.is_global = attributes.path.global ? 1 : 0;
  reply.dest.port_num = reply.port_num = 1;
  reply.sq_sig_all = context.objects().get(handle).signals_all ? 1 : 0;
  reply.max_recv_wr = qp.spec().receive_entries;
  reply.max_recv_sge = qp.spec().receive_stride / 16;
  reply.qkey = attributes.qkey;
  reply.rq_psn = attributes.receive_psn.value();
  reply.sq_psn = attributes.send_psn.value();
  reply.dest_qp_num = attributes.remote_qp;
  reply.qp_access_flags = attributes.access;
  reply.qp_state = reply.cur_qp_state = qp.state() == nic::QpState::kSendQueueError
                                            ? std::uint8_t{IBV_QPS_SQE}
                                            : static_cast<std::uint8_t>(qp.state());
  reply.path_mtu = static_cast<std::uint8_t>(std::bit_width(attributes.mtu / 256));
  reply.max_rd_atomic = attributes.max_reads;
  reply.max_dest_rd_atomic = attributes.max_responses;
  reply.min_rnr_timer = attributes.min_rnr_timer;
  reply.timeout = attributes.timeout;
  reply.retry_cnt = attributes.retry_count;
  reply.rnr_retry = attributes.rnr_retry;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

// The two commands have the same fields.
void change_membership(Context& context, Ioctl& ioctl, bool attach) {
  const auto command = ioctl.input<ib_uverbs_attach_mcast>(UVERBS_ATTR_CORE_IN);
  const std::uint32_t qp = context.objects().number(command.qp_handle, Kind::kQp);
  require(!context.nic().is_infiniband() || command.mlid >= nic::kFirstMulticastLid, EINVAL,
          "that is no multicast LID");
  attach ? context.nic().attach(qp, std::to_array(command.gid))
         : context.nic().detach(qp, std::to_array(command.gid));
}

}  // namespace verbatim::kernel::uverbs
