// One endpoint of a verbs connection: a QP with its CQ and a registered buffer. It uses only standard verbs,
// so the test programs built on it run both on the emulated NIC and on Linux's soft-RoCE.
#pragma once

#include <infiniband/verbs.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tests/programs/cases.hpp"
#include "tests/programs/verbs/test_values.hpp"

namespace verbatim::test {

inline constexpr std::uint16_t kFirstMulticastLid = 0xc000;

// The machine's first RDMA device, with a protection domain.
struct Device {
  Device() {
    ibv_device** devices = ibv_get_device_list(nullptr);
    CHECK(devices != nullptr && devices[0] != nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    CHECK(context != nullptr && ibv_query_port(context, kPortNumber, &port) == 0);
    pd = ibv_alloc_pd(context);
    find_gid();
  }

  // Selects the GID of RoCEv2 over IPv4, or the first GID if there is none.
  void find_gid() {
    constexpr std::uint32_t kSearchedGids = 16;
    CHECK(ibv_query_gid_ex(context, kPortNumber, /*gid_index=*/0, &gid, /*flags=*/0) == 0);
    for (std::uint32_t index = 1; index < kSearchedGids; ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(context, kPortNumber, index, &entry, /*flags=*/0) != 0) continue;
      // The GID of an IPv4 address is ::ffff:a.b.c.d, whereas a link-local GID starts with fe80.
      const bool is_ipv4 = entry.gid.raw[0] == 0;
      if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && is_ipv4) gid = entry;
    }
  }

  // `remote_lid` is 0 on RoCE.
  ibv_ah_attr path_to(const ibv_gid& remote_gid, std::uint16_t remote_lid) const {
    ibv_ah_attr path{};
    path.grh.dgid = remote_gid;
    path.grh.sgid_index = static_cast<std::uint8_t>(gid.gid_index);
    path.grh.hop_limit = kHopLimit;
    path.dlid = remote_lid;
    // RoCE and multicast need a global routing header.
    path.is_global = remote_lid == 0 || remote_lid >= kFirstMulticastLid ? 1 : 0;
    path.port_num = kPortNumber;
    return path;
  }
  bool is_infiniband() const { return port.lid != 0; }

  ibv_context* context;
  ibv_port_attr port{};
  ibv_pd* pd;
  ibv_gid_entry gid{};
};

// What a peer needs in order to connect to an endpoint and to access its buffer.
struct ConnectionInfo {
  ibv_gid gid;
  std::uint64_t address;
  std::uint32_t rkey;
  std::uint32_t qp;
  std::uint32_t psn;
  std::uint16_t lid;
  ibv_mtu mtu;
};

struct EndpointOptions {
  ibv_qp_type type = IBV_QPT_RC;
  std::size_t buffer_bytes = 1 << 16;
  unsigned region_access = kAllAccess;
  unsigned qp_access = kAllAccess;
  std::uint32_t psn = 100;
  std::uint8_t timeout = 14;     // The ACK timeout is 4.096 us * 2^timeout, so 14 means 67 ms.
  std::uint8_t retry_count = 7;  // 7 is the maximum.
  std::uint8_t rnr_retry = 7;    // Retries when the peer has no receive posted. 7 means without limit.
  std::uint32_t inline_bytes = 0;
};

struct Endpoint {
  static constexpr std::uint32_t kQueueDepth = 128;

