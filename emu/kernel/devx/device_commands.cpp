// The firmware commands that query the device: its capabilities and its addresses.
#include <array>

#include "emu/kernel/device_info.hpp"
#include "emu/kernel/devx/command.hpp"

namespace verbatim::kernel::devx {
namespace {

void write_general_capabilities(const nic::Nic& nic, const BitView& out) {
  using namespace hca_cap;
  constexpr std::uint32_t kLogBlueFlameRegisterBytes = 9;
  constexpr std::uint32_t kPortTypeEthernet = 1;  // InfiniBand is 0.

  // These flags say that a feature is present.
  for (const Field flag : {kRc, kUc, kUd, kDct, kAtomic, kCd, kCqOi, kBf, kFixedBufferSize}) out.set(flag, 1);
  // These two say what a UMR, which is a WQE that changes a memory key, cannot change.
  out.set(kUmrModifyEntitySizeDisabled, 1);
  out.set(kUmrModifyAtomicDisabled, 1);
  if (nic.is_infiniband()) {
    out.set(kCompactAddressVector, 1);
  } else {
    out.set(kPortType, kPortTypeEthernet);
    out.set(kRoce, 1);
    out.set(kRts2RtsQpUdpSport, 1);
  }

  out.set(kLogMaxQp, kLogMaxQps);
  out.set(kLogMaxCq, kLogMaxCqs);
  out.set(kLogMaxSrq, kLogMaxSrqs);
  out.set(kLogMaxRmp, kLogMaxSrqs);
  out.set(kLogMaxMkey, kLogMaxMkeys);
  out.set(kLogMaxPd, kLogMaxPds);

  out.set(kLogMaxQpSz, floor_log2(nic::kMaxQueueEntries));
  out.set(kLogMaxSrqSz, floor_log2(nic::kMaxQueueEntries));
  out.set(kLogMaxCqSz, floor_log2(nic::kMaxCqes));
  out.set(kLogMaxMsg, floor_log2(nic::kMaxMessageBytes));
  out.set(kMaxWqeSzSq, nic::kMaxSendWqeBytes);
  out.set(kMaxWqeSzSqDc, nic::kMaxSendWqeBytes);
  out.set(kMaxWqeSzRq, nic::kMaxReceiveWqeBytes);
  for (const Field read_limit : {kLogMaxRaReqQp, kLogMaxRaResQp, kLogMaxRaReqDc, kLogMaxRaResDc})
    out.set(read_limit, floor_log2(nic::kMaxReads));

  out.set(kNumPorts, 1);
  out.set(kCqeVersion, 1);
  out.set(kMaxIndirection, 1);
  out.set(kLogPgSz, kLogPageBytes);
  out.set(kLogBfRegSize, kLogBlueFlameRegisterBytes);
  out.set(kDeviceFrequencyMhz, kCoreClockKhz / 1000);
  out.set(kDeviceFrequencyKhz, kCoreClockKhz);
}

void write_atomic_capabilities(const BitView& out) {
  // Compare-and-swap and fetch-and-add, each plain and masked.
  constexpr std::uint32_t kSupportedOperations = 0b1111;
  constexpr std::uint32_t kSupportedSizesInBytes = 4 | 8;
  out.set(atomic_caps::kReq8BEndiannessMode, 1);
  out.set(atomic_caps::kSupportedEndiannessMode1, 1);
  out.set(atomic_caps::kOperations, kSupportedOperations);
  out.set(atomic_caps::kSizeQp, kSupportedSizesInBytes);
  out.set(atomic_caps::kSizeDc, kSupportedSizesInBytes);
}

void write_roce_capabilities(const BitView& out) {
  constexpr std::uint32_t kRoceV1AndV2 = 0b101;
  constexpr std::uint32_t kMinUdpSourcePort = 0xc000;
  constexpr std::uint32_t kMaxUdpSourcePort = 0xffff;
  out.set(roce_cap::kSwRRoceSrcUdpPort, 1);
  out.set(roce_cap::kRoceVersion, kRoceV1AndV2);
  out.set(roce_cap::kRRoceDestUdpPort, nic::kRoceV2Port);
  out.set(roce_cap::kRRoceMinSrcUdpPort, kMinUdpSourcePort);
  out.set(roce_cap::kRRoceMaxSrcUdpPort, kMaxUdpSourcePort);
  out.set(roce_cap::kRoceAddressTableSize, nic::kGidTableSize);
}

void query_hca_cap(Context& context, const BitView& in, const BitView& out) {
  enum CapabilityType : std::uint8_t { kGeneral = 0, kAtomics = 3, kRoce = 4 };
  // The low bit of op_mod chooses between the maximum and the current values, which are the same here.
  const std::uint32_t type = in.get(header::kOpMod) >> 1;
  const BitView capabilities = out.at(query_hca_cap_out::kCapability);
  switch (type) {
    case kGeneral: return write_general_capabilities(context.nic(), capabilities);
    case kAtomics: return write_atomic_capabilities(capabilities);
    case kRoce: return write_roce_capabilities(capabilities);
    default: return;  // An output of zeros says that the device has none of those features.
  }
}

void query_roce_address(Context& context, const BitView& in, const BitView& out) {
  enum L3Type : std::uint8_t { kIpv4 = 0, kIpv6 = 1 };
  enum RoceVersion : std::uint8_t { kV1 = 0, kV2 = 2 };
  const nic::Nic& nic = context.nic();
  const std::optional<nic::GidKind> kind = nic.gids().at(in.get(query_roce_address_in::kRoceAddressIndex));
  if (!kind || nic.is_infiniband()) throw nic::CommandError(EINVAL, "the port has no such RoCE address");
  const BitView address = out.at(query_roce_address_out::kRoceAddress);
  address.set_bytes(roce_addr::kSourceL3Address, nic::gid_of(nic.id(), *kind));
  address.set_bytes(roce_addr::kSourceMac, nic::mac_of(nic.id()));
  address.set(roce_addr::kRoceL3Type, is_ipv4(*kind) ? kIpv4 : kIpv6);
  address.set(roce_addr::kRoceVersion, is_v2(*kind) ? kV2 : kV1);
}

void query_hca_vport_context(Context& context, const BitView& /*in*/, const BitView& out) {
  require(context.nic().is_infiniband(), EINVAL, "the port is not InfiniBand");
  out.set(query_hca_vport_context_out::kLid, nic::lid_of(context.nic().id()));
}

// An output of zeros says that the port is not part of a bond.
void query_lag(Context& /*context*/, const BitView& /*in*/, const BitView& /*out*/) {}

}  // namespace

std::span<const Command> device_commands() {
  static constexpr auto kCommands = std::to_array<Command>({
      {.opcode = kQueryHcaCap, .general = query_hca_cap},
      {.opcode = kQueryRoceAddress, .general = query_roce_address},
      {.opcode = kQueryHcaVportContext, .general = query_hca_vport_context},
      {.opcode = kQueryLag, .general = query_lag},
  });
  return kCommands;
}

}  // namespace verbatim::kernel::devx
