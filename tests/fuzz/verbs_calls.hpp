// Well-formed uverbs calls.
#pragma once

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "tests/fuzz/caller.hpp"

namespace verbatim::fuzz::verbs {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <class Command>
Call write(u64 command, const Command& fields) {
  return {UVERBS_OBJECT_DEVICE,
          UVERBS_METHOD_INVOKE_WRITE,
          {{UVERBS_ATTR_CORE_IN, fields},
           {UVERBS_ATTR_WRITE_CMD, command},
           UVERBS_ATTR_CORE_OUT,
           UVERBS_ATTR_UHW_OUT}};
}

inline Call allocate_pd(Caller& /*caller*/) { return write(IB_USER_VERBS_CMD_ALLOC_PD, u64{}); }

inline Call allocate_uar(Caller& /*caller*/) {
  return {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, {MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE}};
}

inline Call open_async_file(Caller& /*caller*/) {
  return {
      UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, {UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE}};
}

inline Call open_channel(Caller& /*caller*/) { return write(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, u64{}); }

inline Call register_memory(Caller& caller) {
  ib_uverbs_reg_mr command{};
  command.start = command.hca_va = Caller::kBase;
  command.length = kDataBytes;
  command.pd_handle = caller.handle(Kind::kPd);
  command.access_flags = nic::kAllAccess;
  return write(IB_USER_VERBS_CMD_REG_MR, command);
}

inline Call reregister_memory(Caller& caller) {
  ib_uverbs_rereg_mr command{};
  command.mr_handle = caller.handle(Kind::kMemoryRegion);
  command.flags = 1 + caller.input.below(7);
  command.start = command.hca_va = Caller::kBase;
  command.length = Caller::kSize;
  command.pd_handle = caller.handle(Kind::kPd);
  return write(IB_USER_VERBS_CMD_REREG_MR, command);
}

inline Call allocate_window(Caller& caller) {
  ib_uverbs_alloc_mw command{};
  command.pd_handle = caller.handle(Kind::kPd);
  command.mw_type = caller.input.pick({IBV_MW_TYPE_2, IBV_MW_TYPE_1});
  return write(IB_USER_VERBS_CMD_ALLOC_MW, command);
}

inline Call open_xrcd(Caller& caller) {
  ib_uverbs_open_xrcd command{};
  command.fd = caller.input.flip() ? caller.descriptor() : UINT32_MAX;
  command.oflags = O_CREAT;
  return write(IB_USER_VERBS_CMD_OPEN_XRCD, command);
}

inline Call create_cq(Caller& caller) {
  mlx5_ib_create_cq driver{};
  driver.buf_addr = Caller::kBase + caller.new_ring();
  driver.db_addr = Caller::kBase + caller.new_record();
  driver.cqe_size = 64;
  Call call{UVERBS_OBJECT_CQ,
            UVERBS_METHOD_CQ_CREATE,
            {{UVERBS_ATTR_UHW_IN, driver},
             {UVERBS_ATTR_CREATE_CQ_CQE, caller.input.pick<u32>({15, 0})},
             {UVERBS_ATTR_CREATE_CQ_FLAGS, u32{}},
             {UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, u32{}},
             {UVERBS_ATTR_CREATE_CQ_USER_HANDLE, u64{}},
             UVERBS_ATTR_CREATE_CQ_HANDLE}};
  if (caller.input.flip())
    call.attributes.emplace_back(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, caller.descriptor());
  if (caller.input.flip()) call.attributes.emplace_back(UVERBS_ATTR_CREATE_CQ_EVENT_FD, caller.descriptor());
  return call;
}

inline Call resize_cq(Caller& caller) {
  ib_uverbs_resize_cq command{};
  command.cq_handle = caller.handle(Kind::kCq);
  command.cqe = 31;
  Call call = write(IB_USER_VERBS_CMD_RESIZE_CQ, command);
  call.attributes.emplace_back(UVERBS_ATTR_UHW_IN, Caller::kBase + caller.new_ring());
  return call;
}

inline Call create_srq(Caller& caller) {
  mlx5_ib_create_srq driver{};
  driver.buf_addr = Caller::kBase + caller.new_ring();
  driver.db_addr = Caller::kBase + caller.new_record();
  return {UVERBS_OBJECT_SRQ,
          UVERBS_METHOD_SRQ_CREATE,
          {{UVERBS_ATTR_UHW_IN, driver},
           {UVERBS_ATTR_CREATE_SRQ_TYPE, caller.input.pick<u64>({IB_UVERBS_SRQT_BASIC, IB_UVERBS_SRQT_XRC})},
           {UVERBS_ATTR_CREATE_SRQ_MAX_WR, u32{15}},
           {UVERBS_ATTR_CREATE_SRQ_MAX_SGE, u32{2}},
           {UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, u64{}},
           {UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, caller.handle(Kind::kPd)},
           {UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, caller.handle(Kind::kXrcd)},
           {UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, caller.handle(Kind::kCq)},
           UVERBS_ATTR_CREATE_SRQ_HANDLE}};
}

inline Call modify_srq(Caller& caller) {
  return write(IB_USER_VERBS_CMD_MODIFY_SRQ,
               std::array<u32, 4>{u32(caller.handle(Kind::kSrq)), IBV_SRQ_LIMIT, 0, 4});
}

inline Call create_qp(Caller& caller) {
  const auto type =
      caller.input.pick<u64>({IB_UVERBS_QPT_RC, IB_UVERBS_QPT_UC, IB_UVERBS_QPT_UD, IB_UVERBS_QPT_XRC_INI,
                              IB_UVERBS_QPT_XRC_TGT, IB_UVERBS_QPT_DRIVER});
  mlx5_ib_create_qp driver{};
  driver.buf_addr = Caller::kBase + caller.new_ring();
  driver.db_addr = Caller::kBase + caller.new_record();
  driver.sq_wqe_count = caller.input.pick({16, 0, 1});
  driver.rq_wqe_count = caller.input.pick({16, 0, 1});
  driver.rq_wqe_shift = 6;
  driver.flags = caller.input.pick<u32>({0, MLX5_QP_FLAG_TYPE_DCI, MLX5_QP_FLAG_TYPE_DCT});
  driver.bfreg_index = caller.number(Kind::kUar);
  driver.access_key = kQkey;
  Call call{UVERBS_OBJECT_QP,
            UVERBS_METHOD_QP_CREATE,
            {{UVERBS_ATTR_UHW_IN, driver},
             {UVERBS_ATTR_CREATE_QP_TYPE, type},
             {UVERBS_ATTR_CREATE_QP_FLAGS, u32{}},
             {UVERBS_ATTR_CREATE_QP_USER_HANDLE, u64{}},
             {UVERBS_ATTR_CREATE_QP_CAP, ib_uverbs_qp_cap{}},
             {UVERBS_ATTR_CREATE_QP_PD_HANDLE, caller.handle(Kind::kPd)},
             {UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, caller.handle(Kind::kXrcd)},
             {UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, caller.handle(Kind::kCq)},
             {UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, caller.handle(Kind::kCq)},
             UVERBS_ATTR_CREATE_QP_HANDLE}};
  if (caller.input.flip())
    call.attributes.emplace_back(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, caller.handle(Kind::kSrq));
  return call;
}

inline Call open_qp(Caller& caller) {
  ib_uverbs_open_qp command{};
  command.pd_handle = caller.handle(Kind::kXrcd);
  command.qpn = caller.number(Kind::kQp);
  command.qp_type = IB_UVERBS_QPT_XRC_TGT;
  return write(IB_USER_VERBS_CMD_OPEN_QP, command);
}

// The attributes that take a QP to that state.
inline u32 mask_for(const nic::QueuePair& qp, u32 state) {
  const bool connected = !qp.is_connectionless();
  const bool dc = qp.spec().service == fabric::Service::kDc;
  const bool target = qp.spec().is_dc_target();
  const auto given = [](bool condition, u32 mask) { return condition ? mask : 0; };
  if (state == IBV_QPS_INIT)
    return IBV_QP_PKEY_INDEX | IBV_QP_PORT | given(qp.is_datagram(), IBV_QP_QKEY) |
           given(connected || target, IBV_QP_ACCESS_FLAGS);
  if (state == IBV_QPS_RTR)
    return given(!qp.is_datagram(), IBV_QP_AV | IBV_QP_PATH_MTU) |
           given(connected, IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
           given(qp.is_reliable() && !dc, IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) |
           given(target, IBV_QP_MIN_RNR_TIMER);
  return given(state == IBV_QPS_RTS && qp.state() == nic::QpState::kReadyToReceive,
               IBV_QP_SQ_PSN | given(qp.is_reliable(), IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                           IBV_QP_MAX_QP_RD_ATOMIC));
}

// By default to its next state, and connected to the newest QP.
inline Call modify_qp(Caller& caller) {
  const auto [handle, number] = caller.object(Kind::kQp);
  ib_uverbs_modify_qp command{};
  command.qp_handle = handle;
  if (const nic::QueuePair* qp = caller.context.nic().find_qp(number)) {
    const u32 next = std::min<u32>(static_cast<u32>(qp->state()) + 1, IBV_QPS_RTS);
    command.qp_state = caller.input.pick<u32>({next, next, IBV_QPS_RESET, IBV_QPS_ERR});
    command.attr_mask = IBV_QP_STATE | mask_for(*qp, command.qp_state);
  }
  const fabric::HostId host = caller.input.below(2);
  std::ranges::copy(nic::gid_of(host, true), command.dest.dgid);
  command.dest.dlid = nic::lid_of(host);
  command.dest.is_global = caller.context.nic().is_infiniband() ? 0 : 1;
  command.dest.sgid_index = nic::kRoceV2Ipv4Gid;
  command.dest.port_num = command.port_num = 1;
  command.dest_qp_num = caller.number(Kind::kQp);
  command.qkey = kQkey;
  command.qp_access_flags = nic::kAllAccess;
  command.path_mtu = IBV_MTU_256;
  command.timeout = command.retry_cnt = command.min_rnr_timer = command.max_dest_rd_atomic = 2;
  return write(IB_USER_VERBS_CMD_MODIFY_QP, command);
}

inline Call create_address_handle(Caller& caller) {
  ib_uverbs_create_ah command{};
  command.pd_handle = caller.handle(Kind::kPd);
  std::ranges::copy(nic::gid_of(1, false), command.attr.grh.dgid);
  command.attr.is_global = command.attr.port_num = 1;
  return write(IB_USER_VERBS_CMD_CREATE_AH, command);
}

inline Call change_membership(Caller& caller) {
  ib_uverbs_attach_mcast command{};
  command.gid[0] = 0xff;
  command.qp_handle = caller.handle(Kind::kQp);
  command.mlid = nic::kFirstMulticastLid;
  return write(caller.input.pick({IB_USER_VERBS_CMD_ATTACH_MCAST, IB_USER_VERBS_CMD_DETACH_MCAST}), command);
}

// Each of these has its handle behind the address of its response.
inline Call query_object(Caller& caller) {
  if (caller.input.flip())
    return write(IB_USER_VERBS_CMD_QUERY_SRQ, std::array{u64{}, caller.handle(Kind::kSrq)});
  return write(IB_USER_VERBS_CMD_QUERY_QP, std::array{u64{}, caller.handle(Kind::kQp)});
}

inline Call query(Caller& caller) {
  const auto device = [](unsigned method, std::vector<Attribute> attributes) {
    return Call{UVERBS_OBJECT_DEVICE, method, std::move(attributes)};
  };
  switch (caller.input.below(9)) {
    case 0: return write(IB_USER_VERBS_CMD_QUERY_DEVICE, u64{});
    case 1: return device(UVERBS_METHOD_GET_CONTEXT, {UVERBS_ATTR_UHW_OUT});
    case 2: return device(UVERBS_METHOD_QUERY_CONTEXT, {MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX});
    case 3:
      return device(UVERBS_METHOD_QUERY_PORT,
                    {{UVERBS_ATTR_QUERY_PORT_PORT_NUM, u64{1}}, UVERBS_ATTR_QUERY_PORT_RESP});
    case 4:
      return device(MLX5_IB_METHOD_QUERY_PORT,
                    {{MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, u32{1}}, MLX5_IB_ATTR_QUERY_PORT});
    case 5:
      return device(UVERBS_METHOD_QUERY_GID_ENTRY, {{UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, u64{}},
                                                    {UVERBS_ATTR_QUERY_GID_ENTRY_PORT, u64{1}},
                                                    UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY});
    case 6:
      return device(UVERBS_METHOD_QUERY_GID_TABLE,
                    {{UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, sizeof(ib_uverbs_gid_entry)},
                     UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES});
    case 7:
      return {UVERBS_OBJECT_PD,
              MLX5_IB_METHOD_PD_QUERY,
              {{MLX5_IB_ATTR_QUERY_PD_HANDLE, caller.handle(Kind::kPd)}}};
    default:
      return {UVERBS_OBJECT_MR,
              UVERBS_METHOD_QUERY_MR,
              {{UVERBS_ATTR_QUERY_MR_HANDLE, caller.handle(Kind::kMemoryRegion)}}};
  }
}

inline Call destroy(Caller& caller) {
  const auto of = [&](Kind kind, unsigned object, unsigned method, unsigned attribute = 0) {
    return Call{object, method, {{attribute, caller.handle(kind)}, attribute + 1}};
  };
  switch (caller.input.below(11)) {
    case 0: return of(Kind::kQp, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY);
    case 1: return of(Kind::kCq, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY);
    case 2: return of(Kind::kSrq, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY);
    case 3: return of(Kind::kPd, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY);
    case 4: return of(Kind::kMemoryRegion, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY);
    case 5: return of(Kind::kMemoryWindow, UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY);
    case 6: return of(Kind::kAddressHandle, UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY);
    case 7: return of(Kind::kXrcd, UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY);
    case 8:
      return of(Kind::kUar, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY,
                MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
    case 9:
      return of(Kind::kUmem, MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG,
                MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
    default:
      return of(static_cast<Kind>(caller.input.below(10)), MLX5_IB_OBJECT_DEVX_OBJ,
                MLX5_IB_METHOD_DEVX_OBJ_DESTROY, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
  }
}

}  // namespace verbatim::fuzz::verbs
