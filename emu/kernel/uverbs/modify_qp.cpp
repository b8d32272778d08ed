// ibv_modify_qp and ibv_create_ah, with the checks that Linux makes before it calls the firmware. Both take
// an address vector, which is why they share a file.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <bit>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/uverbs/handlers.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using fabric::Service;
using nic::QpState;

constexpr unsigned kResponderAttributes = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr unsigned kRequesterAttributes = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr unsigned kPortAttributes = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr unsigned kPeerAttributes = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

// The attributes that a state transition must carry, and those that it may carry.
struct AttributeMasks {
  unsigned required = 0;
  unsigned optional = 0;
};

AttributeMasks masks_for_dc_target(const nic::QueuePair& qp, QpState next) {
  require(next != qp.state() && (next == QpState::kInit || next == QpState::kReadyToReceive), EINVAL,
          "a DC target does not have that transition");
  if (next == QpState::kInit) return {.required = kPortAttributes | IBV_QP_ACCESS_FLAGS};
  return {.required = IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU};
}

AttributeMasks masks_for_dc_initiator(const nic::QueuePair& qp, QpState next) {
  const bool changes_state = next != qp.state();
  AttributeMasks masks;
  if (next == QpState::kInit) {
    if (changes_state) masks.required = kPortAttributes;
    masks.optional = kPortAttributes;
  } else if (next == QpState::kReadyToReceive) {
    masks.required = IBV_QP_PATH_MTU;
    masks.optional = IBV_QP_PKEY_INDEX | IBV_QP_AV;
  } else if (next == QpState::kReadyToSend) {
    if (changes_state) masks.required = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | kRequesterAttributes;
    masks.optional = IBV_QP_MIN_RNR_TIMER;
  }
  return masks;
}

AttributeMasks masks_for_transition(const nic::QueuePair& qp, QpState next) {
  if (qp.spec().is_dc_target()) return masks_for_dc_target(qp, next);
  if (qp.spec().service == Service::kDc) return masks_for_dc_initiator(qp, next);
  const unsigned access = qp.is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  AttributeMasks masks;
  if (next == QpState::kInit) {
    if (qp.state() != QpState::kInit) masks.required = kPortAttributes | access;
    masks.optional = kPortAttributes | access;
  } else if (next == QpState::kReadyToReceive) {
    if (!qp.is_datagram()) masks.required |= kPeerAttributes;
    if (qp.is_reliable()) masks.required |= kResponderAttributes;
    masks.optional = access | IBV_QP_PKEY_INDEX;
  } else if (next == QpState::kReadyToSend) {
    if (qp.state() == QpState::kReadyToReceive) {
      masks.required = IBV_QP_SQ_PSN;
      if (qp.is_reliable()) masks.required |= IBV_QP_TIMEOUT | kRequesterAttributes;
    }
    masks.optional = IBV_QP_CUR_STATE | access;
    if (qp.is_reliable()) masks.optional |= IBV_QP_MIN_RNR_TIMER;
    if (!qp.is_datagram()) masks.optional |= IBV_QP_PATH_MIG_STATE;
  }
  return masks;
}

// An XRC QP is only a requester or only a responder, and Linux drops the attributes of the other role.
unsigned ignored_attributes(const nic::QueuePair& qp) {
  if (qp.spec().service != Service::kXrc) return 0;
  const bool is_target = qp.spec().xrcd != 0;
  return is_target ? kRequesterAttributes : kResponderAttributes;
}

// Checks the local half of an address vector.
void check_source_address(Context& context, bool is_global, unsigned port, unsigned gid_index) {
  require(port == kPortNumber, EINVAL, "the port does not exist");
  require(is_global || context.nic().is_infiniband(), EINVAL, "a RoCE path needs a GID");
  if (!is_global) return;
  require(context.nic().gids().at(gid_index).has_value(), gid_index < nic::kGidTableSize ? ENODATA : EINVAL,
          "the GID table has no entry at that index");
}

