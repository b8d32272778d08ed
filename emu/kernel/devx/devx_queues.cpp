// The firmware commands with which programs build their own queues.
#include <fmt/core.h>

#include "emu/kernel/devx/devx.hpp"

namespace verbatim::kernel::uverbs::devx {
namespace {

using fabric::Service;
using Kind = Object::Kind;
using nic::QpState;

// Collects the objects that a new one depends on.
class Uses {
 public:
  explicit Uses(const Objects& objects) : objects_(objects) {}

  std::uint32_t number(Kind kind, std::uint32_t number) {
    handles.push_back(objects_.find(kind, number));
    return number;
  }
  memory::Address range(std::uint32_t umem, std::uint64_t offset, std::uint64_t size) {
    number(Kind::kUmem, umem);
    const Object& object = objects_.get(handles.back());
    require(offset <= object.length && size <= object.length - offset, EINVAL,
            "the range is outside its umem");
    return object.address + offset;
  }

  std::vector<Handle> handles;

 private:
  const Objects& objects_;
};

Object create_cq(Context& context, const Bits& in) {
  const Bits fields = in.at(command::kCqc);
  if (fields.get<bool>(cqc::kCqeCompEn)) context.refuse("CQE compression");
  Uses uses(context.objects());
  nic::CqSpec spec{
      .space = &context.space(),
      .doorbell_record = uses.range(fields.get(cqc::kDbrUmemId), fields.get<std::uint64_t>(cqc::kDbrAddr), 8),
      .entries = 1U << fields.get(cqc::kLogCqSize),
      .cqe_size = fields.get(cqc::kCqeSz) == 0 ? 64U : 128U,
      .collapsed = fields.get<bool>(cqc::kCc),
      .ignore_overrun = fields.get<bool>(cqc::kOi),
      .events = &context.events()};
  spec.ring = uses.range(in.get(command::kCqUmemId), in.get<std::uint64_t>(command::kCqUmemOffset),
                         std::uint64_t{spec.collapsed ? 1 : spec.entries} * spec.cqe_size);
  return {Kind::kCq, context.nic().create_cq(spec), uses.handles};
}

Object create_rmp(Context& context, const Bits& in) {
  constexpr std::uint32_t kCyclic = 1;
  const Bits fields = in.at(command::kRmpWq);
  if (fields.get(wq::kWqType) > kCyclic) context.refuse("a striding receive queue");
  Uses uses(context.objects());
  nic::SrqSpec spec{
      .space = &context.space(),
      .pd = uses.number(Kind::kPd, fields.get(wq::kPd)),
      .doorbell_record = uses.range(fields.get(wq::kDbrUmemId), fields.get<std::uint64_t>(wq::kDbrAddr), 4),
      .entries = 1U << fields.get(wq::kLogWqSz),
      .stride = 1U << fields.get(wq::kLogWqStride),
      .cyclic = fields.get(wq::kWqType) == kCyclic,
      .events = &context.events()};
  spec.ring = uses.range(fields.get(wq::kWqUmemId), fields.get<std::uint64_t>(wq::kWqUmemOffset),
                         std::uint64_t{spec.entries} * spec.stride);
  const std::uint32_t number = context.nic().create_srq(spec);
  context.nic().srq(number).limit = fields.get(wq::kLwm);
  return {Kind::kSrq, number, uses.handles};
}

// It is ready at once.
Object create_dct(Context& context, const Bits& in) {
  const Bits fields = in.at(command::kDctc);
  const auto right = [&](Field field, nic::Access access) {
    return fields.get<bool>(field) ? access : nic::kLocalRead;
  };
  const nic::QpAttributes attributes{
      .path = {.gid_index = fields.get<std::uint8_t>(dctc::kMyAddrIndex)},
      .mtu = 128U << fields.get(dctc::kMtu),
      .send_psn = {},
      .receive_psn = {},
      .access = static_cast<std::uint8_t>(right(dctc::kRre, nic::kRemoteRead) |
                                          right(dctc::kRwe, nic::kRemoteWrite) |
                                          right(dctc::kRae, nic::kRemoteAtomic)),
      .min_rnr_timer = fields.get<std::uint8_t>(dctc::kMinRnrNak)};
  Uses uses(context.objects());
  const std::uint32_t number =
      context.nic().create_qp({.space = &context.space(),
                               .pd = uses.number(Kind::kPd, fields.get(dctc::kPd)),
                               .receive_cq = uses.number(Kind::kCq, fields.get(dctc::kCqn)),
                               .user_index = fields.get(dctc::kUserIndex),
                               .srq = uses.number(Kind::kSrq, fields.get(dctc::kSrqn)),
                               .service = Service::kDc,
                               .events = &context.events(),
                               .dc_key = fields.get<std::uint64_t>(dctc::kDcAccessKey)});
  try {
    for (const QpState state : {QpState::kInit, QpState::kReadyToReceive})
      context.nic().modify_qp(number, state, attributes);
  } catch (const nic::CommandError&) {
    context.nic().destroy_qp(number);
    throw;
  }
  return {Kind::kQp, number, uses.handles};
}

Service service_of(Context& context, std::uint32_t type) {
  switch (type) {
    case 0: return Service::kRc;
    case 1: return Service::kUc;
    case 2: return Service::kUd;
    case 5: return Service::kDc;
    default: context.refuse("a DEVX QP that is not RC, UC, UD or DC");
  }
}

Object create_qp(Context& context, const Bits& in) {
  constexpr std::uint32_t kRegularReceiveQueue = 0;
  constexpr std::uint32_t kSharedReceiveQueue = 1;
  constexpr std::uint32_t kNoReceiveQueue = 3;
  const Bits fields = in.at(command::kQpc);
  const std::uint32_t receive_type = fields.get(qpc::kRqType);
  if (fields.get(qpc::kSendDbrMode) != 0) context.refuse("a QP without a doorbell record");
  if (receive_type > kSharedReceiveQueue && receive_type != kNoReceiveQueue)
    context.refuse("a DEVX QP on an XRQ");
  Uses uses(context.objects());
  nic::QpSpec spec{
      .space = &context.space(),
      .pd = uses.number(Kind::kPd, fields.get(qpc::kPd)),
      .user_index = fields.get(qpc::kUserIndex),
      .doorbell_record = uses.range(fields.get(qpc::kDbrUmemId), fields.get<std::uint64_t>(qpc::kDbrAddr), 8),
      .service = service_of(context, fields.get(qpc::kSt)),
      .events = &context.events()};
  if (!fields.get<bool>(qpc::kNoSq)) {
    spec.uar = context.objects().get(context.objects().find(Kind::kUar, fields.get(qpc::kUarPage))).number;
    spec.send_cq = uses.number(Kind::kCq, fields.get(qpc::kCqnSnd));
    spec.send_blocks = 1U << fields.get(qpc::kLogSqSize);
  }
  // A DC initiator receives nothing, whatever it names.
  if (receive_type == kSharedReceiveQueue && spec.service != Service::kDc) {
    spec.receive_cq = uses.number(Kind::kCq, fields.get(qpc::kCqnRcv));
    spec.srq = uses.number(Kind::kSrq, fields.get(qpc::kSrqn));
  } else if (receive_type == kRegularReceiveQueue && spec.service != Service::kDc) {
    spec.receive_cq = uses.number(Kind::kCq, fields.get(qpc::kCqnRcv));
    spec.receive_entries = 1U << fields.get(qpc::kLogRqSize);
    spec.receive_stride = 16U << fields.get(qpc::kLogRqStride);
  }
  if (spec.ring_bytes() > 0) {
    spec.ring = uses.range(in.get(command::kWqUmemId), in.get<std::uint64_t>(command::kWqUmemOffset),
                           spec.ring_bytes());
  }
  return {Kind::kQp, context.nic().create_qp(spec), uses.handles};
}

Object attach_to_mcg(Context& context, const Bits& in) {
  constexpr std::size_t kMulticastGid = 0x80;
  Uses uses(context.objects());
  Object membership{Kind::kMembership, uses.number(Kind::kQp, in.get(command::kNumber)), uses.handles};
  in.get_bytes(kMulticastGid, membership.group);
  context.nic().attach(membership.number, membership.group);
  return membership;
}

// Bits of opt_param_mask, with the rights that they select.
struct Right {
  std::uint32_t parameter;
  Field field;
  nic::Access access;
};
constexpr std::array<Right, 3> kRights{{{1U << 1, qpc::kRre, nic::kRemoteRead},
                                        {1U << 2, qpc::kRae, nic::kRemoteAtomic},
                                        {1U << 3, qpc::kRwe, nic::kRemoteWrite}}};
constexpr std::uint32_t kQkeyParameter = 1U << 5;
constexpr std::uint32_t kRnrTimeoutParameter = 1U << 6;
constexpr std::uint32_t kUdpSportParameter = 1U << 2;  // of opt_param_mask_95_32

// Unlike the kernel's verb, the firmware resolves nothing: packets for a wrong address are simply lost.
nic::Path read_path(const nic::Nic& nic, const Bits& fields) {
  nic::Path path{.flow_label = fields.get(ads::kFlowLabel),
                 .udp_source_port = fields.get<std::uint16_t>(ads::kUdpSport),
                 .gid_index = fields.get<std::uint8_t>(ads::kSrcAddrIndex),
                 .traffic_class = static_cast<std::uint8_t>(fields.get(ads::kDscp) << 2),
                 .service_level = fields.get<std::uint8_t>(ads::kEthPrio),
                 .hop_limit = fields.get<std::uint8_t>(ads::kHopLimit)};
  fields.get_bytes(ads::kRgidRip, path.remote_gid);
  if (nic.is_infiniband()) {
    path.traffic_class = fields.get<std::uint8_t>(ads::kTclass);
    path.service_level = fields.get<std::uint8_t>(ads::kSl);
    path.remote_lid = fields.get<std::uint16_t>(ads::kRlid);
    path.global = fields.get<bool>(ads::kGrh);
    return path;
  }
  nic::Mac mac{};
  fields.get_bytes(ads::kRmac, mac);
  if (mac != nic::mac_of(path.remote_gid)) path.remote_gid = {};
  return path;
}

}  // namespace

Object create(Context& context, const Bits& in) {
  switch (const std::uint32_t opcode = in.get(command::kOpcode)) {
    case kAllocPd: return {Kind::kPd, context.nic().allocate_pd()};
    case kCreateMkey: return create_mkey(context, in);
    case kCreateCq: return create_cq(context, in);
    case kCreateQp: return create_qp(context, in);
    case kCreateDct: return create_dct(context, in);
    case kAttachToMcg: return attach_to_mcg(context, in);
    case kCreateRmp: return create_rmp(context, in);
    default: context.refuse(fmt::format("DEVX command {:#x}", opcode));
  }
}

void modify_qp(Context& context, const nic::QueuePair& qp, const Bits& in) {
  const std::uint32_t opcode = in.get(command::kOpcode);
  const Bits fields = in.at(command::kQpc);
  const Bits path = fields.at(qpc::kPrimaryAddressPath);
  const std::uint32_t parameters = in.get(command::kOptParamMask);
  nic::QpAttributes attributes = qp.attributes();
  for (const Right& right : kRights) {
    if (opcode != kRst2InitQp && (parameters & right.parameter) == 0) continue;
    attributes.access = static_cast<std::uint8_t>((attributes.access & ~right.access) |
                                                  (fields.get<bool>(right.field) ? right.access : 0));
  }
  if (opcode == kInit2RtrQp || (parameters & kRnrTimeoutParameter) != 0) {
    attributes.min_rnr_timer = fields.get<std::uint8_t>(qpc::kMinRnrNak);
  }
  if (opcode == kRst2InitQp || (parameters & kQkeyParameter) != 0) attributes.qkey = fields.get(qpc::kQkey);
  const auto move = [&](QpState from, QpState to) {
    require(qp.state() == from, EINVAL, "the QP is in another state");
    context.nic().modify_qp(qp.number(), to, attributes);
  };
  switch (opcode) {
    case kRst2InitQp: return move(QpState::kReset, QpState::kInit);
    case kInit2InitQp: return move(QpState::kInit, QpState::kInit);
    case kInit2RtrQp:
      attributes.path = read_path(context.nic(), path);
      attributes.mtu = 128U << fields.get(qpc::kMtu);
      attributes.remote_qp = fields.get(qpc::kRemoteQpn);
      attributes.receive_psn = fabric::Psn(fields.get(qpc::kNextRcvPsn));
      attributes.max_responses = static_cast<std::uint8_t>(1U << fields.get(qpc::kLogRraMax));
      return move(QpState::kInit, QpState::kReadyToReceive);
    case kRtr2RtsQp:
      attributes.send_psn = fabric::Psn(fields.get(qpc::kNextSendPsn));
      attributes.timeout = path.get<std::uint8_t>(ads::kAckTimeout);
      attributes.retry_count = fields.get<std::uint8_t>(qpc::kRetryCount);
      attributes.rnr_retry = fields.get<std::uint8_t>(qpc::kRnrRetry);
      attributes.max_reads = static_cast<std::uint8_t>(1U << fields.get(qpc::kLogSraMax));
      return move(QpState::kReadyToReceive, QpState::kReadyToSend);
    case kRts2RtsQp:
      if ((in.get(command::kOptParamMask95To32) & kUdpSportParameter) != 0)
        attributes.path.udp_source_port = path.get<std::uint16_t>(ads::kUdpSport);
      return move(QpState::kReadyToSend, QpState::kReadyToSend);
    case k2ErrQp: return move(qp.state(), QpState::kError);
    case k2RstQp: return move(qp.state(), QpState::kReset);
    default: context.refuse(fmt::format("DEVX command {:#x}", opcode));
  }
}

void query_qp(const nic::QueuePair& qp, const Bits& fields) {
  const nic::QpAttributes& attributes = qp.attributes();
  fields.set(qpc::kState, static_cast<std::uint64_t>(qp.state()));
  fields.set(qpc::kPd, qp.spec().pd)
      .set(qpc::kUarPage, qp.spec().uar)
      .set(qpc::kUserIndex, qp.spec().user_index);
  fields.set(qpc::kCqnSnd, qp.spec().send_cq).set(qpc::kCqnRcv, qp.spec().receive_cq);
  fields.set(qpc::kLogSqSize, log_of(qp.spec().send_blocks))
      .set(qpc::kLogRqSize, log_of(qp.spec().receive_entries));
  fields.set(qpc::kMtu, log_of(attributes.mtu / 128)).set(qpc::kRemoteQpn, attributes.remote_qp);
  fields.set(qpc::kNextSendPsn, attributes.send_psn.value())
      .set(qpc::kNextRcvPsn, attributes.receive_psn.value());
  fields.set(qpc::kRetryCount, attributes.retry_count).set(qpc::kRnrRetry, attributes.rnr_retry);
  fields.set(qpc::kLogSraMax, log_of(attributes.max_reads))
      .set(qpc::kLogRraMax, log_of(attributes.max_responses));
  fields.set(qpc::kMinRnrNak, attributes.min_rnr_timer);
  for (const Right& right : kRights) fields.set(right.field, (attributes.access & right.access) != 0 ? 1 : 0);
  const Bits path = fields.at(qpc::kPrimaryAddressPath);
  path.set(ads::kAckTimeout, attributes.timeout)
      .set(ads::kSrcAddrIndex, attributes.path.gid_index)
      .set(ads::kVhcaPortNum, 1);
  path.set(ads::kRlid, attributes.path.remote_lid);
  path.set(ads::kHopLimit, attributes.path.hop_limit).set(ads::kUdpSport, attributes.path.udp_source_port);
  path.set(ads::kDscp, attributes.path.traffic_class >> 2)
      .set_bytes(ads::kRgidRip, attributes.path.remote_gid);
}

}  // namespace verbatim::kernel::uverbs::devx
