// The DEVX methods, which pass firmware commands through, and the commands that only ask.
#include "emu/kernel/devx/devx.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "emu/kernel/uverbs/identity.hpp"

namespace verbatim::kernel::uverbs {
namespace {

using namespace devx;
using Kind = Object::Kind;

constexpr std::uint8_t kBadOpcode = 0x2;
constexpr std::uint8_t kBadParameter = 0x3;

// The firmware's refusal reaches the caller as EREMOTEIO, with a status in the reply. What only
// this device lacks is EOPNOTSUPP, as for verbs.
template <class Run>
void run_command(Ioctl& ioctl, Ioctl::Id input, Ioctl::Id output, Run run) {
  std::vector<std::uint8_t> in = ioctl.bytes(input);
  std::vector<std::uint8_t> out(ioctl.capacity(output));
  require(in.size() >= 16 && out.size() >= 16, EINVAL, "a mailbox is too short");
  std::uint8_t status = 0;
  try {
    run(Bits(in), Bits(out));
  } catch (const nic::CommandError& error) {
    if (error.code() == EOPNOTSUPP) throw;
    status = error.code() == ENOSYS ? kBadOpcode : kBadParameter;
  }
  Bits(out).set(command::kStatus, status);
  ioctl.output_bytes(output, std::as_bytes(std::span(out)));
  require(status == 0, EREMOTEIO, "the firmware refused the command");
}

void query_capabilities(const nic::Nic& nic, std::uint32_t kind, const Bits& out) {
  if (kind == 0) {
    using namespace hca_cap;
    const std::uint64_t ethernet = nic.is_infiniband() ? 0 : 1;
    out.set(kLogMaxSrqSz, log_of(nic::kMostQueueEntries)).set(kLogMaxSrq, 23).set(kLogMaxRmp, 23);
    out.set(kUc, 1).set(kUd, 1).set(kDct, 1).set(kCd, 1).set(kMaxWqeSzSqDc, nic::kLargestSendWqe);
    out.set(kLogMaxRaReqDc, log_of(nic::kMostReads)).set(kLogMaxRaResDc, log_of(nic::kMostReads));
    out.set(kRts2RtsQpUdpSport, ethernet).set(kCompactAddressVector, 1 - ethernet);
    out.set(kUmrModifyEntitySizeDisabled, 1).set(kUmrModifyAtomicDisabled, 1);
    out.set(kDeviceFrequencyMhz, kCoreClockKhz / 1000).set(kDeviceFrequencyKhz, kCoreClockKhz);
    out.set(kLogMaxQpSz, log_of(nic::kMostQueueEntries))
        .set(kLogMaxQp, kLogMostQps)
        .set(kLogMaxCqSz, log_of(nic::kMostCqes));
    out.set(kLogMaxCq, 24)
        .set(kLogMaxMkey, 24)
        .set(kLogMaxPd, 23)
        .set(kLogMaxMsg, log_of(nic::kLargestMessage));
    out.set(kLogMaxRaReqQp, log_of(nic::kMostReads)).set(kLogMaxRaResQp, log_of(nic::kMostReads));
    out.set(kPortType, ethernet)
        .set(kNumPorts, 1)
        .set(kCqeVersion, 1)
        .set(kRoce, ethernet)
        .set(kAtomic, 1)
        .set(kCqOi, 1)
        .set(kRc, 1);
    out.set(kMaxIndirection, 1).set(kFixedBufferSize, 1);
    out.set(kLogPgSz, 12).set(kBf, 1).set(kLogBfRegSize, 9);
    out.set(kMaxWqeSzSq, nic::kLargestSendWqe).set(kMaxWqeSzRq, nic::kLargestReceiveWqe);
  } else if (kind == 3) {
    // Compare-and-swap and fetch-and-add, plain and masked, of 4 and 8 bytes.
    using namespace atomic_caps;
    out.set(kReq8BEndiannessMode, 1)
        .set(kSupportedEndiannessMode1, 1)
        .set(kOperations, 0b1111)
        .set(kSizeQp, 4 | 8)
        .set(kSizeDc, 4 | 8);
  } else if (kind == 4) {
    using namespace roce_cap;
    out.set(kSwRRoceSrcUdpPort, 1).set(kRoceVersion, 0b101).set(kRRoceDestUdpPort, 4791);
    out.set(kRRoceMinSrcUdpPort, 0xc000)
        .set(kRRoceMaxSrcUdpPort, 0xffff)
        .set(kRoceAddressTableSize, nic::kGidTableSize);
  }
}

void query_roce_address(const nic::Nic& nic, std::uint32_t index, const Bits& out) {
  const std::optional<nic::GidKind> kind = nic.gids().at(index);
  if (!kind || nic.is_infiniband()) throw nic::CommandError(EINVAL, "no such address");
  out.set_bytes(roce_addr::kSourceL3Address, nic::gid_of(nic.id(), *kind));
  out.set_bytes(roce_addr::kSourceMac, nic::mac_of(nic.id()));
  out.set(roce_addr::kRoceL3Type, is_ipv4(*kind) ? 0 : 1).set(roce_addr::kRoceVersion, is_v2(*kind) ? 2 : 0);
}

void query(const nic::Nic& nic, const Bits& in, const Bits& out) {
  switch (in.get(command::kOpcode)) {
    case kQueryHcaCap:
      return query_capabilities(nic, in.get(command::kOpMod) >> 1, out.at(command::kCapability));
    case kQueryRoceAddress:
      return query_roce_address(nic, in.get(command::kRoceAddressIndex), out.at(command::kRoceAddress));
    case kQueryHcaVportContext:
      require(nic.is_infiniband(), EINVAL, "the port is not InfiniBand");
      out.set(command::kVportLid, nic::lid_of(nic.id()));
      return;
    case kQueryLag: return;  // all zeros: the port is in no bond
    default: throw nic::CommandError(ENOSYS, "no such command");
  }
}

}  // namespace

void devx_register_umem(Context& context, Ioctl& ioctl) {
  Object umem{.kind = Kind::kUmem,
              .number = context.nic().allocate_umem(),
              .address = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR),
              .length = ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN)};
  require(umem.length > 0, EINVAL, "the umem is empty");
  if (ioctl.has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD)) {
    umem.address =
        context.pin_dma_buf(ioctl.value(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD), umem.address, umem.length);
  } else {
    context.require_pinnable(
        umem.address, umem.length,
        (ioctl.input_or<std::uint32_t>(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, 0) & IBV_ACCESS_LOCAL_WRITE) != 0);
  }
  ioctl.output(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem.number);
  ioctl.output_handle(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, context.objects().add(std::move(umem)));
}

