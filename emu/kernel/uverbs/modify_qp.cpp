// QP transitions and address vectors, with the checks that the kernel makes before it calls the firmware.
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
using nic::QpState;

constexpr unsigned kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr unsigned kRequester = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr unsigned kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;

// The attributes that a transition must and may carry.
struct Masks {
  unsigned required = 0;
  unsigned optional = 0;
};

Masks dc_masks_for(const nic::QueuePair& qp, QpState to) {
  const bool stays = qp.state() == to;
  if (qp.spec().is_dc_target()) {
    require(!stays && (to == QpState::kInit || to == QpState::kReadyToReceive), EINVAL,
            "a DC target has no such transition");
    return {to == QpState::kInit ? kPlace | IBV_QP_ACCESS_FLAGS
                                 : IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU};
  }
  switch (to) {
    case QpState::kInit: return {stays ? 0 : kPlace, kPlace};
    case QpState::kReadyToReceive: return {IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV};
    case QpState::kReadyToSend:
      return {stays ? 0 : IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | kRequester, IBV_QP_MIN_RNR_TIMER};
    default: return {};
  }
}

Masks masks_for(const nic::QueuePair& qp, QpState to) {
  if (qp.spec().service == Service::kDc) return dc_masks_for(qp, to);
  const unsigned rights = qp.is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const unsigned path = qp.is_datagram() ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  const auto if_reliable = [&](unsigned mask) { return qp.is_reliable() ? mask : 0; };
  switch (to) {
    case QpState::kInit: return {qp.state() == to ? 0 : kPlace | rights, kPlace | rights};
    case QpState::kReadyToReceive: return {path | if_reliable(kResponder), rights | IBV_QP_PKEY_INDEX};
    case QpState::kReadyToSend:
      return {qp.state() != QpState::kReadyToReceive
                  ? 0
                  : IBV_QP_SQ_PSN | if_reliable(IBV_QP_TIMEOUT | kRequester),
              IBV_QP_CUR_STATE | rights | if_reliable(IBV_QP_MIN_RNR_TIMER) |
                  (qp.is_datagram() ? 0 : IBV_QP_PATH_MIG_STATE)};
    default: return {};
  }
}

// Each end of XRC has one role, and the kernel drops the attributes of the other.
unsigned ignored_by(const nic::QueuePair& qp) {
  if (qp.spec().service != Service::kXrc) return 0;
  return qp.spec().xrcd != 0 ? kRequester : kResponder;
}

void check_source(Context& context, bool is_global, unsigned port, unsigned gid_index) {
  require(port == 1 && (is_global || context.nic().is_infiniband()), EINVAL, "a RoCE path needs a GID");
  require(!is_global || context.nic().gids().at(gid_index).has_value(),
          gid_index < nic::kGidTableSize ? ENODATA : EINVAL, "no such source GID");
}

// On RoCE the kernel looks for the neighbour's MAC address at once.
void check_neighbour(Context& context, const nic::Path& path) {
  if (context.nic().is_infiniband()) return;
  const fabric::HostId host = context.nic().route_for(path).destination;
  require(host < context.cluster().nics() || fabric::is_group(host), ETIMEDOUT, "no neighbour has that GID");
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

void apply(Context& context, const ib_uverbs_modify_qp& command, const nic::QueuePair& qp,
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
  check_source(context, path.is_global != 0, path.port_num, path.sgid_index);
  attributes.path = {std::to_array(path.dgid),
                     path.flow_label,
                     source_port(path.flow_label, qp.number(), attributes.remote_qp),
                     path.is_global != 0 ? path.sgid_index : std::uint8_t{0},
                     path.traffic_class,
                     static_cast<std::uint8_t>(path.sl & 0xf),
                     path.hop_limit,
                     path.dlid,
                     path.is_global != 0};
  if (!qp.is_connectionless()) check_neighbour(context, attributes.path);
}

QpState state_of(unsigned verbs_state) {
  require(verbs_state <= IBV_QPS_RTS || verbs_state == IBV_QPS_ERR, EINVAL, "mlx5 moves no QP to that state");
  return static_cast<QpState>(verbs_state);
}

}  // namespace

void modify_qp(Context& context, Ioctl& ioctl) {
  auto command = ioctl.input<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
  const nic::QueuePair& qp = qp_of(context, command.qp_handle);
  if ((command.attr_mask & IBV_QP_ALT_PATH) != 0) context.refuse("an alternate path");
  if ((command.attr_mask & IBV_QP_RATE_LIMIT) != 0) context.refuse("packet pacing");
  const QpState next = (command.attr_mask & IBV_QP_STATE) != 0 ? state_of(command.qp_state) : qp.state();
  const auto [required, optional] = masks_for(qp, next);
  command.attr_mask &= ~ignored_by(qp);
  require((required & ~(command.attr_mask | ignored_by(qp))) == 0 &&
              (command.attr_mask & ~(required | optional | IBV_QP_STATE)) == 0,
          EINVAL, "the attribute mask does not suit the transition");
  nic::QpAttributes attributes = qp.attributes();
  apply(context, command, qp, attributes);
  const mlx5_ib_modify_qp_resp reply{sizeof reply, qp.spec().is_dc_target() ? qp.number() : 0, 0, 0};
  context.nic().modify_qp(qp.number(), next, attributes);
  ioctl.output_bytes(UVERBS_ATTR_CORE_OUT, {});
  ioctl.output(UVERBS_ATTR_UHW_OUT, reply);
}

void create_address_handle(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_create_ah>(UVERBS_ATTR_CORE_IN);
  const ib_uverbs_ah_attr& path = command.attr;
  context.objects().get(command.pd_handle, Kind::kPd);
  check_source(context, path.is_global != 0, path.port_num, path.grh.sgid_index);
  check_neighbour(context, {.remote_gid = std::to_array(path.grh.dgid), .gid_index = path.grh.sgid_index});
  mlx5_ib_create_ah_resp reply{};
  reply.response_length = offsetof(mlx5_ib_create_ah_resp, reserved);
  std::ranges::copy(nic::mac_of(std::to_array(path.grh.dgid)), reply.dmac);
  ioctl.output(
      UVERBS_ATTR_CORE_OUT,
      static_cast<std::uint32_t>(context.objects().add({Kind::kAddressHandle, 0, {command.pd_handle}})));
  ioctl.output(UVERBS_ATTR_UHW_OUT, reply);
}

}  // namespace verbatim::kernel::uverbs
