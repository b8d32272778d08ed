// The verbs that create and change objects, with the checks that the kernel makes before it calls the
// firmware.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "emu/process/uverbs/context.hpp"

namespace verbatim::process::uverbs {
namespace {

using Kind = Object::Kind;
using nic::QpState;

// In the order of nic::QpState.
constexpr std::array<ibv_qp_state, 5> kStates{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                                              IBV_QPS_ERR};

// The attributes that a transition must and may carry.
struct Masks {
  unsigned required = 0;
  unsigned optional = 0;
};

Masks masks_for(const nic::QueuePair& qp, QpState to) {
  const unsigned rights = qp.is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const unsigned initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights;
  const unsigned path = qp.is_datagram() ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  const auto if_reliable = [&](unsigned mask) { return qp.is_reliable() ? mask : 0; };
  const bool stays = qp.state() == to;
  switch (to) {
    case QpState::kInit: return {stays ? 0 : initial, initial};
    case QpState::kReadyToReceive:
      return {path | if_reliable(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
              rights | IBV_QP_PKEY_INDEX};
    case QpState::kReadyToSend:
      return {stays ? 0
                    : IBV_QP_SQ_PSN | if_reliable(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                  IBV_QP_MAX_QP_RD_ATOMIC),
              IBV_QP_CUR_STATE | rights | if_reliable(IBV_QP_MIN_RNR_TIMER) |
                  (qp.is_datagram() ? 0 : IBV_QP_PATH_MIG_STATE)};
    default: return {};
  }
}

fabric::Service service_of(Context& context, std::uint64_t type) {
  if (type == IB_UVERBS_QPT_UC) return fabric::Service::kUc;
  if (type == IB_UVERBS_QPT_UD) return fabric::Service::kUd;
  if (type != IB_UVERBS_QPT_RC) context.refuse("a QP that is not RC, UC or UD");
  return fabric::Service::kRc;
}

// RoCE has no LIDs: a path needs a global route header, and the kernel resolves its neighbour at once.
fabric::HostId resolve(Context& context, bool is_global, unsigned port, unsigned gid_index,
                       const nic::Gid& remote) {
  require(is_global && port == 1, EINVAL, "a RoCE path needs a GID");
  require(gid_index < nic::kGids, gid_index < nic::kGidTableSize ? ENODATA : EINVAL, "no such source GID");
  const fabric::HostId host = nic::host_of(remote, gid_index);
  require(host < context.cluster().nics(), ETIMEDOUT, "no neighbour has that GID");
  return host;
}

// Without a flow label the kernel derives one from the two QP numbers; the label then gives the UDP source
// port.
std::uint16_t source_port(std::uint32_t flow_label, std::uint64_t local_qp, std::uint64_t remote_qp) {
  std::uint64_t folded = local_qp * remote_qp;
  folded ^= folded >> 20;
  folded ^= folded >> 40;
  return ibv_flow_label_to_udp_sport(flow_label != 0 ? flow_label
                                                     : static_cast<std::uint32_t>(folded & 0xfffff));
}

void apply(Context& context, const ib_uverbs_modify_qp& command, std::uint32_t qp,
           nic::QpAttributes& attributes) {
  const auto has = [&](unsigned bit) { return (command.attr_mask & bit) != 0; };
  require(
      (!has(IBV_QP_PORT) || command.port_num == 1) && (!has(IBV_QP_PKEY_INDEX) || command.pkey_index == 0),
      EINVAL, "no such port or partition key");
  if (has(IBV_QP_ACCESS_FLAGS)) attributes.access = command.qp_access_flags & nic::kAllAccess;
  if (has(IBV_QP_PATH_MTU)) attributes.mtu = command.path_mtu <= IBV_MTU_4096 ? 128U << command.path_mtu : 0;
  if (has(IBV_QP_DEST_QPN)) attributes.remote_qp = command.dest_qp_num & 0xffffff;
  if (has(IBV_QP_QKEY)) attributes.qkey = command.qkey;
  if (has(IBV_QP_RQ_PSN)) attributes.receive_psn = fabric::Psn(command.rq_psn);
  if (has(IBV_QP_SQ_PSN)) attributes.send_psn = fabric::Psn(command.sq_psn);
  if (has(IBV_QP_MIN_RNR_TIMER)) attributes.min_rnr_timer = command.min_rnr_timer;
  if (has(IBV_QP_TIMEOUT)) attributes.timeout = command.timeout;
  if (has(IBV_QP_RETRY_CNT)) attributes.retry_count = command.retry_cnt & 7;
  if (has(IBV_QP_RNR_RETRY)) attributes.rnr_retry = command.rnr_retry & 7;
  // The firmware takes these two as logarithms.
  const auto rounded = [](unsigned count) {
    return static_cast<std::uint8_t>(std::bit_ceil(std::min(count, 128U)));
  };
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) attributes.max_reads = rounded(command.max_rd_atomic);
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) attributes.max_responses = rounded(command.max_dest_rd_atomic);
  if (!has(IBV_QP_AV)) return;
  const ib_uverbs_qp_dest& path = command.dest;
  resolve(context, path.is_global != 0, path.port_num, path.sgid_index, std::to_array(path.dgid));
  attributes.path = {std::to_array(path.dgid),
                     path.flow_label,
                     source_port(path.flow_label, qp, attributes.remote_qp),
                     path.sgid_index,
                     path.traffic_class,
                     path.sl,
                     path.hop_limit};
}

const nic::QueuePair& qp_of(Context& context, Handle handle) {
  return *context.nic().find_qp(context.objects().get(handle, Kind::kQp).number);
}

}  // namespace