// Libraries probe with these, so a refusal is not worth a warning.
void devx_general(Context& context, Ioctl& ioctl) {
  run_command(ioctl, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT,
              [&](const Bits& in, const Bits& out) { query(context.nic(), in, out); });
}

void devx_create(Context& context, Ioctl& ioctl) {
  run_command(ioctl, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
              [&](const Bits& in, const Bits& out) {
                Object object = create(context, in);
                const bool is_key = object.kind == Kind::kMemoryWindow;
                out.set(command::kNumber, is_key ? object.number >> 8 : object.number);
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
                if (opcode == kQueryQp) return devx::query_qp(qp, out.at(command::kQpc));
                devx::modify_qp(context, qp, in);
              });
}

void devx_subscribe(Context& context, Ioctl& ioctl) {
  if (!ioctl.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE))
    context.refuse("DEVX events of the whole device");
  if (ioctl.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM)) context.refuse("DEVX events through an eventfd");
  const Object& object = context.objects().get(ioctl.value(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE));
  EventFile& file = context.events().devx_file(context.space().pid(),
                                               ioctl.value(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE));
  const auto cookie = ioctl.input_or<std::uint64_t>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, 0);
  const std::vector<std::uint8_t> types = ioctl.bytes(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
  if (object.kind == Kind::kCq) context.nic().cq(object.number).enable_notification();
  for (std::size_t at = 0; at + 1 < types.size(); at += 2)
    context.events().subscribe(object.kind, object.number,
                               static_cast<std::uint16_t>(types[at] | types[at + 1] << 8), file, cookie);
}

}  // namespace verbatim::kernel::uverbs