// On RoCE, Linux resolves the destination's MAC address during the call, and times out if no host answers.
void check_destination_resolves(Context& context, const nic::Path& path) {
  if (context.nic().is_infiniband()) return;
  const fabric::HostId destination = context.nic().route_for(path).destination;
  require(destination < context.cluster().nic_count() || fabric::is_group(destination), ETIMEDOUT,
          "no host has the destination GID");
}

// The flow label selects the UDP source port. Without a label, Linux derives one from the two QP numbers.
std::uint16_t udp_source_port(std::uint32_t flow_label, std::uint64_t local_qp, std::uint64_t remote_qp) {
  if (flow_label != 0) return ibv_flow_label_to_udp_sport(flow_label);
  std::uint64_t folded = local_qp * remote_qp;
  folded ^= folded >> 20;
  folded ^= folded >> 40;
  return ibv_flow_label_to_udp_sport(static_cast<std::uint32_t>(folded & kFlowLabelMask));
}

// The firmware takes the limits on outstanding reads and atomics as logarithms, so they are rounded up.
std::uint8_t round_up_read_limit(unsigned count) {
  constexpr unsigned kMaxThatFitsAByte = 128;
  return static_cast<std::uint8_t>(std::bit_ceil(std::min(count, kMaxThatFitsAByte)));
}

nic::Path read_address_vector(Context& context, const ib_uverbs_qp_dest& vector, const nic::QueuePair& qp,
                              std::uint32_t remote_qp) {
  constexpr unsigned kServiceLevelMask = 0xf;
  const bool is_global = vector.is_global != 0;
  check_source_address(context, is_global, vector.port_num, vector.sgid_index);
  const nic::Path path{
      .remote_gid = std::to_array(vector.dgid),
      .flow_label = vector.flow_label,
      .udp_source_port = udp_source_port(vector.flow_label, qp.number(), remote_qp),
      .gid_index = is_global ? vector.sgid_index : std::uint8_t{0},
      .traffic_class = vector.traffic_class,
      .service_level = static_cast<std::uint8_t>(vector.sl & kServiceLevelMask),
      .hop_limit = vector.hop_limit,
      .remote_lid = vector.dlid,
      .is_global = is_global,
  };
  if (!qp.is_connectionless()) check_destination_resolves(context, path);
  return path;
}

// Returns the QP's attributes with the changes that the command selects.
nic::QpAttributes modified_attributes(Context& context, const ib_uverbs_modify_qp& command,
                                      const nic::QueuePair& qp) {
  constexpr std::uint32_t kQpNumberMask = 0xffffff;
  constexpr std::uint8_t kRetryCountMask = 7;
  constexpr std::uint32_t kInvalidMtu = 0;  // The NIC rejects it.
  const auto has = [&](unsigned attribute) { return (command.attr_mask & attribute) != 0; };
  if (has(IBV_QP_PORT)) require(command.port_num == kPortNumber, EINVAL, "the port does not exist");
  if (has(IBV_QP_PKEY_INDEX)) require(command.pkey_index == 0, EINVAL, "the P_Key does not exist");

  nic::QpAttributes attributes = qp.attributes();
  if (has(IBV_QP_ACCESS_FLAGS)) attributes.access = command.qp_access_flags & nic::kAllAccess;
  if (has(IBV_QP_PATH_MTU))
    attributes.mtu = command.path_mtu <= IBV_MTU_4096 ? mtu_code_to_bytes(command.path_mtu) : kInvalidMtu;
  if (has(IBV_QP_DEST_QPN)) attributes.remote_qp = command.dest_qp_num & kQpNumberMask;
  if (has(IBV_QP_QKEY)) attributes.qkey = command.qkey;
  if (has(IBV_QP_RQ_PSN)) attributes.receive_psn = fabric::Psn(command.rq_psn);
  if (has(IBV_QP_SQ_PSN)) attributes.send_psn = fabric::Psn(command.sq_psn);
  if (has(IBV_QP_MIN_RNR_TIMER)) attributes.min_rnr_timer = command.min_rnr_timer;
  if (has(IBV_QP_TIMEOUT)) attributes.timeout = command.timeout;
  if (has(IBV_QP_RETRY_CNT)) attributes.retry_count = command.retry_cnt & kRetryCountMask;
  if (has(IBV_QP_RNR_RETRY)) attributes.rnr_retry = command.rnr_retry & kRetryCountMask;
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) attributes.max_reads = round_up_read_limit(command.max_rd_atomic);
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC))
    attributes.max_responses = round_up_read_limit(command.max_dest_rd_atomic);
  if (has(IBV_QP_AV)) attributes.path = read_address_vector(context, command.dest, qp, attributes.remote_qp);
  return attributes;
}

