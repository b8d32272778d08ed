// Builds well-formed uverbs calls for commands_fuzzer.cpp. Where the input picks from a list, the first entry
// is the default: the one that an input picks once it has run out. Attributes named UHW hold the mlx5
// driver's own part of a request or response. Queue sizes and timer codes are arbitrary small values.
#pragma once

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "tests/fuzz/caller.hpp"

namespace verbatim::fuzz::verbs {

// Wraps one of the older commands, which were once passed by write(2), in an ioctl.
template <class Command>
Call write_command(std::uint64_t command, const Command& fields) {
  return {UVERBS_OBJECT_DEVICE,
          UVERBS_METHOD_INVOKE_WRITE,
          {{UVERBS_ATTR_CORE_IN, fields},
           {UVERBS_ATTR_WRITE_CMD, command},
           UVERBS_ATTR_CORE_OUT,
           UVERBS_ATTR_UHW_OUT}};
}

inline Call allocate_pd(Caller& /*caller*/) {
  return write_command(IB_USER_VERBS_CMD_ALLOC_PD, std::uint64_t{});
}

inline Call allocate_uar(Caller& /*caller*/) {
  return {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, {MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE}};
}

inline Call open_async_file(Caller& /*caller*/) {
  return {
      UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, {UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE}};
}

inline Call create_completion_channel(Caller& /*caller*/) {
  return write_command(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, std::uint64_t{});
}

inline Call register_mr(Caller& caller) {
  ib_uverbs_reg_mr command{};
  command.start = Caller::kBase;
  command.hca_va = Caller::kBase;
  command.length = kDataBytes;
  command.pd_handle = caller.pick_handle(ObjectKind::kPd);
  command.access_flags = nic::kAllAccess;
  return write_command(IB_USER_VERBS_CMD_REG_MR, command);
}

inline Call reregister_mr(Caller& caller) {
  ib_uverbs_rereg_mr command{};
  command.mr_handle = caller.pick_handle(ObjectKind::kMemoryRegion);
  command.flags = 1 + caller.input().read_below(IBV_REREG_MR_FLAGS_SUPPORTED);  // at least one flag
  command.start = Caller::kBase;
  command.hca_va = Caller::kBase;
  command.length = Caller::kMemoryBytes;
  command.pd_handle = caller.pick_handle(ObjectKind::kPd);
  return write_command(IB_USER_VERBS_CMD_REREG_MR, command);
}

inline Call allocate_mw(Caller& caller) {
  ib_uverbs_alloc_mw command{};
  command.pd_handle = caller.pick_handle(ObjectKind::kPd);
  command.mw_type = caller.input().pick({IBV_MW_TYPE_2, IBV_MW_TYPE_1});
  return write_command(IB_USER_VERBS_CMD_ALLOC_MW, command);
}

inline Call open_xrcd(Caller& caller) {
  ib_uverbs_open_xrcd command{};
  constexpr std::uint32_t kNoFile = UINT32_MAX;
  command.fd = caller.input().read_bool() ? caller.pick_descriptor() : kNoFile;
  command.oflags = O_CREAT;
  return write_command(IB_USER_VERBS_CMD_OPEN_XRCD, command);
}

inline Call create_cq(Caller& caller) {
  mlx5_ib_create_cq mlx5{};
  mlx5.buf_addr = Caller::kBase + caller.next_ring_offset();
  mlx5.db_addr = Caller::kBase + caller.next_doorbell_record_offset();
  mlx5.cqe_size = 64;
  Call call{UVERBS_OBJECT_CQ,
            UVERBS_METHOD_CQ_CREATE,
            {{UVERBS_ATTR_UHW_IN, mlx5},
             {UVERBS_ATTR_CREATE_CQ_CQE, caller.input().pick<std::uint32_t>({15, 0})},
             {UVERBS_ATTR_CREATE_CQ_FLAGS, std::uint32_t{}},
             {UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, std::uint32_t{}},
             {UVERBS_ATTR_CREATE_CQ_USER_HANDLE, std::uint64_t{}},
             UVERBS_ATTR_CREATE_CQ_HANDLE}};
  if (caller.input().read_bool())
    call.attributes.emplace_back(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, caller.pick_descriptor());
  if (caller.input().read_bool())
    call.attributes.emplace_back(UVERBS_ATTR_CREATE_CQ_EVENT_FD, caller.pick_descriptor());
  return call;
}

inline Call resize_cq(Caller& caller) {
  ib_uverbs_resize_cq command{};
  command.cq_handle = caller.pick_handle(ObjectKind::kCq);
  command.cqe = 31;
  Call call = write_command(IB_USER_VERBS_CMD_RESIZE_CQ, command);
  call.attributes.emplace_back(UVERBS_ATTR_UHW_IN, Caller::kBase + caller.next_ring_offset());
  return call;
}

inline Call create_srq(Caller& caller) {
  mlx5_ib_create_srq mlx5{};
  mlx5.buf_addr = Caller::kBase + caller.next_ring_offset();
  mlx5.db_addr = Caller::kBase + caller.next_doorbell_record_offset();
  return {UVERBS_OBJECT_SRQ,
          UVERBS_METHOD_SRQ_CREATE,
          {{UVERBS_ATTR_UHW_IN, mlx5},
           {UVERBS_ATTR_CREATE_SRQ_TYPE,
            caller.input().pick<std::uint64_t>({IB_UVERBS_SRQT_BASIC, IB_UVERBS_SRQT_XRC})},
           {UVERBS_ATTR_CREATE_SRQ_MAX_WR, std::uint32_t{15}},
           {UVERBS_ATTR_CREATE_SRQ_MAX_SGE, std::uint32_t{2}},
           {UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, std::uint64_t{}},
           {UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, caller.pick_handle(ObjectKind::kPd)},
           {UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, caller.pick_handle(ObjectKind::kXrcd)},
           {UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, caller.pick_handle(ObjectKind::kCq)},
           UVERBS_ATTR_CREATE_SRQ_HANDLE}};
}

inline Call modify_srq(Caller& caller) {
  ib_uverbs_modify_srq command{};
  command.srq_handle = caller.pick_handle(ObjectKind::kSrq);
  command.attr_mask = IBV_SRQ_LIMIT;
  command.srq_limit = 4;
  return write_command(IB_USER_VERBS_CMD_MODIFY_SRQ, command);
}

inline Call create_qp(Caller& caller) {
  const auto type = caller.input().pick<std::uint64_t>({IB_UVERBS_QPT_RC, IB_UVERBS_QPT_UC, IB_UVERBS_QPT_UD,
                                                        IB_UVERBS_QPT_XRC_INI, IB_UVERBS_QPT_XRC_TGT,
                                                        IB_UVERBS_QPT_DRIVER});
  mlx5_ib_create_qp mlx5{};
  mlx5.buf_addr = Caller::kBase + caller.next_ring_offset();
  mlx5.db_addr = Caller::kBase + caller.next_doorbell_record_offset();
  mlx5.sq_wqe_count = caller.input().pick({16, 0, 1});
  mlx5.rq_wqe_count = caller.input().pick({16, 0, 1});
  mlx5.rq_wqe_shift = 6;  // 64 bytes
  mlx5.flags = caller.input().pick<std::uint32_t>({0, MLX5_QP_FLAG_TYPE_DCI, MLX5_QP_FLAG_TYPE_DCT});
  mlx5.bfreg_index = caller.pick_number(ObjectKind::kUar);
  mlx5.access_key = kQkey;
  Call call{UVERBS_OBJECT_QP,
            UVERBS_METHOD_QP_CREATE,
            {{UVERBS_ATTR_UHW_IN, mlx5},
             {UVERBS_ATTR_CREATE_QP_TYPE, type},
             {UVERBS_ATTR_CREATE_QP_FLAGS, std::uint32_t{}},
             {UVERBS_ATTR_CREATE_QP_USER_HANDLE, std::uint64_t{}},
             {UVERBS_ATTR_CREATE_QP_CAP, ib_uverbs_qp_cap{}},
             {UVERBS_ATTR_CREATE_QP_PD_HANDLE, caller.pick_handle(ObjectKind::kPd)},
             {UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, caller.pick_handle(ObjectKind::kXrcd)},
             {UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, caller.pick_handle(ObjectKind::kCq)},
             {UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, caller.pick_handle(ObjectKind::kCq)},
             UVERBS_ATTR_CREATE_QP_HANDLE}};
  if (caller.input().read_bool())
    call.attributes.emplace_back(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, caller.pick_handle(ObjectKind::kSrq));
  return call;
}

inline Call open_qp(Caller& caller) {
  ib_uverbs_open_qp command{};
  command.pd_handle = caller.pick_handle(ObjectKind::kXrcd);  // This command puts the XRCD in that field.
  command.qpn = caller.pick_number(ObjectKind::kQp);
  command.qp_type = IB_UVERBS_QPT_XRC_TGT;
  return write_command(IB_USER_VERBS_CMD_OPEN_QP, command);
}

// Returns the attributes that a transition of `qp` to `state` requires.
inline std::uint32_t attribute_mask_for(const nic::QueuePair& qp, std::uint32_t state) {
  const bool is_connected = !qp.is_connectionless();
  const bool is_dc = qp.spec().service == fabric::Service::kDc;
  const bool is_dc_target = qp.spec().is_dc_target();
  std::uint32_t mask = 0;
  if (state == IBV_QPS_INIT) {
    mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    if (qp.is_datagram()) mask |= IBV_QP_QKEY;
    if (is_connected || is_dc_target) mask |= IBV_QP_ACCESS_FLAGS;
  } else if (state == IBV_QPS_RTR) {
    if (!qp.is_datagram()) mask |= IBV_QP_AV | IBV_QP_PATH_MTU;
    if (is_connected) mask |= IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (qp.is_reliable() && !is_dc) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    if (is_dc_target) mask |= IBV_QP_MIN_RNR_TIMER;
  } else if (state == IBV_QPS_RTS && qp.state() == nic::QpState::kReadyToReceive) {
    mask = IBV_QP_SQ_PSN;
    if (qp.is_reliable())
      mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return mask;
}

// By default, this moves a QP to its next state and connects it to the newest QP.
inline Call modify_qp(Caller& caller) {
  const auto [handle, number] = caller.pick_object(ObjectKind::kQp);
  ib_uverbs_modify_qp command{};
  command.qp_handle = handle;
  if (const nic::QueuePair* qp = caller.context().nic().find_qp(number)) {
    const std::uint32_t next =
        std::min<std::uint32_t>(static_cast<std::uint32_t>(qp->state()) + 1, IBV_QPS_RTS);
    command.qp_state = caller.input().pick<std::uint32_t>({next, next, IBV_QPS_RESET, IBV_QPS_ERR});
    command.attr_mask = IBV_QP_STATE | attribute_mask_for(*qp, command.qp_state);
  }
  const fabric::HostId host = caller.input().read_below(2);
  std::ranges::copy(nic::gid_of(host, /*ipv4=*/true), command.dest.dgid);
  command.dest.dlid = nic::lid_of(host);
  command.dest.is_global = caller.context().nic().is_infiniband() ? 0 : 1;
  command.dest.sgid_index = nic::kRoceV2Ipv4Gid;
  command.dest.port_num = 1;
  command.port_num = 1;
  command.dest_qp_num = caller.pick_number(ObjectKind::kQp);
  command.qkey = kQkey;
  command.qp_access_flags = nic::kAllAccess;
  command.path_mtu = IBV_MTU_256;
  command.timeout = 2;
  command.retry_cnt = 2;
  command.min_rnr_timer = 2;
  command.max_dest_rd_atomic = 2;
  return write_command(IB_USER_VERBS_CMD_MODIFY_QP, command);
}

inline Call create_ah(Caller& caller) {
  ib_uverbs_create_ah command{};
  command.pd_handle = caller.pick_handle(ObjectKind::kPd);
  std::ranges::copy(nic::gid_of(/*host=*/1, /*ipv4=*/false), command.attr.grh.dgid);
  command.attr.is_global = 1;
  command.attr.port_num = 1;
  return write_command(IB_USER_VERBS_CMD_CREATE_AH, command);
}

inline Call attach_or_detach_multicast(Caller& caller) {
  ib_uverbs_attach_mcast command{};
  command.gid[0] = 0xff;  // This makes it a multicast GID.
  command.qp_handle = caller.pick_handle(ObjectKind::kQp);
  command.mlid = nic::kFirstMulticastLid;
  return write_command(caller.input().pick({IB_USER_VERBS_CMD_ATTACH_MCAST, IB_USER_VERBS_CMD_DETACH_MCAST}),
                       command);
}

// Both commands hold the address of the response first, and then the handle.
inline Call query_qp_or_srq(Caller& caller) {
  if (caller.input().read_bool())
    return write_command(IB_USER_VERBS_CMD_QUERY_SRQ,
                         std::array{std::uint64_t{}, caller.pick_handle(ObjectKind::kSrq)});
  return write_command(IB_USER_VERBS_CMD_QUERY_QP,
                       std::array{std::uint64_t{}, caller.pick_handle(ObjectKind::kQp)});
}

inline Call query_anything_else(Caller& caller) {
  const auto device_call = [](unsigned method, std::vector<Attribute> attributes) {
    return Call{UVERBS_OBJECT_DEVICE, method, std::move(attributes)};
  };
  switch (caller.input().read_below(9)) {
    case 0: return write_command(IB_USER_VERBS_CMD_QUERY_DEVICE, std::uint64_t{});
    case 1: return device_call(UVERBS_METHOD_GET_CONTEXT, {UVERBS_ATTR_UHW_OUT});
    case 2: return device_call(UVERBS_METHOD_QUERY_CONTEXT, {MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX});
    case 3:
      return device_call(UVERBS_METHOD_QUERY_PORT,
                         {{UVERBS_ATTR_QUERY_PORT_PORT_NUM, std::uint64_t{1}}, UVERBS_ATTR_QUERY_PORT_RESP});
    case 4:
      return device_call(MLX5_IB_METHOD_QUERY_PORT,
                         {{MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, std::uint32_t{1}}, MLX5_IB_ATTR_QUERY_PORT});
    case 5:
      return device_call(UVERBS_METHOD_QUERY_GID_ENTRY,
                         {{UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, std::uint64_t{}},
                          {UVERBS_ATTR_QUERY_GID_ENTRY_PORT, std::uint64_t{1}},
                          UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY});
    case 6:
      return device_call(UVERBS_METHOD_QUERY_GID_TABLE,
                         {{UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, sizeof(ib_uverbs_gid_entry)},
                          UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES});
    case 7:
      return {UVERBS_OBJECT_PD,
              MLX5_IB_METHOD_PD_QUERY,
              {{MLX5_IB_ATTR_QUERY_PD_HANDLE, caller.pick_handle(ObjectKind::kPd)}}};
    default:
      return {UVERBS_OBJECT_MR,
              UVERBS_METHOD_QUERY_MR,
              {{UVERBS_ATTR_QUERY_MR_HANDLE, caller.pick_handle(ObjectKind::kMemoryRegion)}}};
  }
}

inline Call destroy_object(Caller& caller) {
  // The attribute after the handle receives the object's event counts.
  const auto destroy = [&](ObjectKind kind, unsigned object_id, unsigned method_id, unsigned handle_id = 0) {
    return Call{object_id, method_id, {{handle_id, caller.pick_handle(kind)}, handle_id + 1}};
  };
  switch (caller.input().read_below(11)) {
    case 0: return destroy(ObjectKind::kQp, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY);
    case 1: return destroy(ObjectKind::kCq, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY);
    case 2: return destroy(ObjectKind::kSrq, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY);
    case 3: return destroy(ObjectKind::kPd, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY);
    case 4: return destroy(ObjectKind::kMemoryRegion, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY);
    case 5: return destroy(ObjectKind::kMemoryWindow, UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY);
    case 6: return destroy(ObjectKind::kAddressHandle, UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY);
    case 7: return destroy(ObjectKind::kXrcd, UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY);
    case 8:
      return destroy(ObjectKind::kUar, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY,
                     MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
    case 9:
      return destroy(ObjectKind::kUmem, MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG,
                     MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE);
    default:  // The DEVX method is given a handle of any kind up to kQp.
      return destroy(
          static_cast<ObjectKind>(caller.input().read_below(static_cast<std::size_t>(ObjectKind::kQp) + 1)),
          MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE);
  }
}

}  // namespace verbatim::fuzz::verbs
