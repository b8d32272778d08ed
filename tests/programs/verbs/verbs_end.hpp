// One end of a connection, on whatever device the machine has: the emulated one, or soft-RoCE.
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

namespace verbatim::test {

inline constexpr unsigned kAllRights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

struct Device {
  Device() {
    ibv_device** devices = ibv_get_device_list(nullptr);
    CHECK(devices != nullptr && devices[0] != nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    CHECK(context != nullptr && ibv_query_port(context, 1, &port) == 0);
    pd = ibv_alloc_pd(context);
    find_gid();
  }

  // That of RoCEv2 over IPv4, or else the first.
  void find_gid() {
    CHECK(ibv_query_gid_ex(context, 1, 0, &gid, 0) == 0);
    for (std::uint32_t index = 1; index < 16; ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(context, 1, index, &entry, 0) == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
          entry.gid.raw[0] == 0)
        gid = entry;
    }
  }

  ibv_ah_attr path_to(const ibv_gid& remote, std::uint16_t lid) const {
    return {{remote, 0, static_cast<std::uint8_t>(gid.gid_index), 64, 0}, lid, 0, 0, 0,
            static_cast<std::uint8_t>(lid == 0 || lid >= 0xc000),         1};
  }

  ibv_context* context;
  ibv_port_attr port{};
  ibv_pd* pd;
  ibv_gid_entry gid{};
};

// What a peer needs to know.
struct Card {
  ibv_gid gid;
  std::uint64_t address;
  std::uint32_t rkey;
  std::uint32_t qp;
  std::uint32_t psn;
  std::uint16_t lid;
  ibv_mtu mtu;
};

struct EndOptions {
  ibv_qp_type type = IBV_QPT_RC;
  std::size_t size = 1 << 16;
  unsigned region_rights = kAllRights;
  unsigned qp_rights = kAllRights;
  std::uint32_t psn = 100;
  std::uint8_t timeout = 14;
  std::uint8_t retry_count = 7;
  std::uint8_t rnr_retry = 7;
  std::uint32_t inline_bytes = 0;
};

struct End {
  static constexpr std::uint32_t kDepth = 128;
  static constexpr std::uint32_t kQkey = 0x1234;

  explicit End(const Device& owner, const EndOptions& given = {})
      : device(owner), options(given), memory(given.size) {
    region = ibv_reg_mr(device.pd, memory.data(), memory.size(), options.region_rights);
    cq = ibv_create_cq(device.context, 4 * kDepth, nullptr, nullptr, 0);
    ibv_qp_init_attr attributes{nullptr,      cq, cq, nullptr, {kDepth, kDepth, 2, 2, options.inline_bytes},
                                options.type, 1};
    CHECK(region != nullptr && cq != nullptr);
    qp = ibv_create_qp(device.pd, &attributes);
    CHECK(qp);
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 && ibv_dereg_mr(region) == 0); }

  Card card() const {
    return {device.gid.gid, address(0),      region->rkey,          qp->qp_num,
            options.psn,    device.port.lid, device.port.active_mtu};
  }
  std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(memory.data()) + offset;
  }
  ibv_sge piece(std::size_t offset, std::uint32_t length) const {
    return {address(offset), length, region->lkey};
  }

  // Returns an errno.
  int move_to(ibv_qp_state state) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    attributes.path_mtu = peer.mtu;
    attributes.qkey = kQkey;
    attributes.rq_psn = peer.psn;
    attributes.sq_psn = options.psn;
    attributes.dest_qp_num = peer.qp;
    attributes.qp_access_flags = options.qp_rights;
    attributes.ah_attr = device.path_to(peer.gid, peer.lid);
    attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 8;
    attributes.min_rnr_timer = attributes.port_num = 1;
    attributes.timeout = options.timeout;
    attributes.retry_cnt = options.retry_count;
    attributes.rnr_retry = options.rnr_retry;
    const bool datagram = options.type == IBV_QPT_UD;
    const auto if_reliable = [&](int mask) { return options.type == IBV_QPT_RC ? mask : 0; };
    int mask = IBV_QP_STATE;
    if (state == IBV_QPS_INIT)
      mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (state == IBV_QPS_RTR && !datagram)
      mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              if_reliable(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (state == IBV_QPS_RTS)
      mask |= IBV_QP_SQ_PSN |
              if_reliable(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return ibv_modify_qp(qp, &attributes, mask);
  }

  void connect(const Card& card) {
    peer = card;
    for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      const int error = move_to(state);
      if (error != 0)
        current_step = "moving to state " + std::to_string(state) + ": errno " + std::to_string(error);
      CHECK(error == 0);
    }
  }

  // An atomic adds 5, or swaps 5 for 77.
  ibv_send_wr request(ibv_wr_opcode opcode, std::size_t remote = 0) const {
    ibv_send_wr work{};
    work.opcode = opcode;
    work.imm_data = 0x01020304;
    work.wr.rdma = {peer.address + remote, peer.rkey};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
      work.wr.atomic = {peer.address + remote, 5, 77, peer.rkey};
    return work;
  }
  // These return an errno.
  int post(ibv_send_wr work, std::vector<ibv_sge> pieces) const {
    work.sg_list = pieces.data();
    work.num_sge = static_cast<int>(pieces.size());
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &work, &bad);
  }
  int post(ibv_wr_opcode opcode, const ibv_sge& local, std::size_t remote = 0) const {
    return post(request(opcode, remote), {local});
  }
  int post_receive(ibv_sge local, std::uint64_t id = 0) const {
    ibv_recv_wr work{id, nullptr, &local, 1};
    ibv_recv_wr* bad = nullptr;
    return ibv_post_recv(qp, &work, &bad);
  }

  std::optional<ibv_wc> poll_for(std::chrono::milliseconds patience) const {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) == 0) {
      if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
      usleep(2000);
    }
    return completion;
  }
  ibv_wc poll() const {
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) == 0) sched_yield();
    return completion;
  }
  ibv_wc succeed() const {
    const ibv_wc completion = poll();
    if (completion.status != IBV_WC_SUCCESS) current_step += ibv_wc_status_str(completion.status);
    CHECK(completion.status == IBV_WC_SUCCESS);
    return completion;
  }
  ibv_qp_state state() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    CHECK(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &initial) == 0);
    return attributes.qp_state;
  }

  const Device& device;
  EndOptions options;
  std::vector<std::uint8_t> memory;
  ibv_mr* region;
  ibv_cq* cq;
  ibv_qp* qp;
  Card peer{};
};

}  // namespace verbatim::test
