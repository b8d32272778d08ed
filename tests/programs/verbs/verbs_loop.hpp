// Two QPs of one process, made by stock verbs and connected to each other.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <vector>

#include "tests/programs/cases.hpp"

namespace verbatim::test {

inline constexpr unsigned kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::size_t kSize = 1 << 16;

inline constexpr std::uint32_t kQkey = 0x1234;
inline constexpr std::uint32_t kFirstPsn = 0xfffffe;

struct LoopOptions {
  std::uint8_t gid_index = 3;
  int cq_entries = 64;
  ibv_qp_type type = IBV_QPT_RC;
  bool channel = false;
  bool srq = false;
  std::uint32_t send_psn = kFirstPsn;
};

struct Loop {
  explicit Loop(const LoopOptions& options = {}) : send_psn(options.send_psn) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    CHECK(devices != nullptr && devices[0] != nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    CHECK(context);
    pd = ibv_alloc_pd(context);
    memory = static_cast<std::uint8_t*>(
        mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::iota(memory, memory + kSize / 2, 1);
    region = ibv_reg_mr(pd, memory, kSize, kAccess);
    CHECK(region);
    ibv_srq_init_attr shared{nullptr, {4, 2, 0}};
    if (options.srq) srq = ibv_create_srq(pd, &shared);
    if (options.channel) channel = ibv_create_comp_channel(context);
    CHECK((srq != nullptr) == options.srq && (channel != nullptr) == options.channel);
    for (std::size_t end = 0; end < 2; ++end) {
      cqs.at(end) = ibv_create_cq(context, options.cq_entries, nullptr, channel, 0);
      qps.at(end) = create_qp(cqs.at(end), options.type);
      CHECK(qps.at(end));
    }
    connect(qps[0], qps[1]->qp_num, options.gid_index);
    connect(qps[1], qps[0]->qp_num, options.gid_index);
  }

  ibv_qp* create_qp(ibv_cq* cq, ibv_qp_type type) const {
    ibv_qp_init_attr attributes{nullptr, cq, cq, srq, {16, 16, 4, 4, 256}, type, 1};
    return ibv_create_qp(pd, &attributes);
  }

  void connect(ibv_qp* qp, std::uint32_t peer, std::uint8_t gid_index) const {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.port_num = attributes.ah_attr.port_num = attributes.ah_attr.is_global = 1;
    attributes.qp_access_flags = kAccess;
    attributes.qkey = kQkey;
    const bool datagram = qp->qp_type == IBV_QPT_UD;
    const auto modify = [&](int always, int if_reliable = 0) {
      return ibv_modify_qp(qp, &attributes,
                           IBV_QP_STATE | always | (qp->qp_type == IBV_QPT_RC ? if_reliable : 0));
    };
    const int rights = datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    CHECK(modify(IBV_QP_PORT | rights) == EINVAL && modify(IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights) == 0);
    attributes.qp_state = IBV_QPS_RTR;
    attributes.path_mtu = IBV_MTU_1024;
    attributes.dest_qp_num = peer;
    attributes.rq_psn = kFirstPsn;
    attributes.sq_psn = send_psn;
    attributes.max_dest_rd_atomic = attributes.max_rd_atomic = 4;
    attributes.min_rnr_timer = 1;
    attributes.ah_attr.grh.sgid_index = gid_index;
    const int path = datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    constexpr int kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    CHECK(datagram || modify(path, kResponder) == ETIMEDOUT);
    CHECK(ibv_query_gid(context, 1, gid_index, &attributes.ah_attr.grh.dgid) == 0);
    CHECK(modify(path, kResponder) == 0);
    attributes.qp_state = IBV_QPS_RTS;
    attributes.timeout = 14;
    attributes.retry_cnt = attributes.rnr_retry = 7;
    CHECK(modify(IBV_QP_SQ_PSN,
                 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  }

  std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(memory + offset);
  }
  ibv_sge piece(std::size_t offset, std::uint32_t length) const {
    return {address(offset), length, region->lkey};
  }

  void post(ibv_wr_opcode opcode, std::vector<ibv_sge> pieces, std::size_t remote = 0, unsigned flags = 0,
            std::size_t end = 0) const {
    ibv_send_wr request{};
    request.sg_list = pieces.data();
    request.num_sge = static_cast<int>(pieces.size());
    request.opcode = opcode;
    request.send_flags = flags;
    request.imm_data = 0x01020304;
    request.wr.rdma = {address(remote), region->rkey};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
      request.wr.atomic = {address(remote), 5, 77, region->rkey};
    ibv_send_wr* bad = nullptr;
    CHECK(ibv_post_send(qps.at(end), &request, &bad) == 0);
  }

  void post_receive(std::vector<ibv_sge> pieces) const {
    ibv_recv_wr request{9, nullptr, pieces.data(), static_cast<int>(pieces.size())};
    ibv_recv_wr* bad = nullptr;
    CHECK(ibv_post_recv(qps[1], &request, &bad) == 0);
  }

  ibv_wc poll(std::size_t end, ibv_wc_status status = IBV_WC_SUCCESS) const {
    ibv_wc completion{};
    while (ibv_poll_cq(cqs.at(end), 1, &completion) == 0) sched_yield();
    CHECK(completion.status == status);
    return completion;
  }

  ibv_qp_state state(std::size_t end) const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    CHECK(ibv_query_qp(qps.at(end), &attributes, IBV_QP_STATE, &initial) == 0);
    return attributes.qp_state;
  }

  std::uint32_t send_psn;
  ibv_context* context;
  ibv_pd* pd;
  std::uint8_t* memory;
  ibv_mr* region;
  ibv_srq* srq = nullptr;
  ibv_comp_channel* channel = nullptr;
  std::array<ibv_cq*, 2> cqs{};
  std::array<ibv_qp*, 2> qps{};
};

}  // namespace verbatim::test
