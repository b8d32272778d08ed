// The opcodes and layouts of the mlx5 firmware commands that programs send through DEVX. Names follow
// mlx5_ifc.h in Linux and rdma-core. A Field is {offset, width}. All offsets and sizes are in bits.
//
// gdaki keeps its own copy of these layouts, because with a shared copy no test would catch a wrong offset.
#pragma once

#include <cstddef>
#include <cstdint>

#include "emu/kernel/bit_view.hpp"

namespace verbatim::kernel::devx {

enum Opcode : std::uint16_t {
  kQueryHcaCap = 0x100,
  kCreateMkey = 0x200,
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
  kCreateDct = 0x710,
  kQueryRoceAddress = 0x760,
  kQueryHcaVportContext = 0x762,
  kAllocPd = 0x800,
  kAttachToMcg = 0x806,
  kQueryLag = 0x842,
  kCreateRmp = 0x90c,
};

// The start of every command's input and output.
namespace header {
inline constexpr Field kOpcode{0x00, 16};        // input
inline constexpr Field kOpMod{0x30, 16};         // input
inline constexpr Field kStatus{0x00, 8};         // output
inline constexpr Field kObjectNumber{0x48, 24};  // the QPN, CQN or the like, in either direction
}  // namespace header

// The next namespaces say where each command holds its arguments and results. The structures that the
// commands embed, such as the QP context, come after them.

namespace query_hca_cap_out {
inline constexpr std::size_t kCapability = 0x80;
}  // namespace query_hca_cap_out

namespace query_roce_address_in {
inline constexpr Field kRoceAddressIndex{0x40, 16};
}  // namespace query_roce_address_in

namespace query_roce_address_out {
inline constexpr std::size_t kRoceAddress = 0x80;
}  // namespace query_roce_address_out

namespace query_hca_vport_context_out {
inline constexpr Field kLid{0x380, 16};
}  // namespace query_hca_vport_context_out

namespace create_mkey_in {
inline constexpr std::size_t kMkc = 0x80;
inline constexpr Field kEntryCount{0x300, 32};  // translations_octword_actual_size
inline constexpr std::size_t kEntries = 0x880;  // klm_pas_mtt
}  // namespace create_mkey_in

namespace create_cq_in {
inline constexpr std::size_t kCqc = 0x80;
inline constexpr Field kCqUmemOffset{0x280, 64};
inline constexpr Field kCqUmemId{0x2c0, 32};
}  // namespace create_cq_in

namespace create_rmp_in {
inline constexpr std::size_t kWq = 0x280;
}  // namespace create_rmp_in

namespace create_dct_in {
inline constexpr std::size_t kDctc = 0x80;
}  // namespace create_dct_in

namespace create_qp_in {
inline constexpr std::size_t kQpc = 0xc0;
inline constexpr Field kWqUmemOffset{0x800, 64};
inline constexpr Field kWqUmemId{0x840, 32};
}  // namespace create_qp_in

// All QP state transitions have this layout.
namespace modify_qp_in {
inline constexpr Field kOptParamMask{0x80, 32};
inline constexpr std::size_t kQpc = 0xc0;
inline constexpr Field kOptParamMask95To32{0x840, 64};
}  // namespace modify_qp_in

namespace query_qp_out {
inline constexpr std::size_t kQpc = 0xc0;
}  // namespace query_qp_out

namespace attach_to_mcg_in {
inline constexpr std::size_t kMulticastGid = 0x80;
}  // namespace attach_to_mcg_in

// The memory key context.
namespace mkc {
inline constexpr Field kFree{0x01, 1};
inline constexpr Field kAccessMode4To2{0x03, 3};
inline constexpr Field kA{0x11, 1};   // allows atomics
inline constexpr Field kRw{0x12, 1};  // allows remote writes
inline constexpr Field kRr{0x13, 1};  // allows remote reads
inline constexpr Field kLw{0x14, 1};  // allows local writes
inline constexpr Field kAccessMode1To0{0x16, 2};
inline constexpr Field kMkey7To0{0x38, 8};
inline constexpr Field kPd{0x68, 24};
inline constexpr Field kStartAddr{0x80, 64};
inline constexpr Field kLen{0xc0, 64};
inline constexpr Field kLogEntitySize{0x1db, 5};
// The access mode of an indirect key whose entries all cover the same size.
inline constexpr std::uint32_t kAccessModeKsm = 3;
}  // namespace mkc

// One entry of a KSM key.
namespace ksm {
inline constexpr Field kMkey{0x20, 32};
inline constexpr Field kAddress{0x40, 64};
inline constexpr std::size_t kEntryBits = 0x80;
}  // namespace ksm

// The CQ context.
namespace cqc {
inline constexpr Field kCqeSz{0x08, 3};
inline constexpr Field kCc{0x0b, 1};  // collapsed
inline constexpr Field kOi{0x0e, 1};  // ignores overruns
inline constexpr Field kCqeCompEn{0x11, 1};
inline constexpr Field kDbrUmemId{0x20, 32};
inline constexpr Field kLogCqSize{0x63, 5};
inline constexpr Field kDbrAddr{0x1c0, 64};
}  // namespace cqc

// The QP context.
namespace qpc {
inline constexpr Field kState{0x00, 4};
inline constexpr Field kSt{0x08, 8};  // the service type
inline constexpr Field kPd{0x28, 24};
inline constexpr Field kMtu{0x40, 3};
inline constexpr Field kLogRqSize{0x49, 4};
inline constexpr Field kLogRqStride{0x4d, 3};
inline constexpr Field kNoSq{0x50, 1};
inline constexpr Field kLogSqSize{0x51, 4};
inline constexpr Field kUarPage{0x68, 24};
inline constexpr Field kSendDbrMode{0x80, 2};
inline constexpr Field kUserIndex{0x88, 24};
inline constexpr Field kRemoteQpn{0xa8, 24};
inline constexpr Field kLogSraMax{0x388, 3};  // outstanding reads and atomics as the requester
inline constexpr Field kRetryCount{0x38d, 3};
inline constexpr Field kRnrRetry{0x390, 3};
inline constexpr Field kNextSendPsn{0x3c8, 24};
inline constexpr Field kCqnSnd{0x3e8, 24};
inline constexpr Field kLogRraMax{0x488, 3};  // outstanding reads and atomics as the responder
inline constexpr Field kRre{0x490, 1};        // allows remote reads
inline constexpr Field kRwe{0x491, 1};        // allows remote writes
inline constexpr Field kRae{0x492, 1};        // allows remote atomics
inline constexpr Field kMinRnrNak{0x4a3, 5};
inline constexpr Field kNextRcvPsn{0x4a8, 24};
inline constexpr Field kCqnRcv{0x4e8, 24};
inline constexpr Field kDbrAddr{0x500, 64};
inline constexpr Field kQkey{0x540, 32};
inline constexpr Field kRqType{0x565, 3};
inline constexpr Field kSrqn{0x568, 24};
inline constexpr Field kDbrUmemId{0x720, 32};
inline constexpr std::size_t kPrimaryAddressPath = 0xc0;  // an `ads`
// The values of kSt and of kRqType.
enum ServiceType : std::uint8_t { kStRc = 0, kStUc = 1, kStUd = 2, kStDci = 5 };
enum RqType : std::uint8_t { kRegularRq = 0, kSharedRq = 1, kZeroSizeRq = 3 };
}  // namespace qpc

// The address path within a QP context.
namespace ads {
inline constexpr Field kGrh{0x28, 1};
inline constexpr Field kRlid{0x30, 16};
inline constexpr Field kAckTimeout{0x40, 5};
inline constexpr Field kSrcAddrIndex{0x48, 8};
inline constexpr Field kHopLimit{0x58, 8};
inline constexpr Field kTclass{0x64, 8};
inline constexpr Field kFlowLabel{0x6c, 20};
inline constexpr Field kDscp{0x10a, 6};
inline constexpr Field kUdpSport{0x110, 16};
inline constexpr Field kEthPrio{0x121, 3};
inline constexpr Field kSl{0x124, 4};
inline constexpr Field kVhcaPortNum{0x128, 8};
inline constexpr std::size_t kRgidRip = 0x80;  // 16 bytes
inline constexpr std::size_t kRmac = 0x130;    // 6 bytes
}  // namespace ads

// The context of a DC target.
namespace dctc {
inline constexpr Field kUserIndex{0x28, 24};
inline constexpr Field kCqn{0x48, 24};
inline constexpr Field kRre{0x6c, 1};
inline constexpr Field kRwe{0x6d, 1};
inline constexpr Field kRae{0x6e, 1};
inline constexpr Field kMinRnrNak{0x93, 5};
inline constexpr Field kSrqn{0xa8, 24};
inline constexpr Field kPd{0xc8, 24};
inline constexpr Field kDcAccessKey{0x100, 64};
inline constexpr Field kMtu{0x145, 3};
inline constexpr Field kMyAddrIndex{0x168, 8};
}  // namespace dctc

// The work queue of a receive memory pool (RMP), which is the firmware's name for an SRQ.
namespace wq {
inline constexpr Field kWqType{0x00, 4};
inline constexpr Field kLwm{0x30, 16};  // the limit watermark
inline constexpr Field kPd{0x48, 24};
inline constexpr Field kDbrAddr{0x80, 64};
inline constexpr Field kLogWqStride{0x10c, 4};
inline constexpr Field kLogWqSz{0x11b, 5};
inline constexpr Field kDbrUmemId{0x140, 32};
inline constexpr Field kWqUmemId{0x160, 32};
inline constexpr Field kWqUmemOffset{0x180, 64};
// The values of kWqType. Higher ones are striding receive queues.
enum Type : std::uint8_t { kLinkedList = 0, kCyclic = 1 };
}  // namespace wq

// The general capabilities.
namespace hca_cap {
inline constexpr Field kLogMaxSrqSz{0x80, 8};
inline constexpr Field kLogMaxQpSz{0x88, 8};
inline constexpr Field kLogMaxQp{0x9b, 5};
inline constexpr Field kLogMaxSrq{0xab, 5};
inline constexpr Field kLogMaxCqSz{0xc8, 8};
inline constexpr Field kLogMaxCq{0xdb, 5};
inline constexpr Field kLogMaxMkey{0xea, 6};
inline constexpr Field kMaxIndirection{0x100, 8};
inline constexpr Field kFixedBufferSize{0x108, 1};
inline constexpr Field kLogMaxRaReqDc{0x12a, 6};
inline constexpr Field kLogMaxRaResDc{0x13a, 6};
inline constexpr Field kLogMaxRaReqQp{0x14a, 6};
inline constexpr Field kRts2RtsQpUdpSport{0x151, 1};
inline constexpr Field kLogMaxRaResQp{0x15a, 6};
inline constexpr Field kPortType{0x1b6, 2};
inline constexpr Field kNumPorts{0x1b8, 8};
inline constexpr Field kLogMaxMsg{0x1c3, 5};
inline constexpr Field kCqeVersion{0x1fc, 4};
inline constexpr Field kCompactAddressVector{0x200, 1};
inline constexpr Field kUmrModifyEntitySizeDisabled{0x207, 1};
inline constexpr Field kUmrModifyAtomicDisabled{0x208, 1};
inline constexpr Field kDct{0x21a, 1};
inline constexpr Field kRoce{0x21d, 1};
inline constexpr Field kAtomic{0x21e, 1};
inline constexpr Field kCqOi{0x220, 1};
inline constexpr Field kCd{0x22c, 1};  // cross-channel operations
inline constexpr Field kUd{0x23d, 1};
inline constexpr Field kUc{0x23e, 1};
inline constexpr Field kRc{0x23f, 1};
inline constexpr Field kLogPgSz{0x258, 8};
inline constexpr Field kBf{0x260, 1};  // BlueFlame
inline constexpr Field kLogBfRegSize{0x26b, 5};
inline constexpr Field kMaxWqeSzSq{0x290, 16};
inline constexpr Field kMaxWqeSzRq{0x2b0, 16};
inline constexpr Field kMaxWqeSzSqDc{0x2d0, 16};
inline constexpr Field kLogMaxPd{0x32b, 5};
inline constexpr Field kLogMaxRmp{0x383, 5};
inline constexpr Field kDeviceFrequencyMhz{0x4c0, 32};
inline constexpr Field kDeviceFrequencyKhz{0x4e0, 32};
}  // namespace hca_cap

// The capabilities for atomic operations.
namespace atomic_caps {
inline constexpr Field kReq8BEndiannessMode{0x40, 2};
inline constexpr Field kSupportedEndiannessMode1{0x46, 1};
inline constexpr Field kOperations{0x90, 16};
inline constexpr Field kSizeQp{0xb0, 16};
inline constexpr Field kSizeDc{0xd0, 16};
}  // namespace atomic_caps

// The capabilities for RoCE.
namespace roce_cap {
inline constexpr Field kSwRRoceSrcUdpPort{0x04, 1};
inline constexpr Field kRoceVersion{0x98, 8};
inline constexpr Field kRRoceDestUdpPort{0xb0, 16};
inline constexpr Field kRRoceMaxSrcUdpPort{0xc0, 16};
inline constexpr Field kRRoceMinSrcUdpPort{0xd0, 16};
inline constexpr Field kRoceAddressTableSize{0xf0, 16};
}  // namespace roce_cap

// One entry of the GID table.
namespace roce_addr {
inline constexpr std::size_t kSourceL3Address = 0x00;  // 16 bytes
inline constexpr std::size_t kSourceMac = 0x90;        // 6 bytes
inline constexpr Field kRoceL3Type{0xd4, 4};
inline constexpr Field kRoceVersion{0xd8, 8};
}  // namespace roce_addr

}  // namespace verbatim::kernel::devx
