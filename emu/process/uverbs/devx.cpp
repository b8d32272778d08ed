// The firmware commands with which programs build their own CQs and QPs.
#include <fmt/core.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>

#include "emu/process/uverbs/context.hpp"
#include "emu/process/uverbs/identity.hpp"
#include "emu/process/uverbs/mailbox.hpp"

namespace verbatim::process::uverbs {
namespace {

using Kind = Object::Kind;
using nic::QpState;

enum Opcode : std::uint16_t {
  kQueryHcaCap = 0x100,
  kCreateCq = 0x400,
  kCreateQp = 0x500,
  kRst2InitQp = 0x502,
  kInit2RtrQp = 0x503,
  kRtr2RtsQp = 0x504,
  kRts2RtsQp = 0x505,
  k2ErrQp = 0x507,
  k2RstQp = 0x50a,
  kQueryQp = 0x50b,
  kInit2InitQp = 0x50e,
  kQueryRoceAddress = 0x760,
};

constexpr std::uint8_t kBadOpcode = 0x2;
constexpr std::uint8_t kBadParameter = 0x3;

std::uint64_t log_of(std::uint32_t value) { return static_cast<std::uint64_t>(std::bit_width(value / 2)); }

// The firmware's refusal reaches the caller as EREMOTEIO, with a status in the reply.
template <class Run>
void run_command(Ioctl& ioctl, Ioctl::Id input, Ioctl::Id output, Run run) {
  std::vector<std::uint8_t> in = ioctl.bytes(input);
  std::vector<std::uint8_t> out(ioctl.capacity(output));
  require(in.size() >= 16 && out.size() >= 16, EINVAL, "a mailbox is too short");
  std::uint8_t status = 0;
  try {
    run(Bits(in), Bits(out));
  } catch (const nic::CommandError& error) {
    status = error.code() == EOPNOTSUPP ? kBadOpcode : kBadParameter;
  }
  Bits(out).set(command::kStatus, status);
  ioctl.output_bytes(output, std::as_bytes(std::span(out)));
  require(status == 0, EREMOTEIO, "the firmware refused the command");
}

void query_capabilities(std::uint32_t kind, const Bits& out) {
  if (kind == 0) {
    using namespace hca_cap;
    out.set(kLogMaxQpSz, log_of(nic::kMostQueueEntries))
        .set(kLogMaxQp, kLogMostQps)
        .set(kLogMaxCqSz, log_of(nic::kMostCqes));
    out.set(kLogMaxCq, 24)
        .set(kLogMaxMkey, 24)
        .set(kLogMaxPd, 23)
        .set(kLogMaxMsg, log_of(nic::kLargestMessage));
    out.set(kLogMaxRaReqQp, log_of(nic::kMostReads)).set(kLogMaxRaResQp, log_of(nic::kMostReads));
    out.set(kPortType, 1)
        .set(kNumPorts, 1)
        .set(kCqeVersion, 1)
        .set(kRoce, 1)
        .set(kAtomic, 1)
        .set(kCqOi, 1)
        .set(kRc, 1);
    out.set(kLogPgSz, 12).set(kBf, 1).set(kLogBfRegSize, 9);
    out.set(kMaxWqeSzSq, nic::kLargestSendWqe).set(kMaxWqeSzRq, nic::kLargestReceiveWqe);
  } else if (kind == 3) {
    // Compare-and-swap and fetch-and-add, plain and masked, of 4 and 8 bytes.
    using namespace atomic_caps;
    out.set(kReq8BEndiannessMode, 1)
        .set(kSupportedEndiannessMode1, 1)
        .set(kOperations, 0b1111)
        .set(kSizeQp, 4 | 8);
  } else if (kind == 4) {
    using namespace roce_cap;
    out.set(kSwRRoceSrcUdpPort, 1).set(kRoceVersion, 0b101).set(kRRoceDestUdpPort, 4791);
    out.set(kRRoceMinSrcUdpPort, 0xc000)
        .set(kRRoceMaxSrcUdpPort, 0xffff)
        .set(kRoceAddressTableSize, nic::kGidTableSize);
  }
}

void query_roce_address(fabric::HostId host, std::uint32_t index, const Bits& out) {
  require(index < nic::kGids, EINVAL, "no such address");
  out.set_bytes(roce_addr::kSourceL3Address, nic::gid_of(host, index));
  out.set_bytes(roce_addr::kSourceMac, nic::mac_of(host));
  out.set(roce_addr::kRoceL3Type, nic::is_ipv4(index) ? 0 : 1);
  out.set(roce_addr::kRoceVersion, nic::framing_of(index) == fabric::Framing::kRoceV1 ? 0 : 2);
}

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
      .ignore_overrun = fields.get<bool>(cqc::kOi)};
  spec.ring = uses.range(in.get(command::kCqUmemId), in.get<std::uint64_t>(command::kCqUmemOffset),
                         std::uint64_t{spec.collapsed ? 1 : spec.entries} * spec.cqe_size);
  return {Kind::kCq, context.nic().create_cq(spec), uses.handles};
}

