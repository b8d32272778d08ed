// Builds well-formed DEVX calls for commands_fuzzer.cpp, with the firmware commands that they carry. The
// fields have the names of Linux's mlx5_ifc.h; see emu/kernel/devx/mlx5_ifc.hpp.
#pragma once

#include <rdma/mlx5_user_ioctl_cmds.h>

#include "emu/kernel/devx/mlx5_ifc.hpp"
#include "tests/fuzz/caller.hpp"

namespace verbatim::fuzz::devx {

using namespace kernel::devx;
using kernel::BitView;

// The input of one firmware command.
class Mailbox {
 public:
  explicit Mailbox(Opcode opcode) { set(header::kOpcode, opcode); }

  void set(kernel::Field field, std::uint64_t value) { BitView(bytes_).set(field, value); }
  BitView at(std::size_t offset_bits) { return BitView(bytes_, offset_bits); }

  Call to_general_call() const {
    return {MLX5_IB_OBJECT_DEVX,
            MLX5_IB_METHOD_DEVX_OTHER,
            {{MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, bytes_}, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT}};
  }
  Call to_create_call() const {
    return {MLX5_IB_OBJECT_DEVX_OBJ,
            MLX5_IB_METHOD_DEVX_OBJ_CREATE,
            {{MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, bytes_},
             MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
             MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE}};
  }
  Call to_modify_call(std::uint64_t handle) const {
    return {MLX5_IB_OBJECT_DEVX_OBJ,
            MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
            {{MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, bytes_},
             {MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, handle},
             MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT}};
  }