void allocate_pd(Context& context, Ioctl& ioctl) {
  const std::uint32_t number = context.nic().allocate_pd();
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(context.objects().add({Kind::kPd, number})));
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_alloc_pd_resp{number});
}

void register_memory(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_reg_mr>(UVERBS_ATTR_CORE_IN);
  if ((command.access_flags & IBV_ACCESS_ON_DEMAND) != 0) context.refuse("on-demand paging");
  context.require_pinnable(command.start, command.length);
  const std::uint32_t key = context.nic().register_memory(
      {&context.space(), context.objects().get(command.pd_handle, Kind::kPd).number, command.start,
       command.length, command.hca_va, static_cast<std::uint8_t>(command.access_flags & nic::kAllAccess)});
  const Handle handle = context.objects().add({Kind::kMemoryRegion, key, {command.pd_handle}});
  ioctl.output(UVERBS_ATTR_CORE_OUT, std::array{static_cast<std::uint32_t>(handle), key, key});
}

void create_address_handle(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_create_ah>(UVERBS_ATTR_CORE_IN);
  const ib_uverbs_ah_attr& path = command.attr;
  context.objects().get(command.pd_handle, Kind::kPd);
  mlx5_ib_create_ah_resp reply{};
  reply.response_length = offsetof(mlx5_ib_create_ah_resp, reserved);
  std::ranges::copy(nic::mac_of(resolve(context, path.is_global != 0, path.port_num, path.grh.sgid_index,
                                        std::to_array(path.grh.dgid))),
                    reply.dmac);
  ioctl.output(
      UVERBS_ATTR_CORE_OUT,
      static_cast<std::uint32_t>(context.objects().add({Kind::kAddressHandle, 0, {command.pd_handle}})));
  ioctl.output(UVERBS_ATTR_UHW_OUT, reply);
}

void create_cq(Context& context, Ioctl& ioctl) {
  const auto driver = ioctl.input<mlx5_ib_create_cq>(UVERBS_ATTR_UHW_IN);
  const auto last = ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE);
  const auto flags =
      ioctl.has(UVERBS_ATTR_CREATE_CQ_FLAGS) ? ioctl.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_FLAGS) : 0;
  if (driver.cqe_comp_en != 0) context.refuse("CQE compression");
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE);
  EventFile* const channel =
      ioctl.has(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)
          ? &context.events().channel(context.space().pid(), ioctl.value(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL))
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
  context.events().add(Kind::kCq, number, user_handle, channel);
  ioctl.output_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, context.objects().add({Kind::kCq, number}));
  ioctl.output(UVERBS_ATTR_CREATE_CQ_RESP_CQE, last);
  ioctl.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{number, 0});
}