Object create_qp(Context& context, const Bits& in) {
  constexpr std::uint32_t kRegularReceiveQueue = 0;
  constexpr std::uint32_t kNoReceiveQueue = 3;
  const Bits fields = in.at(command::kQpc);
  const std::uint32_t receive_type = fields.get(qpc::kRqType);
  if (fields.get(qpc::kSt) != 0) context.refuse("a QP that is not RC");
  if (fields.get(qpc::kSendDbrMode) != 0) context.refuse("a QP without a doorbell record");
  if (receive_type != kRegularReceiveQueue && receive_type != kNoReceiveQueue)
    context.refuse("a shared receive queue");
  Uses uses(context.objects());
  nic::QpSpec spec{.space = &context.space(),
                   .pd = uses.number(Kind::kPd, fields.get(qpc::kPd)),
                   .user_index = fields.get(qpc::kUserIndex),
                   .doorbell_record =
                       uses.range(fields.get(qpc::kDbrUmemId), fields.get<std::uint64_t>(qpc::kDbrAddr), 8)};
  if (!fields.get<bool>(qpc::kNoSq)) {
    spec.uar = context.objects().get(context.objects().find(Kind::kUar, fields.get(qpc::kUarPage))).number;
    spec.send_cq = uses.number(Kind::kCq, fields.get(qpc::kCqnSnd));
    spec.send_blocks = 1U << fields.get(qpc::kLogSqSize);
  }
  if (receive_type == kRegularReceiveQueue) {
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

// Bits of opt_param_mask, with the rights that they select.
struct Right {
  std::uint32_t parameter;
  Field field;
  nic::Access access;
};
constexpr std::array<Right, 3> kRights{{{1U << 1, qpc::kRre, nic::kRemoteRead},
                                        {1U << 2, qpc::kRae, nic::kRemoteAtomic},
                                        {1U << 3, qpc::kRwe, nic::kRemoteWrite}}};
constexpr std::uint32_t kRnrTimeoutParameter = 1U << 6;

// Unlike the kernel's verb, the firmware resolves nothing: packets for a wrong address are simply lost.
nic::Path read_path(const Bits& fields) {
  nic::Path path{.flow_label = fields.get(ads::kFlowLabel),
                 .udp_source_port = fields.get<std::uint16_t>(ads::kUdpSport),
                 .gid_index = fields.get<std::uint8_t>(ads::kSrcAddrIndex),
                 .traffic_class = static_cast<std::uint8_t>(fields.get(ads::kDscp) << 2),
                 .service_level = fields.get<std::uint8_t>(ads::kEthPrio),
                 .hop_limit = fields.get<std::uint8_t>(ads::kHopLimit)};
  fields.get_bytes(ads::kRgidRip, path.remote_gid);
  nic::Mac mac{};
  fields.get_bytes(ads::kRmac, mac);
  if (mac != nic::mac_of(nic::host_of(path.remote_gid, path.gid_index))) path.remote_gid = {};
  return path;
}

void modify_qp(Context& context, const nic::QueuePair& qp, std::uint32_t opcode, const Bits& in) {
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
  const auto move = [&](QpState from, QpState to) {
    require(qp.state() == from, EINVAL, "the QP is in another state");
    context.nic().modify_qp(qp.number(), to, attributes);
  };
  switch (opcode) {
    case kRst2InitQp: return move(QpState::kReset, QpState::kInit);
    case kInit2InitQp: return move(QpState::kInit, QpState::kInit);
    case kInit2RtrQp:
      attributes.path = read_path(path);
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
    case kRts2RtsQp: return move(QpState::kReadyToSend, QpState::kReadyToSend);
    case k2ErrQp: return move(qp.state(), QpState::kError);
    case k2RstQp: return move(qp.state(), QpState::kReset);
    default: context.refuse(fmt::format("DEVX command {:#x}", opcode));
  }
}

void query_qp(const nic::QueuePair& qp, const Bits& fields) {
  constexpr std::uint64_t kErrorState = 6;
  const nic::QpAttributes& attributes = qp.attributes();
  fields.set(qpc::kState,
             qp.state() == QpState::kError ? kErrorState : static_cast<std::uint64_t>(qp.state()));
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
  path.set(ads::kHopLimit, attributes.path.hop_limit).set(ads::kUdpSport, attributes.path.udp_source_port);
  path.set(ads::kDscp, attributes.path.traffic_class >> 2)
      .set_bytes(ads::kRgidRip, attributes.path.remote_gid);
}

}  // namespace

void devx_register_umem(Context& context, Ioctl& ioctl) {
  Object umem{.kind = Kind::kUmem,
              .number = context.nic().allocate_umem(),
              .address = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR),
              .length = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN)};
  if (ioctl.has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD)) context.refuse("dma-buf memory");
  require(umem.length > 0, EINVAL, "the umem is empty");
  context.require_pinnable(umem.address, umem.length);
  ioctl.output(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem.number);
  ioctl.output_handle(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, context.objects().add(std::move(umem)));
}