 private:
  // The longest command is CREATE_MKEY with two entries.
  std::array<std::uint8_t, (create_mkey_in::kEntries + 2 * ksm::kEntryBits) / 8> bytes_{};
};

inline constexpr unsigned kLogQueueEntries = 4;

// A UMEM is memory that DEVX commands can name as the place of their rings and doorbell records.
inline Call register_umem(Caller& /*caller*/) {
  return {MLX5_IB_OBJECT_DEVX_UMEM,
          MLX5_IB_METHOD_DEVX_UMEM_REG,
          {{MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, Caller::kBase},
           {MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, Caller::kMemoryBytes},
           MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE}};
}

inline Call allocate_pd(Caller& /*caller*/) { return Mailbox(kAllocPd).to_create_call(); }

// Creates an indirect memory key, whose two entries each map one page of an existing region.
inline Call create_mkey(Caller& caller) {
  constexpr std::size_t kEntryCount = 2;
  constexpr unsigned kLogEntryBytes = 12;
  Mailbox in(kCreateMkey);
  in.set(create_mkey_in::kEntryCount, kEntryCount);
  const BitView fields = in.at(create_mkey_in::kMkc);
  fields.set(mkc::kAccessMode1To0, mkc::kAccessModeKsm);
  fields.set(mkc::kPd, caller.pick_number(ObjectKind::kPd));
  for (const kernel::Field access : {mkc::kA, mkc::kRw, mkc::kRr, mkc::kLw}) fields.set(access, 1);
  fields.set(mkc::kStartAddr, Caller::kBase);
  fields.set(mkc::kLen, kEntryCount << kLogEntryBytes);
  fields.set(mkc::kLogEntitySize, kLogEntryBytes);
  const std::uint32_t key = caller.pick_number(ObjectKind::kMemoryRegion);
  for (std::size_t i = 0; i < kEntryCount; ++i) {
    const BitView entry = in.at(create_mkey_in::kEntries + i * ksm::kEntryBits);
    entry.set(ksm::kMkey, key);
    entry.set(ksm::kAddress, Caller::kBase + (i << kLogEntryBytes));
  }
  return in.to_create_call();
}

inline Call create_cq(Caller& caller) {
  Mailbox in(kCreateCq);
  const std::uint32_t umem = caller.pick_number(ObjectKind::kUmem);
  in.set(create_cq_in::kCqUmemId, umem);
  in.set(create_cq_in::kCqUmemOffset, caller.next_ring_offset());
  const BitView fields = in.at(create_cq_in::kCqc);
  fields.set(cqc::kDbrUmemId, umem);
  fields.set(cqc::kDbrAddr, caller.next_doorbell_record_offset());
  fields.set(cqc::kLogCqSize, kLogQueueEntries);
  fields.set(cqc::kCc, caller.input().read_below(2));
  return in.to_create_call();
}

// An RMP is the firmware's form of a shared receive queue.
inline Call create_rmp(Caller& caller) {
  Mailbox in(kCreateRmp);
  const std::uint32_t umem = caller.pick_number(ObjectKind::kUmem);
  const BitView fields = in.at(create_rmp_in::kWq);
  fields.set(wq::kWqType, caller.input().pick({wq::kLinkedList, wq::kCyclic}));
  fields.set(wq::kPd, caller.pick_number(ObjectKind::kPd));
  fields.set(wq::kDbrUmemId, umem);
  fields.set(wq::kDbrAddr, caller.next_doorbell_record_offset());
  fields.set(wq::kWqUmemId, umem);
  fields.set(wq::kWqUmemOffset, caller.next_ring_offset());
  fields.set(wq::kLogWqSz, kLogQueueEntries);
  fields.set(wq::kLogWqStride, 6);  // 64 bytes
  return in.to_create_call();
}

inline Call create_dct(Caller& caller) {
  Mailbox in(kCreateDct);
  const BitView fields = in.at(create_dct_in::kDctc);
  fields.set(dctc::kPd, caller.pick_number(ObjectKind::kPd));
  fields.set(dctc::kCqn, caller.pick_number(ObjectKind::kCq));
  fields.set(dctc::kSrqn, caller.pick_number(ObjectKind::kSrq));
  fields.set(dctc::kMtu, IBV_MTU_256);
  fields.set(dctc::kDcAccessKey, kQkey);
  for (const kernel::Field access : {dctc::kRre, dctc::kRwe, dctc::kRae}) fields.set(access, 1);
  return in.to_create_call();
}

inline Call create_qp(Caller& caller) {
  Mailbox in(kCreateQp);
  const std::uint32_t umem = caller.pick_number(ObjectKind::kUmem);
  in.set(create_qp_in::kWqUmemId, umem);
  in.set(create_qp_in::kWqUmemOffset, caller.next_ring_offset());
  const BitView fields = in.at(create_qp_in::kQpc);
  fields.set(qpc::kSt, caller.input().pick({qpc::kStRc, qpc::kStUc, qpc::kStUd, qpc::kStDci}));
  fields.set(qpc::kRqType, caller.input().pick({qpc::kRegularRq, qpc::kSharedRq, qpc::kZeroSizeRq}));
  fields.set(qpc::kPd, caller.pick_number(ObjectKind::kPd));
  fields.set(qpc::kUarPage, caller.pick_number(ObjectKind::kUar));
  fields.set(qpc::kCqnSnd, caller.pick_number(ObjectKind::kCq));
  fields.set(qpc::kCqnRcv, caller.pick_number(ObjectKind::kCq));
  fields.set(qpc::kDbrUmemId, umem);
  fields.set(qpc::kDbrAddr, caller.next_doorbell_record_offset());
  fields.set(qpc::kSrqn, caller.pick_number(ObjectKind::kSrq));
  fields.set(qpc::kNoSq, caller.input().read_below(2));
  fields.set(qpc::kLogSqSize, kLogQueueEntries);
  fields.set(qpc::kLogRqSize, kLogQueueEntries);
  fields.set(qpc::kLogRqStride, 2);  // 64 bytes, since this field counts in units of 16
  return in.to_create_call();
}

// By default, this moves a QP to its next state and connects it to the newest QP.
inline Call modify_qp(Caller& caller) {
  constexpr std::array kTransitionByState{kRst2InitQp, kInit2RtrQp, kRtr2RtsQp, kRts2RtsQp};
  constexpr fabric::HostId kOwnNic = 0;
  const CreatedObject object = caller.pick_object(ObjectKind::kQp);
  const nic::QueuePair* const qp = caller.context().nic().find_qp(object.number);
  const auto state = static_cast<std::size_t>(qp != nullptr ? qp->state() : nic::QpState::kReset);
  const Opcode next = kTransitionByState.at(state % kTransitionByState.size());

  // `next` is listed three times, to make it the likeliest choice.
  Mailbox in(caller.input().pick({next, next, next, kInit2InitQp, k2ErrQp, k2RstQp, kQueryQp}));
  in.set(header::kObjectNumber, object.number);
  const BitView fields = in.at(modify_qp_in::kQpc);
  for (const kernel::Field access : {qpc::kRre, qpc::kRwe, qpc::kRae}) fields.set(access, 1);
  fields.set(qpc::kQkey, kQkey);
  fields.set(qpc::kMtu, IBV_MTU_256);
  fields.set(qpc::kRemoteQpn, caller.pick_number(ObjectKind::kQp));
  const BitView path = fields.at(qpc::kPrimaryAddressPath);
  path.set(ads::kRlid, nic::lid_of(kOwnNic));
  path.set(ads::kAckTimeout, 2);  // 4.096 us * 2^2
  path.set_bytes(ads::kRgidRip, nic::gid_of(kOwnNic, /*ipv4=*/false));
  path.set_bytes(ads::kRmac, nic::mac_of(kOwnNic));
  return in.to_modify_call(object.handle);
}

inline Call query_device(Caller& caller) {
  constexpr std::size_t kOpModCount = 10;  // enough to reach every type of capability that has an answer
  Mailbox in(caller.input().pick({kQueryHcaCap, kQueryRoceAddress, kQueryHcaVportContext}));
  in.set(header::kOpMod, caller.input().read_below(kOpModCount));
  return in.to_general_call();
}

inline Call open_event_channel(Caller& caller) {
  return {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
          MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
          {{MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, caller.input().read_below(2)},
           MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE}};
}

inline Call subscribe_to_events(Caller& caller) {
  // Completion, communication established, CQ error, invalid request, last WQE reached, and SRQ limit.
  constexpr std::array<std::uint16_t, 6> kEventTypes{0x00, 0x02, 0x04, 0x10, 0x13, 0x14};
  const ObjectKind kind = caller.input().pick({ObjectKind::kCq, ObjectKind::kQp, ObjectKind::kSrq});
  return {MLX5_IB_OBJECT_DEVX,
          MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT,
          {{MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, kEventTypes},
           {MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE, caller.pick_handle(kind)},
           {MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, caller.pick_descriptor()}}};
}

}  // namespace verbatim::fuzz::devx
