// Firmware commands as DEVX passes them. Fields have their names
// from mlx5_ifc.h. gdaki keeps a table of its own on purpose: if the two shared one, a wrong offset would go
// unseen.
#pragma once

#include "emu/kernel/bits.hpp"

namespace verbatim::kernel::uverbs {

namespace command {
inline constexpr Field kOpcode{0, 16}, kOpMod{0x30, 16}, kNumber{0x48, 24}, kOptParamMask{0x80, 32};
inline constexpr Field kStatus{0, 8};
inline constexpr Field kCqUmemOffset{0x280, 64}, kCqUmemId{0x2c0, 32};
inline constexpr Field kWqUmemOffset{0x800, 64}, kWqUmemId{0x840, 32};
inline constexpr Field kRoceAddressIndex{0x40, 16};
inline constexpr std::size_t kCqc = 0x80, kQpc = 0xc0, kCapability = 0x80, kRoceAddress = 0x80, kDctc = 0x80,
                             kRmpWq = 0x280;
inline constexpr Field kOptParamMask95To32{0x840, 64}, kVportLid{0x380, 16};
}  // namespace command

namespace mkc {
inline constexpr std::size_t kContext = 0x80, kEntries = 0x880, kEntryBits = 0x80;
inline constexpr Field kEntryCount{0x300, 32};
inline constexpr Field kFree{0x01, 1}, kAccessMode4To2{0x03, 3}, kA{0x11, 1}, kRw{0x12, 1}, kRr{0x13, 1},
    kLw{0x14, 1}, kAccessMode1To0{0x16, 2}, kMkey7To0{0x38, 8}, kPd{0x68, 24}, kStartAddr{0x80, 64},
    kLen{0xc0, 64}, kLogEntitySize{0x1db, 5};
inline constexpr Field kEntryMkey{0x20, 32}, kEntryAddress{0x40, 64};
}  // namespace mkc

namespace cqc {
inline constexpr Field kCqeSz{0x08, 3}, kCc{0x0b, 1}, kOi{0x0e, 1}, kCqeCompEn{0x11, 1}, kDbrUmemId{0x20, 32},
    kLogCqSize{0x63, 5}, kDbrAddr{0x1c0, 64};
}  // namespace cqc

namespace qpc {
inline constexpr Field kState{0, 4}, kSt{0x08, 8}, kPd{0x28, 24}, kMtu{0x40, 3}, kLogRqSize{0x49, 4},
    kLogRqStride{0x4d, 3}, kNoSq{0x50, 1}, kLogSqSize{0x51, 4}, kUarPage{0x68, 24}, kSendDbrMode{0x80, 2},
    kUserIndex{0x88, 24}, kRemoteQpn{0xa8, 24}, kLogSraMax{0x388, 3}, kRetryCount{0x38d, 3},
    kRnrRetry{0x390, 3}, kNextSendPsn{0x3c8, 24}, kCqnSnd{0x3e8, 24}, kLogRraMax{0x488, 3}, kRre{0x490, 1},
    kRwe{0x491, 1}, kRae{0x492, 1}, kMinRnrNak{0x4a3, 5}, kNextRcvPsn{0x4a8, 24}, kCqnRcv{0x4e8, 24},
    kDbrAddr{0x500, 64}, kQkey{0x540, 32}, kRqType{0x565, 3}, kSrqn{0x568, 24}, kDbrUmemId{0x720, 32};
inline constexpr std::size_t kPrimaryAddressPath = 0xc0;
}  // namespace qpc

namespace dctc {
inline constexpr Field kUserIndex{0x28, 24}, kCqn{0x48, 24}, kRre{0x6c, 1}, kRwe{0x6d, 1}, kRae{0x6e, 1},
    kMinRnrNak{0x93, 5}, kSrqn{0xa8, 24}, kPd{0xc8, 24}, kDcAccessKey{0x100, 64}, kMtu{0x145, 3},
    kMyAddrIndex{0x168, 8};
}  // namespace dctc

namespace wq {
inline constexpr Field kWqType{0, 4}, kLwm{0x30, 16}, kPd{0x48, 24}, kDbrAddr{0x80, 64},
    kLogWqStride{0x10c, 4}, kLogWqSz{0x11b, 5}, kDbrUmemId{0x140, 32}, kWqUmemId{0x160, 32},
    kWqUmemOffset{0x180, 64};
}  // namespace wq

namespace ads {
inline constexpr Field kGrh{0x28, 1}, kRlid{0x30, 16}, kTclass{0x64, 8}, kSl{0x124, 4};
inline constexpr Field kAckTimeout{0x40, 5}, kSrcAddrIndex{0x48, 8}, kHopLimit{0x58, 8}, kFlowLabel{0x6c, 20},
    kDscp{0x10a, 6}, kUdpSport{0x110, 16}, kEthPrio{0x121, 3}, kVhcaPortNum{0x128, 8};
inline constexpr std::size_t kRgidRip = 0x80, kRmac = 0x130;
}  // namespace ads

namespace hca_cap {
inline constexpr Field kLogMaxQpSz{0x88, 8}, kLogMaxQp{0x9b, 5}, kLogMaxCqSz{0xc8, 8}, kLogMaxCq{0xdb, 5},
    kLogMaxMkey{0xea, 6}, kLogMaxRaReqQp{0x14a, 6}, kLogMaxRaResQp{0x15a, 6}, kPortType{0x1b6, 2},
    kNumPorts{0x1b8, 8}, kLogMaxMsg{0x1c3, 5}, kCqeVersion{0x1fc, 4}, kRoce{0x21d, 1}, kAtomic{0x21e, 1},
    kCqOi{0x220, 1}, kRc{0x23f, 1}, kLogPgSz{0x258, 8}, kBf{0x260, 1}, kLogBfRegSize{0x26b, 5},
    kMaxWqeSzSq{0x290, 16}, kMaxWqeSzRq{0x2b0, 16}, kLogMaxPd{0x32b, 5};
inline constexpr Field kLogMaxSrqSz{0x80, 8}, kLogMaxSrq{0xab, 5}, kLogMaxRaReqDc{0x12a, 6},
    kLogMaxRaResDc{0x13a, 6}, kRts2RtsQpUdpSport{0x151, 1}, kCompactAddressVector{0x200, 1},
    kUmrModifyEntitySizeDisabled{0x207, 1}, kUmrModifyAtomicDisabled{0x208, 1}, kDct{0x21a, 1}, kCd{0x22c, 1},
    kUd{0x23d, 1}, kUc{0x23e, 1}, kMaxWqeSzSqDc{0x2d0, 16}, kLogMaxRmp{0x383, 5}, kMaxIndirection{0x100, 8},
    kFixedBufferSize{0x108, 1}, kDeviceFrequencyMhz{0x4c0, 32}, kDeviceFrequencyKhz{0x4e0, 32};
}  // namespace hca_cap

namespace atomic_caps {
inline constexpr Field kReq8BEndiannessMode{0x40, 2}, kSupportedEndiannessMode1{0x46, 1},
    kOperations{0x90, 16}, kSizeQp{0xb0, 16}, kSizeDc{0xd0, 16};
}  // namespace atomic_caps

namespace roce_cap {
inline constexpr Field kSwRRoceSrcUdpPort{0x04, 1}, kRoceVersion{0x98, 8}, kRRoceDestUdpPort{0xb0, 16},
    kRRoceMaxSrcUdpPort{0xc0, 16}, kRRoceMinSrcUdpPort{0xd0, 16}, kRoceAddressTableSize{0xf0, 16};
}  // namespace roce_cap

namespace roce_addr {
inline constexpr Field kRoceL3Type{0xd4, 4}, kRoceVersion{0xd8, 8};
inline constexpr std::size_t kSourceL3Address = 0, kSourceMac = 0x90;
}  // namespace roce_addr

}  // namespace verbatim::kernel::uverbs