  explicit Endpoint(const Device& opened_device, const EndpointOptions& chosen_options = {})
      : device(opened_device), options(chosen_options), memory(options.buffer_bytes) {
    region = ibv_reg_mr(device.pd, memory.data(), memory.size(), options.region_access);
    cq = ibv_create_cq(device.context, 4 * kQueueDepth, nullptr, nullptr, /*comp_vector=*/0);
    CHECK(region != nullptr && cq != nullptr);
    ibv_qp_init_attr attributes{};
    attributes.send_cq = cq;
    attributes.recv_cq = cq;
    attributes.cap = {.max_send_wr = kQueueDepth,
                      .max_recv_wr = kQueueDepth,
                      .max_send_sge = 2,
                      .max_recv_sge = 2,
                      .max_inline_data = options.inline_bytes};
    attributes.qp_type = options.type;
    attributes.sq_sig_all = 1;
    qp = ibv_create_qp(device.pd, &attributes);
    CHECK(qp);
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 && ibv_dereg_mr(region) == 0); }

  ConnectionInfo connection_info() const {
    return {.gid = device.gid.gid,
            .address = address(0),
            .rkey = region->rkey,
            .qp = qp->qp_num,
            .psn = options.psn,
            .lid = device.port.lid,
            .mtu = device.port.active_mtu};
  }
  std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(memory.data()) + offset;
  }
  // Returns a scatter-gather entry for a part of the buffer.
  ibv_sge sge(std::size_t offset, std::uint32_t length) const {
    return {address(offset), length, region->lkey};
  }

  // Returns the attributes that ibv_modify_qp requires for a transition into `state`.
  int required_attributes(ibv_qp_state state) const {
    const bool is_datagram = options.type == IBV_QPT_UD;
    const bool is_reliable = options.type == IBV_QPT_RC;
    int mask = IBV_QP_STATE;
    if (state == IBV_QPS_INIT) {
      mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    } else if (state == IBV_QPS_RTR && !is_datagram) {
      mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
      if (is_reliable) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    } else if (state == IBV_QPS_RTS) {
      mask |= IBV_QP_SQ_PSN;
      if (is_reliable) mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    return mask;
  }

  // Changes the QP's state. Returns 0 or an errno.
  int move_to(ibv_qp_state state) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    attributes.path_mtu = peer.mtu;
    attributes.qkey = kQkey;
    attributes.rq_psn = peer.psn;
    attributes.sq_psn = options.psn;
    attributes.dest_qp_num = peer.qp;
    attributes.qp_access_flags = options.qp_access;
    attributes.ah_attr = device.path_to(peer.gid, peer.lid);
    attributes.max_rd_atomic = 8;
    attributes.max_dest_rd_atomic = 8;
    attributes.min_rnr_timer = 1;  // The code for 10 us, the shortest wait after an RNR NAK.
    attributes.port_num = kPortNumber;
    attributes.timeout = options.timeout;
    attributes.retry_cnt = options.retry_count;
    attributes.rnr_retry = options.rnr_retry;
    return ibv_modify_qp(qp, &attributes, required_attributes(state));
  }

  // Resets the QP first, so it also reconnects after an error.
  void connect(const ConnectionInfo& peer_info) {
    peer = peer_info;
    for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      const int error = move_to(state);
      if (error != 0)
        current_step = "moving to state " + std::to_string(state) + ": errno " + std::to_string(error);
      CHECK(error == 0);
    }
  }

  // Returns a work request that targets the peer's buffer.
  ibv_send_wr make_request(ibv_wr_opcode opcode, std::size_t remote_offset = 0) const {
    return make_work_request(opcode, peer.address + remote_offset, peer.rkey);
  }
  // The three functions that post return 0 or an errno.
  int post(ibv_send_wr work, std::vector<ibv_sge> sg_list) const {
    work.sg_list = sg_list.data();
    work.num_sge = static_cast<int>(sg_list.size());
    ibv_send_wr* bad_request = nullptr;
    return ibv_post_send(qp, &work, &bad_request);
  }
  int post(ibv_wr_opcode opcode, const ibv_sge& local, std::size_t remote_offset = 0) const {
    return post(make_request(opcode, remote_offset), {local});
  }
  int post_receive(ibv_sge local, std::uint64_t wr_id = 0) const {
    ibv_recv_wr work{.wr_id = wr_id, .next = nullptr, .sg_list = &local, .num_sge = 1};
    ibv_recv_wr* bad_request = nullptr;
    return ibv_post_recv(qp, &work, &bad_request);
  }

  // Returns the next completion, or nothing if none comes in time.
  std::optional<ibv_wc> poll_for(std::chrono::milliseconds timeout) const {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) == 0) {
      if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
      usleep(2000);
    }
    return completion;
  }
  // Waits for the next completion.
  ibv_wc poll() const {
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) == 0) sched_yield();
    return completion;
  }
  // Waits for the next completion, and fails the test if it is an error.
  ibv_wc poll_success() const {
    const ibv_wc completion = poll();
    if (completion.status != IBV_WC_SUCCESS) current_step += ibv_wc_status_str(completion.status);
    CHECK(completion.status == IBV_WC_SUCCESS);
    return completion;
  }
  ibv_qp_state state() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr init_attributes{};
    CHECK(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &init_attributes) == 0);
    return attributes.qp_state;
  }

  const Device& device;
  EndpointOptions options;
  std::vector<std::uint8_t> memory;
  ibv_mr* region;
  ibv_cq* cq;
  ibv_qp* qp;
  ConnectionInfo peer{};
};

}  // namespace verbatim::test
