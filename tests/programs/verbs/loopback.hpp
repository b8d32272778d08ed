// A loopback connection for tests: two QPs of one process, created through stock verbs and connected to each
// other. They share one registered buffer, whose first half holds a pattern and whose second half is zero.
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
#include "tests/programs/verbs/test_values.hpp"

namespace verbatim::test {

inline constexpr std::size_t kLoopbackBufferBytes = 1 << 16;
inline constexpr std::size_t kSecondHalf = kLoopbackBufferBytes / 2;
inline constexpr std::uint32_t kFirstPsn = 0xfffffe;  // so that PSNs wrap around at once
inline constexpr std::uint64_t kReceiveWrId = 9;
inline constexpr std::uint8_t kRoceV2Ipv4GidIndex = 3;  // see the table of GIDs in docs/network.md

// Indexes of the two QPs and their CQs.
inline constexpr std::size_t kRequester = 0;
inline constexpr std::size_t kResponder = 1;

struct LoopbackOptions {
  std::uint8_t gid_index = kRoceV2Ipv4GidIndex;
  int cq_entries = 64;
  ibv_qp_type type = IBV_QPT_RC;
  bool has_channel = false;  // a completion channel, which both CQs share
  bool has_srq = false;
  std::uint32_t send_psn = kFirstPsn;  // the responders expect kFirstPsn, whatever this is
};

struct Loopback {
  explicit Loopback(const LoopbackOptions& options = {}) : send_psn(options.send_psn) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    CHECK(devices != nullptr && devices[0] != nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    CHECK(context);
    pd = ibv_alloc_pd(context);
    memory = static_cast<std::uint8_t*>(
        mmap(nullptr, kLoopbackBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::iota(memory, memory + kSecondHalf, 1);
    region = ibv_reg_mr(pd, memory, kLoopbackBufferBytes, kAllAccess);
    CHECK(region);
    ibv_srq_init_attr srq_attributes{.srq_context = nullptr,
                                     .attr = {.max_wr = 4, .max_sge = 2, .srq_limit = 0}};
    if (options.has_srq) srq = ibv_create_srq(pd, &srq_attributes);
    if (options.has_channel) channel = ibv_create_comp_channel(context);
    CHECK((srq != nullptr) == options.has_srq && (channel != nullptr) == options.has_channel);
    for (const std::size_t side : {kRequester, kResponder}) {
      cqs.at(side) = ibv_create_cq(context, options.cq_entries, nullptr, channel, /*comp_vector=*/0);
      qps.at(side) = create_qp(cqs.at(side), options.type);
      CHECK(qps.at(side));
    }
    connect(qps[kRequester], qps[kResponder]->qp_num, options.gid_index);
    connect(qps[kResponder], qps[kRequester]->qp_num, options.gid_index);
  }

  ibv_qp* create_qp(ibv_cq* cq, ibv_qp_type type) const {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = cq;
    attributes.recv_cq = cq;
    attributes.srq = srq;
    attributes.cap = {
        .max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 4, .max_recv_sge = 4, .max_inline_data = 256};
    attributes.qp_type = type;
    attributes.sq_sig_all = 1;
    return ibv_create_qp(pd, &attributes);
  }

  // Moves the QP to RTS. On the way it checks that two invalid transitions are refused.
  void connect(ibv_qp* qp, std::uint32_t peer_qp_number, std::uint8_t gid_index) const {
    const bool is_datagram = qp->qp_type == IBV_QPT_UD;
    ibv_qp_attr attributes{};
    // `mask_if_reliable` applies only to RC, because UC and UD QPs refuse those attributes.
    const auto modify = [&](int mask, int mask_if_reliable = 0) {
      if (qp->qp_type == IBV_QPT_RC) mask |= mask_if_reliable;
      return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
    };

    attributes.qp_state = IBV_QPS_INIT;
    attributes.port_num = kPortNumber;
    attributes.qp_access_flags = kAllAccess;
    attributes.qkey = kQkey;
    const int mask_without_pkey = IBV_QP_PORT | (is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    CHECK(modify(mask_without_pkey) == EINVAL);
    CHECK(modify(mask_without_pkey | IBV_QP_PKEY_INDEX) == 0);

    attributes.qp_state = IBV_QPS_RTR;
    attributes.path_mtu = IBV_MTU_1024;
    attributes.dest_qp_num = peer_qp_number;
    attributes.rq_psn = kFirstPsn;
    attributes.sq_psn = send_psn;
    attributes.max_dest_rd_atomic = 4;
    attributes.max_rd_atomic = 4;
    attributes.min_rnr_timer = 1;  // the code for 10 us
    attributes.ah_attr.port_num = kPortNumber;
    attributes.ah_attr.is_global = 1;
    attributes.ah_attr.grh.sgid_index = gid_index;
    const int path_mask = is_datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    constexpr int kResponderMask = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    // The destination GID is still zero, and cannot be resolved.
    if (!is_datagram) CHECK(modify(path_mask, kResponderMask) == ETIMEDOUT);
    CHECK(ibv_query_gid(context, kPortNumber, gid_index, &attributes.ah_attr.grh.dgid) == 0);
    CHECK(modify(path_mask, kResponderMask) == 0);

    attributes.qp_state = IBV_QPS_RTS;
    attributes.timeout = 14;  // 4.096 us * 2^14, or 67 ms
    attributes.retry_cnt = 7;
    attributes.rnr_retry = 7;  // 7 means without limit
    CHECK(modify(IBV_QP_SQ_PSN,
                 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  }

  std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(memory + offset);
  }
  // Returns a scatter-gather entry for a part of the buffer.
  ibv_sge sge(std::size_t offset, std::uint32_t length) const {
    return {address(offset), length, region->lkey};
  }

  void post(ibv_wr_opcode opcode, std::vector<ibv_sge> sg_list, std::size_t remote_offset = 0,
            unsigned send_flags = 0, std::size_t side = kRequester) const {
    ibv_send_wr request = make_work_request(opcode, address(remote_offset), region->rkey);
    request.sg_list = sg_list.data();
    request.num_sge = static_cast<int>(sg_list.size());
    request.send_flags = send_flags;
    ibv_send_wr* bad_request = nullptr;
    CHECK(ibv_post_send(qps.at(side), &request, &bad_request) == 0);
  }

  // Posts to the responder's QP.
  void post_receive(std::vector<ibv_sge> sg_list) const {
    ibv_recv_wr request{.wr_id = kReceiveWrId,
                        .next = nullptr,
                        .sg_list = sg_list.data(),
                        .num_sge = static_cast<int>(sg_list.size())};
    ibv_recv_wr* bad_request = nullptr;
    CHECK(ibv_post_recv(qps[kResponder], &request, &bad_request) == 0);
  }

  // Waits for a completion, and fails the test unless it has the expected status.
  ibv_wc poll(std::size_t side, ibv_wc_status expected_status = IBV_WC_SUCCESS) const {
    ibv_wc completion{};
    while (ibv_poll_cq(cqs.at(side), 1, &completion) == 0) sched_yield();
    CHECK(completion.status == expected_status);
    return completion;
  }

  ibv_qp_state state(std::size_t side) const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr init_attributes{};
    CHECK(ibv_query_qp(qps.at(side), &attributes, IBV_QP_STATE, &init_attributes) == 0);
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
