// The firmware commands that create QPs and DC targets, move a QP between states, query a QP, and attach a QP
// to a multicast group.
#include <array>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/devx/command.hpp"

namespace verbatim::kernel::devx {
namespace {

using fabric::Service;
using nic::QpState;

// The bits of opt_param_mask, by which a transition says which optional fields of the QP context it sets.
enum OptionalParameter : std::uint8_t {
  kParameterRre = 1U << 1,
  kParameterRae = 1U << 2,
  kParameterRwe = 1U << 3,
  kParameterQkey = 1U << 5,
  kParameterRnrTimeout = 1U << 6,
};
// This bit is in opt_param_mask_95_32.
constexpr std::uint32_t kParameterUdpSport = 1U << 2;

// The DSCP is the upper six bits of a traffic class.
constexpr unsigned kDscpShift = 2;

struct RemoteAccess {
  OptionalParameter parameter;
  Field field;
  nic::Access access;
};
constexpr std::array<RemoteAccess, 3> kRemoteAccesses{{
    {kParameterRre, qpc::kRre, nic::kRemoteRead},
    {kParameterRae, qpc::kRae, nic::kRemoteAtomic},
    {kParameterRwe, qpc::kRwe, nic::kRemoteWrite},
}};

Service service_for_type(const Context& context, std::uint32_t service_type) {
  switch (service_type) {
    case qpc::kStRc: return Service::kRc;
    case qpc::kStUc: return Service::kUc;
    case qpc::kStUd: return Service::kUd;
    case qpc::kStDci: return Service::kDc;
    default: context.fail_unsupported("a DEVX QP that is not RC, UC, UD or DC");
  }
}

Object create_qp(Context& context, const BitView& in) {
  constexpr std::uint64_t kDoorbellRecordBytes = 8;
  const BitView fields = in.at(create_qp_in::kQpc);
  const std::uint32_t rq_type = fields.get(qpc::kRqType);
  if (fields.get(qpc::kSendDbrMode) != 0) context.fail_unsupported("a QP without a doorbell record");
  if (rq_type != qpc::kRegularRq && rq_type != qpc::kSharedRq && rq_type != qpc::kZeroSizeRq)
    context.fail_unsupported("a DEVX QP on an XRQ");

  const uverbs::ObjectTable& objects = context.objects();
  Dependencies dependencies(objects);
  nic::QpSpec spec{
      .space = &context.space(),
      .pd = dependencies.add(ObjectKind::kPd, fields.get(qpc::kPd)),
      .user_index = fields.get(qpc::kUserIndex),
      .doorbell_record = dependencies.add_umem_range(
          fields.get(qpc::kDbrUmemId), fields.get<std::uint64_t>(qpc::kDbrAddr), kDoorbellRecordBytes),
      .service = service_for_type(context, fields.get(qpc::kSt)),
      .events = &context.events(),
  };
  if (!fields.get<bool>(qpc::kNoSq)) {
    // The look-up checks that the UAR belongs to this context. The UAR does not become a dependency.
    spec.uar = objects.get(objects.handle_of(ObjectKind::kUar, fields.get(qpc::kUarPage))).number;
    spec.send_cq = dependencies.add(ObjectKind::kCq, fields.get(qpc::kCqnSnd));
    spec.send_blocks = 1U << fields.get(qpc::kLogSqSize);
  }
  // A DC initiator never receives, even if its context names a receive queue.
  if (rq_type != qpc::kZeroSizeRq && spec.service != Service::kDc) {
    spec.receive_cq = dependencies.add(ObjectKind::kCq, fields.get(qpc::kCqnRcv));
    if (rq_type == qpc::kSharedRq) {
      spec.srq = dependencies.add(ObjectKind::kSrq, fields.get(qpc::kSrqn));
    } else {
      spec.receive_entries = 1U << fields.get(qpc::kLogRqSize);
      spec.receive_stride = kWqeSegmentBytes << fields.get(qpc::kLogRqStride);
    }
  }
  // The work queues are in a umem, which is memory that the program has registered with DEVX.
  if (spec.ring_bytes() > 0) {
    spec.ring =
        dependencies.add_umem_range(in.get(create_qp_in::kWqUmemId),
                                    in.get<std::uint64_t>(create_qp_in::kWqUmemOffset), spec.ring_bytes());
  }
  return {.kind = ObjectKind::kQp,
          .number = context.nic().create_qp(spec),
          .dependencies = dependencies.handles()};
}

// The NIC model treats a DC target as a QP. The command leaves it ready to receive.
Object create_dct(Context& context, const BitView& in) {
  const BitView fields = in.at(create_dct_in::kDctc);
  const nic::QpAttributes attributes{
      .path = {.gid_index = fields.get<std::uint8_t>(dctc::kMyAddrIndex)},
      .mtu = mtu_code_to_bytes(fields.get(dctc::kMtu)),
      .send_psn = {},
      .receive_psn = {},
      .access = read_access(fields, {{dctc::kRre, nic::kRemoteRead},
                                     {dctc::kRwe, nic::kRemoteWrite},
                                     {dctc::kRae, nic::kRemoteAtomic}}),
      .min_rnr_timer = fields.get<std::uint8_t>(dctc::kMinRnrNak),
  };
  Dependencies dependencies(context.objects());
  const std::uint32_t number = context.nic().create_qp({
      .space = &context.space(),
      .pd = dependencies.add(ObjectKind::kPd, fields.get(dctc::kPd)),
      .receive_cq = dependencies.add(ObjectKind::kCq, fields.get(dctc::kCqn)),
      .user_index = fields.get(dctc::kUserIndex),
      .srq = dependencies.add(ObjectKind::kSrq, fields.get(dctc::kSrqn)),
      .service = Service::kDc,
      .events = &context.events(),
      .dc_key = fields.get<std::uint64_t>(dctc::kDcAccessKey),
  });
  try {
    context.nic().modify_qp(number, QpState::kInit, attributes);
    context.nic().modify_qp(number, QpState::kReadyToReceive, attributes);
  } catch (const nic::CommandError&) {
    context.nic().destroy_qp(number);
    throw;
  }
  return {.kind = ObjectKind::kQp, .number = number, .dependencies = dependencies.handles()};
}

Object attach_to_mcg(Context& context, const BitView& in) {
  Dependencies dependencies(context.objects());
  const std::uint32_t qp = dependencies.add(ObjectKind::kQp, in.get(header::kObjectNumber));
  Object attachment{
      .kind = ObjectKind::kMulticastAttachment, .number = qp, .dependencies = dependencies.handles()};
  in.get_bytes(attach_to_mcg_in::kMulticastGid, attachment.multicast_gid);
  context.nic().attach_to_group(qp, attachment.multicast_gid);
  return attachment;
}

// Unlike ibv_modify_qp, the firmware does not resolve the address. Packets for a wrong one are lost.
nic::Path read_address_path(const nic::Nic& nic, const BitView& fields) {
  nic::Path path{
      .flow_label = fields.get(ads::kFlowLabel),
      .udp_source_port = fields.get<std::uint16_t>(ads::kUdpSport),
      .gid_index = fields.get<std::uint8_t>(ads::kSrcAddrIndex),
      .hop_limit = fields.get<std::uint8_t>(ads::kHopLimit),
  };
  fields.get_bytes(ads::kRgidRip, path.remote_gid);
  if (nic.is_infiniband()) {
    path.traffic_class = fields.get<std::uint8_t>(ads::kTclass);
    path.service_level = fields.get<std::uint8_t>(ads::kSl);
    path.remote_lid = fields.get<std::uint16_t>(ads::kRlid);
    path.is_global = fields.get<bool>(ads::kGrh);
    return path;
  }
  path.traffic_class = static_cast<std::uint8_t>(fields.get(ads::kDscp) << kDscpShift);
  path.service_level = fields.get<std::uint8_t>(ads::kEthPrio);
  // If the MAC address does not belong to the GID, the GID is cleared so that packets reach no host.
  nic::Mac mac{};
  fields.get_bytes(ads::kRmac, mac);
  if (mac != nic::mac_of(path.remote_gid)) path.remote_gid = {};
  return path;
}

// Applies the fields that `parameters`, a mask of OptionalParameter bits, selects.
void apply_optional_fields(const BitView& fields, std::uint32_t parameters, nic::QpAttributes& attributes) {
  for (const RemoteAccess& each : kRemoteAccesses) {
    if ((parameters & each.parameter) == 0) continue;
    attributes.access &= static_cast<std::uint8_t>(~each.access);
    if (fields.get<bool>(each.field)) attributes.access |= each.access;
  }
  if ((parameters & kParameterRnrTimeout) != 0)
    attributes.min_rnr_timer = fields.get<std::uint8_t>(qpc::kMinRnrNak);
  if ((parameters & kParameterQkey) != 0) attributes.qkey = fields.get(qpc::kQkey);
}

// Serves all state transitions, which share one layout.
void modify_qp(Context& context, const Object& object, const BitView& in, const BitView& /*out*/) {
  const nic::QueuePair& qp = *context.nic().find_qp(object.number);
  const BitView fields = in.at(modify_qp_in::kQpc);
  const BitView path = fields.at(qpc::kPrimaryAddressPath);
  nic::QpAttributes attributes = qp.attributes();
  apply_optional_fields(fields, in.get(modify_qp_in::kOptParamMask), attributes);
  const auto change_state = [&](QpState from, QpState to) {
    require(qp.state() == from, EINVAL, "the QP is not in the state that the transition starts from");
    context.nic().modify_qp(qp.number(), to, attributes);
  };

  switch (in.get(header::kOpcode)) {
    case kRst2InitQp:
      apply_optional_fields(fields, kParameterRre | kParameterRae | kParameterRwe | kParameterQkey,
                            attributes);
      return change_state(QpState::kReset, QpState::kInit);
    case kInit2InitQp: return change_state(QpState::kInit, QpState::kInit);
    case kInit2RtrQp:
      attributes.path = read_address_path(context.nic(), path);
      attributes.mtu = mtu_code_to_bytes(fields.get(qpc::kMtu));
      attributes.remote_qp = fields.get(qpc::kRemoteQpn);
      attributes.receive_psn = fabric::Psn(fields.get(qpc::kNextRcvPsn));
      attributes.max_responses = static_cast<std::uint8_t>(1U << fields.get(qpc::kLogRraMax));
      attributes.min_rnr_timer = fields.get<std::uint8_t>(qpc::kMinRnrNak);
      return change_state(QpState::kInit, QpState::kReadyToReceive);
    case kRtr2RtsQp:
      attributes.send_psn = fabric::Psn(fields.get(qpc::kNextSendPsn));
      attributes.timeout = path.get<std::uint8_t>(ads::kAckTimeout);
      attributes.retry_count = fields.get<std::uint8_t>(qpc::kRetryCount);
      attributes.rnr_retry = fields.get<std::uint8_t>(qpc::kRnrRetry);
      attributes.max_reads = static_cast<std::uint8_t>(1U << fields.get(qpc::kLogSraMax));
      return change_state(QpState::kReadyToReceive, QpState::kReadyToSend);
    case kRts2RtsQp:
      if ((in.get(modify_qp_in::kOptParamMask95To32) & kParameterUdpSport) != 0)
        attributes.path.udp_source_port = path.get<std::uint16_t>(ads::kUdpSport);
      return change_state(QpState::kReadyToSend, QpState::kReadyToSend);
    case k2ErrQp: return change_state(qp.state(), QpState::kError);
    case k2RstQp: return change_state(qp.state(), QpState::kReset);
    default: throw nic::CommandError(ENOSYS, "the opcode is not a state transition");
  }
}

void query_qp(Context& context, const Object& object, const BitView& /*in*/, const BitView& out) {
  const nic::QueuePair& qp = *context.nic().find_qp(object.number);
  const nic::QpSpec& spec = qp.spec();
  const nic::QpAttributes& attributes = qp.attributes();

  const BitView fields = out.at(query_qp_out::kQpc);
  fields.set(qpc::kState, static_cast<std::uint64_t>(qp.state()));
  fields.set(qpc::kPd, spec.pd);
  fields.set(qpc::kUarPage, spec.uar);
  fields.set(qpc::kUserIndex, spec.user_index);
  fields.set(qpc::kCqnSnd, spec.send_cq);
  fields.set(qpc::kCqnRcv, spec.receive_cq);
  fields.set(qpc::kLogSqSize, floor_log2(spec.send_blocks));
  fields.set(qpc::kLogRqSize, floor_log2(spec.receive_entries));
  fields.set(qpc::kMtu, mtu_bytes_to_code(attributes.mtu));
  fields.set(qpc::kRemoteQpn, attributes.remote_qp);
  fields.set(qpc::kNextSendPsn, attributes.send_psn.value());
  fields.set(qpc::kNextRcvPsn, attributes.receive_psn.value());
  fields.set(qpc::kRetryCount, attributes.retry_count);
  fields.set(qpc::kRnrRetry, attributes.rnr_retry);
  fields.set(qpc::kLogSraMax, floor_log2(attributes.max_reads));
  fields.set(qpc::kLogRraMax, floor_log2(attributes.max_responses));
  fields.set(qpc::kMinRnrNak, attributes.min_rnr_timer);
  for (const RemoteAccess& each : kRemoteAccesses) {
    if ((attributes.access & each.access) != 0) fields.set(each.field, 1);
  }

  const BitView path = fields.at(qpc::kPrimaryAddressPath);
  path.set(ads::kAckTimeout, attributes.timeout);
  path.set(ads::kSrcAddrIndex, attributes.path.gid_index);
  path.set(ads::kVhcaPortNum, kPortNumber);
  path.set(ads::kRlid, attributes.path.remote_lid);
  path.set(ads::kHopLimit, attributes.path.hop_limit);
  path.set(ads::kUdpSport, attributes.path.udp_source_port);
  path.set(ads::kDscp, attributes.path.traffic_class >> kDscpShift);
  path.set_bytes(ads::kRgidRip, attributes.path.remote_gid);
}

}  // namespace

std::span<const Command> qp_commands() {
  static constexpr auto kCommands = std::to_array<Command>({
      {.opcode = kCreateQp, .create = create_qp},
      {.opcode = kCreateDct, .create = create_dct},
      {.opcode = kAttachToMcg, .create = attach_to_mcg},
      {.opcode = kRst2InitQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = kInit2InitQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = kInit2RtrQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = kRtr2RtsQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = kRts2RtsQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = k2ErrQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = k2RstQp, .on_object = modify_qp, .object_kind = ObjectKind::kQp},
      {.opcode = kQueryQp, .on_object = query_qp, .object_kind = ObjectKind::kQp},
  });
  return kCommands;
}

}  // namespace verbatim::kernel::devx
