// Well-formed DEVX calls, and the firmware commands in them.
#pragma once

#include <rdma/mlx5_user_ioctl_cmds.h>

#include "emu/kernel/devx/devx.hpp"
#include "tests/fuzz/caller.hpp"

namespace verbatim::fuzz::devx {

using namespace kernel::uverbs;
using namespace kernel::uverbs::devx;
using kernel::Bits;

struct Mailbox {
  explicit Mailbox(Opcode opcode) { at(0).set(command::kOpcode, opcode); }
  Bits at(std::size_t offset) { return Bits(bytes, offset); }
  Call create() const {
    return {MLX5_IB_OBJECT_DEVX_OBJ,
            MLX5_IB_METHOD_DEVX_OBJ_CREATE,
            {{MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, bytes},
             MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
             MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE}};
  }

  std::array<std::uint8_t, 0x130> bytes{};
};

inline Call register_umem(Caller& /*caller*/) {
  return {MLX5_IB_OBJECT_DEVX_UMEM,
          MLX5_IB_METHOD_DEVX_UMEM_REG,
          {{MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, Caller::kBase},
           {MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, Caller::kSize},
           MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE}};
}

inline Call allocate_pd(Caller& /*caller*/) { return Mailbox(kAllocPd).create(); }

inline Call create_key(Caller& caller) {
  Mailbox in(kCreateMkey);
  in.at(0).set(mkc::kEntryCount, 2);
  const Bits fields = in.at(mkc::kContext);
  fields.set(mkc::kAccessMode1To0, 3).set(mkc::kPd, caller.number(Kind::kPd));
  fields.set(mkc::kA, 1).set(mkc::kRw, 1).set(mkc::kRr, 1).set(mkc::kLw, 1);
  fields.set(mkc::kStartAddr, Caller::kBase).set(mkc::kLen, 8192).set(mkc::kLogEntitySize, 12);
  const std::uint32_t key = caller.number(Kind::kMemoryRegion);
  for (const std::size_t entry : {0, 1}) {
    in.at(mkc::kEntries + entry * mkc::kEntryBits)
        .set(mkc::kEntryMkey, key)
        .set(mkc::kEntryAddress, Caller::kBase + entry * 4096);
  }
  return in.create();
}

inline Call create_cq(Caller& caller) {
  Mailbox in(kCreateCq);
  const std::uint32_t umem = caller.number(Kind::kUmem);
  in.at(0).set(command::kCqUmemId, umem).set(command::kCqUmemOffset, caller.new_ring());
  const Bits fields = in.at(command::kCqc);
  fields.set(cqc::kDbrUmemId, umem).set(cqc::kDbrAddr, caller.new_record());
  fields.set(cqc::kLogCqSize, 4).set(cqc::kCc, caller.input.below(2));
  return in.create();
}

inline Call create_rmp(Caller& caller) {
  Mailbox in(kCreateRmp);
  const std::uint32_t umem = caller.number(Kind::kUmem);
  const Bits fields = in.at(command::kRmpWq);
  fields.set(wq::kWqType, caller.input.below(2)).set(wq::kPd, caller.number(Kind::kPd));
  fields.set(wq::kDbrUmemId, umem).set(wq::kDbrAddr, caller.new_record());
  fields.set(wq::kWqUmemId, umem).set(wq::kWqUmemOffset, caller.new_ring());
  fields.set(wq::kLogWqSz, 4).set(wq::kLogWqStride, 6);
  return in.create();
}

inline Call create_dct(Caller& caller) {
  Mailbox in(kCreateDct);
  const Bits fields = in.at(command::kDctc);
  fields.set(dctc::kPd, caller.number(Kind::kPd)).set(dctc::kCqn, caller.number(Kind::kCq));
  fields.set(dctc::kSrqn, caller.number(Kind::kSrq)).set(dctc::kMtu, 1).set(dctc::kDcAccessKey, kQkey);
  fields.set(dctc::kRre, 1).set(dctc::kRwe, 1).set(dctc::kRae, 1);
  return in.create();
}

inline Call create_qp(Caller& caller) {
  Mailbox in(kCreateQp);
  const std::uint32_t umem = caller.number(Kind::kUmem);
  in.at(0).set(command::kWqUmemId, umem).set(command::kWqUmemOffset, caller.new_ring());
  const Bits fields = in.at(command::kQpc);
  fields.set(qpc::kSt, caller.input.pick({0, 1, 2, 5})).set(qpc::kRqType, caller.input.pick({0, 1, 3}));
  fields.set(qpc::kPd, caller.number(Kind::kPd)).set(qpc::kUarPage, caller.number(Kind::kUar));
  fields.set(qpc::kCqnSnd, caller.number(Kind::kCq)).set(qpc::kCqnRcv, caller.number(Kind::kCq));
  fields.set(qpc::kDbrUmemId, umem).set(qpc::kDbrAddr, caller.new_record());
  fields.set(qpc::kSrqn, caller.number(Kind::kSrq)).set(qpc::kNoSq, caller.input.below(2));
  fields.set(qpc::kLogSqSize, 4).set(qpc::kLogRqSize, 4).set(qpc::kLogRqStride, 2);
  return in.create();
}

// By default to its next state, and connected to the newest QP.
inline Call modify_qp(Caller& caller) {
  constexpr std::array kSteps{kRst2InitQp, kInit2RtrQp, kRtr2RtsQp, kRts2RtsQp};
  const auto [handle, number] = caller.object(Kind::kQp);
  const nic::QueuePair* qp = caller.context.nic().find_qp(number);
  const Opcode next = kSteps.at(qp != nullptr ? static_cast<std::size_t>(qp->state()) % kSteps.size() : 0);
  Mailbox in(caller.input.pick({next, next, next, kInit2InitQp, k2ErrQp, k2RstQp, kQueryQp}));
  in.at(0).set(command::kNumber, number);
  const Bits fields = in.at(command::kQpc);
  fields.set(qpc::kRre, 1).set(qpc::kRwe, 1).set(qpc::kRae, 1).set(qpc::kQkey, kQkey);
  fields.set(qpc::kMtu, 1).set(qpc::kRemoteQpn, caller.number(Kind::kQp));
  const Bits path = fields.at(qpc::kPrimaryAddressPath);
  path.set(ads::kRlid, nic::lid_of(0))
      .set(ads::kAckTimeout, 2)
      .set_bytes(ads::kRgidRip, nic::gid_of(0, false));
  path.set_bytes(ads::kRmac, nic::mac_of(0));
  return {MLX5_IB_OBJECT_DEVX_OBJ,
          MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
          {{MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, in.bytes},
           {MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, handle},
           MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT}};
}

inline Call query(Caller& caller) {
  Mailbox in(caller.input.pick({kQueryHcaCap, kQueryRoceAddress, kQueryHcaVportContext}));
  in.at(0).set(command::kOpMod, caller.input.below(10));
  return {MLX5_IB_OBJECT_DEVX,
          MLX5_IB_METHOD_DEVX_OTHER,
          {{MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, in.bytes}, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT}};
}

inline Call open_event_file(Caller& caller) {
  return {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
          MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
          {{MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, caller.input.below(2)},
           MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE}};
}

inline Call subscribe(Caller& caller) {
  return {MLX5_IB_OBJECT_DEVX,
          MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT,
          {{MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST,
            std::array<std::uint16_t, 6>{0, 2, 4, 0x10, 0x13, 0x14}},
           {MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE,
            caller.handle(caller.input.pick({Kind::kCq, Kind::kQp, Kind::kSrq}))},
           {MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, caller.descriptor()}}};
}

}  // namespace verbatim::fuzz::devx
