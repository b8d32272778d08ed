// Stock libibverbs and libmlx5 on the emulated device.
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/verbs/verbs_loop.hpp"

namespace verbatim::test {
namespace {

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
  for (std::uint8_t gid_index = 0; gid_index < 4; ++gid_index) exercise(Loop({.gid_index = gid_index}));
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
  const Loop loop({.cq_entries = 3});
  for (int turn = 0; turn < 5; ++turn) loop.post(IBV_WR_RDMA_WRITE, {});
  while (loop.state(0) != IBV_QPS_ERR) sched_yield();
}

void wrong_psn() {
  const Loop loop({.send_psn = 1000});
  loop.post(IBV_WR_RDMA_WRITE, {});
  loop.poll(0, IBV_WC_RETRY_EXC_ERR);
}

// It spins on a CQ that gets nothing, since the send behind it has failed.
void spin_after_error() {
  const Loop loop;
  loop.post(IBV_WR_SEND, {loop.piece(kSize - 8, 16)});
  ibv_wc completion{};
  while (ibv_poll_cq(loop.cqs[1], 1, &completion) == 0) {
  }
}

void refusals() {
  const Loop loop;
  CHECK(ibv_reg_mr(loop.pd, loop.memory, 8, IBV_ACCESS_REMOTE_WRITE) == nullptr && errno == EINVAL);
  CHECK(ibv_reg_mr(loop.pd, nullptr, 8, 0) == nullptr && errno == EFAULT);
  CHECK(ibv_reg_mr(loop.pd, loop.memory, 8, IBV_ACCESS_ON_DEMAND) == nullptr && errno == EOPNOTSUPP);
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
                   {"wrong_psn", wrong_psn},
                   {"spin_after_error", spin_after_error},
                   {"refusals", refusals},
                   {"forked", forked}});
}
