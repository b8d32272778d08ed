// Stock libibverbs and libmlx5 on the emulated device: two QPs of one process, connected to each other.
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <vector>

#include "tests/programs/cases.hpp"

namespace verbatim::test {
namespace {

constexpr unsigned kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr std::size_t kSize = 1 << 16;

struct Loop {
  explicit Loop(std::uint8_t gid_index = 3, int cq_entries = 64) {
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
    for (std::size_t end = 0; end < 2; ++end) {
      cqs.at(end) = ibv_create_cq(context, cq_entries, nullptr, nullptr, 0);
      qps.at(end) = create_qp(cqs.at(end), IBV_QPT_RC);
      CHECK(qps.at(end));
    }
    connect(qps[0], qps[1]->qp_num, gid_index);
    connect(qps[1], qps[0]->qp_num, gid_index);
  }

  ibv_qp* create_qp(ibv_cq* cq, ibv_qp_type type) const {
    ibv_qp_init_attr attributes{nullptr, cq, cq, nullptr, {16, 16, 4, 4, 256}, type, 1};
    return ibv_create_qp(pd, &attributes);
  }

  void connect(ibv_qp* qp, std::uint32_t peer, std::uint8_t gid_index) const {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.port_num = attributes.ah_attr.port_num = attributes.ah_attr.is_global = 1;
    attributes.qp_access_flags = kAccess;
    CHECK(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == EINVAL);
    CHECK(ibv_modify_qp(qp, &attributes,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    attributes.qp_state = IBV_QPS_RTR;
    attributes.path_mtu = IBV_MTU_1024;
    attributes.dest_qp_num = peer;
    attributes.rq_psn = attributes.sq_psn = 0xfffffe;
    attributes.max_dest_rd_atomic = attributes.max_rd_atomic = 4;
    attributes.min_rnr_timer = 1;
    attributes.ah_attr.grh.sgid_index = gid_index;
    constexpr int kRtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    CHECK(ibv_modify_qp(qp, &attributes, kRtr) == ETIMEDOUT);
    CHECK(ibv_query_gid(context, 1, gid_index, &attributes.ah_attr.grh.dgid) == 0);
    CHECK(ibv_modify_qp(qp, &attributes, kRtr) == 0);
    attributes.qp_state = IBV_QPS_RTS;
    attributes.timeout = 14;
    attributes.retry_cnt = attributes.rnr_retry = 7;
    CHECK(ibv_modify_qp(qp, &attributes,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC) == 0);
  }

  std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(memory + offset);
  }
  ibv_sge piece(std::size_t offset, std::uint32_t length) const {
    return {address(offset), length, region->lkey};
  }

  void post(ibv_wr_opcode opcode, std::vector<ibv_sge> pieces, std::size_t remote = 0,
            unsigned flags = 0) const {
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
    CHECK(ibv_post_send(qps[0], &request, &bad) == 0);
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

  ibv_context* context;
  ibv_pd* pd;
  std::uint8_t* memory;
  ibv_mr* region;
  std::array<ibv_cq*, 2> cqs{};
  std::array<ibv_qp*, 2> qps{};
};

void exercise(const Loop& loop) {
  constexpr std::size_t kTarget = kSize / 2;
  std::uint8_t* const target = loop.memory + kTarget;
  loop.post_receive({loop.piece(kTarget, 100), loop.piece(kTarget + 200, 4000)});
  loop.post(IBV_WR_SEND_WITH_IMM, {loop.piece(0, 1500), loop.piece(1500, 1501)});
  const ibv_wc received = loop.poll(1);
  CHECK(received.opcode == IBV_WC_RECV && received.wr_id == 9 && received.byte_len == 3001 &&
        received.imm_data == 0x01020304);
  CHECK(std::memcmp(target, loop.memory, 100) == 0 &&
        std::memcmp(target + 200, loop.memory + 100, 2901) == 0);
  CHECK(loop.poll(0).opcode == IBV_WC_SEND);

  // Three blocks each, so that one wraps round the ring.
  for (std::size_t turn = 0; turn < 100; ++turn) {
    loop.post(IBV_WR_RDMA_WRITE, {loop.piece(turn, 131)}, kTarget, IBV_SEND_INLINE);
    CHECK(loop.poll(0).opcode == IBV_WC_RDMA_WRITE && std::memcmp(target, loop.memory + turn, 131) == 0);
  }
  loop.post_receive({});
  loop.post(IBV_WR_RDMA_WRITE_WITH_IMM, {loop.piece(3, 2048)}, kTarget);
  CHECK(loop.poll(1).opcode == IBV_WC_RECV_RDMA_WITH_IMM && std::memcmp(target, loop.memory + 3, 2048) == 0);
  loop.poll(0);
  loop.post(IBV_WR_RDMA_READ, {loop.piece(kTarget, 5000)}, 17);
  CHECK(loop.poll(0).byte_len == 5000 && std::memcmp(target, loop.memory + 17, 5000) == 0);

  auto* const words = reinterpret_cast<std::uint64_t*>(target);
  words[0] = 0;
  loop.post(IBV_WR_ATOMIC_FETCH_AND_ADD, {loop.piece(kTarget + 8, 8)}, kTarget);
  loop.post(IBV_WR_ATOMIC_CMP_AND_SWP, {loop.piece(kTarget + 16, 8)}, kTarget);
  CHECK(loop.poll(0).opcode == IBV_WC_FETCH_ADD);
  CHECK(loop.poll(0).opcode == IBV_WC_COMP_SWAP && words[0] == 77 && words[1] == 0 && words[2] == 5);
}

void operations() {
  for (std::uint8_t gid_index = 0; gid_index < 4; ++gid_index) exercise(Loop(gid_index));
}

void error_and_recovery() {
  const Loop loop;
  loop.post(IBV_WR_RDMA_WRITE, {loop.piece(0, 16)}, kSize - 8);
  // It polls through calls alone, and the clock must move all the same.
  while (loop.state(0) != IBV_QPS_ERR) {
  }
  CHECK(loop.poll(0, IBV_WC_REM_ACCESS_ERR).vendor_err == 0x88 && loop.state(1) == IBV_QPS_ERR);
  loop.post(IBV_WR_SEND, {});
  loop.poll(0, IBV_WC_WR_FLUSH_ERR);
  loop.post_receive({});
  loop.poll(1, IBV_WC_WR_FLUSH_ERR);
  for (std::size_t end = 0; end < 2; ++end) {
    ibv_qp_attr reset{};
    CHECK(ibv_modify_qp(loop.qps.at(end), &reset, IBV_QP_STATE) == 0);
    loop.connect(loop.qps.at(end), loop.qps.at(1 - end)->qp_num, 3);
  }
  exercise(loop);
}

void unmapped_memory() {
  const Loop loop;
  munmap(loop.memory, 4096);
  loop.post(IBV_WR_RDMA_WRITE, {loop.piece(0, 16)}, kSize / 2);
  loop.poll(0, IBV_WC_LOC_PROT_ERR);
}

void overrun() {
  const Loop loop(3, 3);
  for (int turn = 0; turn < 5; ++turn) loop.post(IBV_WR_RDMA_WRITE, {});
  while (loop.state(0) != IBV_QPS_ERR) sched_yield();
}

void refusals() {
  const Loop loop;
  CHECK(ibv_reg_mr(loop.pd, loop.memory, 8, IBV_ACCESS_REMOTE_WRITE) == nullptr && errno == EINVAL);
  CHECK(ibv_reg_mr(loop.pd, nullptr, 8, 0) == nullptr && errno == EFAULT);
  CHECK(loop.create_qp(loop.cqs[0], IBV_QPT_UD) == nullptr && errno == EOPNOTSUPP);
  CHECK(ibv_dealloc_pd(loop.pd) == EBUSY && ibv_destroy_cq(loop.cqs[0]) == EBUSY);

  // CREATE_QP, naming objects that this context does not have.
  std::array<std::uint8_t, 0x110> command{0x05};
  std::array<std::uint8_t, 16> reply{};
  CHECK(mlx5dv_devx_obj_create(loop.context, command.data(), command.size(), reply.data(), reply.size()) ==
        nullptr);
  CHECK(errno == EREMOTEIO && reply[0] == 3);

  for (std::size_t end = 0; end < 2; ++end)
    CHECK(ibv_destroy_qp(loop.qps.at(end)) == 0 && ibv_destroy_cq(loop.cqs.at(end)) == 0);
  CHECK(ibv_dereg_mr(loop.region) == 0 && ibv_dealloc_pd(loop.pd) == 0 &&
        ibv_close_device(loop.context) == 0);
}

void forked() {
  const Loop loop;
  if (fork() == 0) {
    exercise(Loop());
    _exit(0);
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
  exercise(loop);
}

}  // namespace
}  // namespace verbatim::test

int main(int argc, char** argv) {
  using namespace verbatim::test;
  return run_case(argc, argv,
                  {{"operations", operations},
                   {"error_and_recovery", error_and_recovery},
                   {"unmapped_memory", unmapped_memory},
                   {"overrun", overrun},
                   {"refusals", refusals},
                   {"forked", forked}});
}