void create_qp(Context& context, Ioctl& ioctl) {
  const fabric::Service service = service_of(context, ioctl.value(UVERBS_ATTR_CREATE_QP_TYPE));
  const auto driver = ioctl.input<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN);
  if ((driver.flags & MLX5_QP_FLAG_SIGNATURE) != 0) context.refuse("WQE signatures");
  require(driver.rq_wqe_shift < 16, EINVAL, "bad receive WQE size");
  Objects& objects = context.objects();
  const Handle pd = ioctl.value(UVERBS_ATTR_CREATE_QP_PD_HANDLE);
  const Handle send_cq = ioctl.value(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
  const Handle receive_cq = ioctl.value(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
  const auto user_handle = ioctl.input<std::uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE);
  std::vector uses{pd, send_cq, receive_cq};
  const bool shares = ioctl.has(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
  if (shares) uses.push_back(ioctl.value(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE));
  const std::uint32_t number =
      context.nic().create_qp({.space = &context.space(),
                               .pd = objects.get(pd, Kind::kPd).number,
                               .uar = objects.get(objects.find(Kind::kUar, driver.bfreg_index)).number,
                               .send_cq = objects.get(send_cq, Kind::kCq).number,
                               .receive_cq = objects.get(receive_cq, Kind::kCq).number,
                               .user_index = driver.uidx,
                               .ring = driver.buf_addr,
                               .doorbell_record = driver.db_addr,
                               .send_blocks = driver.sq_wqe_count,
                               .receive_entries = driver.rq_wqe_count,
                               .receive_stride = 1U << driver.rq_wqe_shift,
                               .srq = shares ? objects.get(uses.back(), Kind::kSrq).number : 0,
                               .service = service,
                               .events = &context.events()});
  context.events().add(Kind::kQp, number, user_handle);
  ioctl.output_handle(UVERBS_ATTR_CREATE_QP_HANDLE, objects.add({Kind::kQp, number, uses}));
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_CAP, ioctl.input<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP));
  ioctl.output(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, number);
  ioctl.output(UVERBS_ATTR_UHW_OUT, driver.bfreg_index);
}

void modify_qp(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
  const nic::QueuePair& qp = qp_of(context, command.qp_handle);
  if ((command.attr_mask & IBV_QP_ALT_PATH) != 0) context.refuse("an alternate path");
  QpState next = qp.state();
  if ((command.attr_mask & IBV_QP_STATE) != 0) {
    if (command.qp_state == IBV_QPS_SQD) context.refuse("the SQD state");
    const auto* const state = std::ranges::find(kStates, command.qp_state);
    require(state != kStates.end(), EINVAL, "no such state");
    next = static_cast<QpState>(state - kStates.begin());
  }
  const auto [required, optional] = masks_for(qp, next);
  require((command.attr_mask & required) == required &&
              (command.attr_mask & ~(required | optional | IBV_QP_STATE)) == 0,
          EINVAL, "the attribute mask does not suit the transition");
  nic::QpAttributes attributes = qp.attributes();
  apply(context, command, qp.number(), attributes);
  context.nic().modify_qp(qp.number(), next, attributes);
  ioctl.output_bytes(UVERBS_ATTR_CORE_OUT, {});
  ioctl.output_bytes(UVERBS_ATTR_UHW_OUT, {});
}

// The provider fills in the send queue's capacities itself.
void query_qp(Context& context, Ioctl& ioctl) {
  const nic::QueuePair& qp = qp_of(context, ioctl.input<ib_uverbs_query_qp>(UVERBS_ATTR_CORE_IN).qp_handle);
  const nic::QpAttributes& attributes = qp.attributes();
  ib_uverbs_query_qp_resp reply{};
  std::ranges::copy(attributes.path.remote_gid, reply.dest.dgid);
  reply.dest.flow_label = attributes.path.flow_label;
  reply.dest.sgid_index = attributes.path.gid_index;
  reply.dest.hop_limit = attributes.path.hop_limit;
  reply.dest.traffic_class = attributes.path.traffic_class;
  reply.dest.sl = attributes.path.service_level;
  reply.dest.is_global = reply.dest.port_num = reply.port_num = 1;
  reply.max_recv_wr = qp.spec().receive_entries;
  reply.max_recv_sge = qp.spec().receive_stride / 16;
  reply.qkey = attributes.qkey;
  reply.rq_psn = attributes.receive_psn.value();
  reply.sq_psn = attributes.send_psn.value();
  reply.dest_qp_num = attributes.remote_qp;
  reply.qp_access_flags = attributes.access;
  reply.qp_state = reply.cur_qp_state = kStates.at(static_cast<std::size_t>(qp.state()));
  reply.path_mtu = static_cast<std::uint8_t>(std::bit_width(attributes.mtu / 256));
  reply.max_rd_atomic = attributes.max_reads;
  reply.max_dest_rd_atomic = attributes.max_responses;
  reply.min_rnr_timer = attributes.min_rnr_timer;
  reply.timeout = attributes.timeout;
  reply.retry_cnt = attributes.retry_count;
  reply.rnr_retry = attributes.rnr_retry;
  ioctl.output(UVERBS_ATTR_CORE_OUT, reply);
}

}  // namespace verbatim::process::uverbs