// Verbs and the firmware give the same values to the states that a program may ask for.
QpState to_qp_state(unsigned verbs_state) {
  require(verbs_state <= IBV_QPS_RTS || verbs_state == IBV_QPS_ERR, EINVAL,
          "mlx5 cannot move a QP to that state");
  return static_cast<QpState>(verbs_state);
}

}  // namespace

void modify_qp(Context& context, Ioctl& ioctl) {
  auto command = ioctl.input<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
  const nic::QueuePair& qp = get_qp(context, command.qp_handle);
  if ((command.attr_mask & IBV_QP_ALT_PATH) != 0) context.fail_unsupported("an alternate path");
  if ((command.attr_mask & IBV_QP_RATE_LIMIT) != 0) context.fail_unsupported("packet pacing");
  const QpState next = (command.attr_mask & IBV_QP_STATE) != 0 ? to_qp_state(command.qp_state) : qp.state();

  const AttributeMasks masks = masks_for_transition(qp, next);
  const unsigned ignored = ignored_attributes(qp);
  command.attr_mask &= ~ignored;
  const unsigned missing = masks.required & ~(command.attr_mask | ignored);
  const unsigned unexpected = command.attr_mask & ~(masks.required | masks.optional | IBV_QP_STATE);
  require(missing == 0 && unexpected == 0, EINVAL, "the attribute mask does not match the transition");
  const nic::QpAttributes attributes = modified_attributes(context, command, qp);

  mlx5_ib_modify_qp_resp reply{};
  reply.response_length = sizeof reply;
  if (qp.spec().is_dc_target()) reply.dctn = qp.number();
  context.nic().modify_qp(qp.number(), next, attributes);
  ioctl.output_zeros(UVERBS_ATTR_CORE_OUT);
  ioctl.output(UVERBS_ATTR_UHW_OUT, reply);
}

// libmlx5 copies the address into each WQE, so the kernel only checks it and returns the MAC address.
void create_ah(Context& context, Ioctl& ioctl) {
  const auto command = ioctl.input<ib_uverbs_create_ah>(UVERBS_ATTR_CORE_IN);
  const ib_uverbs_ah_attr& vector = command.attr;
  const nic::Gid destination = std::to_array(vector.grh.dgid);
  context.objects().get(command.pd_handle, ObjectKind::kPd);  // This throws unless the handle is a PD.
  check_source_address(context, vector.is_global != 0, vector.port_num, vector.grh.sgid_index);
  check_destination_resolves(context, {.remote_gid = destination, .gid_index = vector.grh.sgid_index});
  const Handle handle =
      context.objects().add({.kind = ObjectKind::kAddressHandle, .dependencies = {command.pd_handle}});

  mlx5_ib_create_ah_resp reply{};
  reply.response_length = offsetof(mlx5_ib_create_ah_resp, reserved);
  std::ranges::copy(nic::mac_of(destination), reply.dmac);
  ioctl.output(UVERBS_ATTR_CORE_OUT, static_cast<std::uint32_t>(handle));
  ioctl.output(UVERBS_ATTR_UHW_OUT, reply);
}

}  // namespace verbatim::kernel::uverbs