// Libraries probe with these, so a refusal is not worth a warning.
void devx_general(Context& context, Ioctl& ioctl) {
  run_command(ioctl, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT,
              [&](const Bits& in, const Bits& out) {
                const std::uint32_t opcode = in.get(command::kOpcode);
                if (opcode == kQueryHcaCap)
                  return query_capabilities(in.get(command::kOpMod) >> 1, out.at(command::kCapability));
                require(opcode == kQueryRoceAddress, EOPNOTSUPP, "no such command");
                query_roce_address(context.nic().id(), in.get(command::kRoceAddressIndex),
                                   out.at(command::kRoceAddress));
              });
}

void devx_create(Context& context, Ioctl& ioctl) {
  run_command(ioctl, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
              [&](const Bits& in, const Bits& out) {
                const std::uint32_t opcode = in.get(command::kOpcode);
                if (opcode != kCreateCq && opcode != kCreateQp)
                  context.refuse(fmt::format("DEVX command {:#x}", opcode));
                Object object = opcode == kCreateCq ? create_cq(context, in) : create_qp(context, in);
                out.set(command::kNumber, object.number);
                ioctl.output_handle(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
                                    context.objects().add(std::move(object)));
              });
}

// The two methods number their attributes alike.
void devx_modify_or_query(Context& context, Ioctl& ioctl) {
  const Object& object = context.objects().get(ioctl.value(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
  run_command(ioctl, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT,
              [&](const Bits& in, const Bits& out) {
                const std::uint32_t opcode = in.get(command::kOpcode);
                if (object.kind != Kind::kQp) context.refuse(fmt::format("DEVX command {:#x}", opcode));
                require(in.get(command::kNumber) == object.number, EINVAL,
                        "the command names another object");
                const nic::QueuePair& qp = *context.nic().find_qp(object.number);
                if (opcode == kQueryQp) return query_qp(qp, out.at(command::kQpc));
                modify_qp(context, qp, opcode, in);
              });
}

}  // namespace verbatim::process::uverbs
