// Test cases for RC operations and errors, through stock libibverbs and libmlx5 on the emulated NIC.
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/verbs/loopback.hpp"

namespace verbatim::test {
namespace {

// Runs every RC operation once, and checks its completion and its data.
void check_all_operations(const Loopback& loopback) {
  std::uint8_t* const target = loopback.memory + kSecondHalf;
  loopback.post_receive({loopback.sge(kSecondHalf, 100), loopback.sge(kSecondHalf + 200, 4000)});
  loopback.post(IBV_WR_SEND_WITH_IMM, {loopback.sge(0, 1500), loopback.sge(1500, 1501)});
  const ibv_wc received = loopback.poll(kResponder);
  CHECK(received.opcode == IBV_WC_RECV && received.wr_id == kReceiveWrId && received.byte_len == 3001 &&
        received.imm_data == kImmediateData);
  CHECK(std::memcmp(target, loopback.memory, 100) == 0 &&
        std::memcmp(target + 200, loopback.memory + 100, 2901) == 0);
  CHECK(loopback.poll(kRequester).opcode == IBV_WC_SEND);

  // Each of these WQEs takes three of the send queue's 64-byte blocks, so some wrap around the end of the
  // ring.
  for (std::size_t round = 0; round < 100; ++round) {
    loopback.post(IBV_WR_RDMA_WRITE, {loopback.sge(round, 131)}, kSecondHalf, IBV_SEND_INLINE);
    CHECK(loopback.poll(kRequester).opcode == IBV_WC_RDMA_WRITE &&
          std::memcmp(target, loopback.memory + round, 131) == 0);
  }
  loopback.post_receive({});
  loopback.post(IBV_WR_RDMA_WRITE_WITH_IMM, {loopback.sge(3, 2048)}, kSecondHalf);
  CHECK(loopback.poll(kResponder).opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
        std::memcmp(target, loopback.memory + 3, 2048) == 0);
  loopback.poll(kRequester);
  loopback.post(IBV_WR_RDMA_READ, {loopback.sge(kSecondHalf, 5000)}, 17);
  CHECK(loopback.poll(kRequester).byte_len == 5000 && std::memcmp(target, loopback.memory + 17, 5000) == 0);

  auto* const words = reinterpret_cast<std::uint64_t*>(target);
  words[0] = 0;
  loopback.post(IBV_WR_ATOMIC_FETCH_AND_ADD, {loopback.sge(kSecondHalf + 8, 8)}, kSecondHalf);
  loopback.post(IBV_WR_ATOMIC_CMP_AND_SWP, {loopback.sge(kSecondHalf + 16, 8)}, kSecondHalf);
  CHECK(loopback.poll(kRequester).opcode == IBV_WC_FETCH_ADD);
  CHECK(loopback.poll(kRequester).opcode == IBV_WC_COMP_SWAP);
  CHECK(words[0] == kAtomicSwap && words[1] == 0 && words[2] == kAtomicCompareAdd);
}

// Every operation works with each of the four GIDs of the port.
void operations() {
  for (std::uint8_t gid_index = 0; gid_index < 4; ++gid_index)
    check_all_operations(Loopback({.gid_index = gid_index}));
}

// A write past the end of the region fails both QPs. They work again after a reset.
void error_and_recovery() {
  const Loopback loopback;
  loopback.post(IBV_WR_RDMA_WRITE, {loopback.sge(0, 16)}, kLoopbackBufferBytes - 8);
  // This loop makes only verbs calls and never yields. Simulated time must still advance.
  while (loopback.state(kRequester) != IBV_QPS_ERR) {
  }
  constexpr std::uint32_t kRemoteAccessVendorSyndrome = 0x88;  // mlx5's own code for this error
  CHECK(loopback.poll(kRequester, IBV_WC_REM_ACCESS_ERR).vendor_err == kRemoteAccessVendorSyndrome);
  CHECK(loopback.state(kResponder) == IBV_QPS_ERR);
  loopback.post(IBV_WR_SEND, {});
  loopback.poll(kRequester, IBV_WC_WR_FLUSH_ERR);
  loopback.post_receive({});
  loopback.poll(kResponder, IBV_WC_WR_FLUSH_ERR);
  for (const std::size_t side : {kRequester, kResponder}) {
    ibv_qp_attr reset{};
    CHECK(ibv_modify_qp(loopback.qps.at(side), &reset, IBV_QP_STATE) == 0);
    loopback.connect(loopback.qps.at(side), loopback.qps.at(1 - side)->qp_num, kRoceV2Ipv4GidIndex);
  }
  check_all_operations(loopback);
}

// A write from memory that was unmapped after its registration fails.
void unmapped_memory() {
  const Loopback loopback;
  munmap(loopback.memory, 4096);
  loopback.post(IBV_WR_RDMA_WRITE, {loopback.sge(0, 16)}, kSecondHalf);
  loopback.poll(kRequester, IBV_WC_LOC_PROT_ERR);
}

// Overrunning a CQ moves its QP to the error state.
void overrun() {
  const Loopback loopback({.cq_entries = 3});
  for (int round = 0; round < 5; ++round) loopback.post(IBV_WR_RDMA_WRITE, {});
  while (loopback.state(kRequester) != IBV_QPS_ERR) sched_yield();
}

// The requester starts with a PSN that the responder does not expect.
void wrong_psn() {
  const Loopback loopback({.send_psn = 1000});
  loopback.post(IBV_WR_RDMA_WRITE, {});
  loopback.poll(kRequester, IBV_WC_RETRY_EXC_ERR);
}

// Spins forever on the responder's CQ, because the send has failed at the requester.
void spin_after_error() {
  const Loopback loopback;
  loopback.post(IBV_WR_SEND, {loopback.sge(kLoopbackBufferBytes - 8, 16)});
  ibv_wc completion{};
  while (ibv_poll_cq(loopback.cqs[kResponder], 1, &completion) == 0) {
  }
}

// Invalid calls fail with the errno that the kernel would give.
void refusals() {
  const Loopback loopback;
  CHECK(ibv_reg_mr(loopback.pd, loopback.memory, 8, IBV_ACCESS_REMOTE_WRITE) == nullptr && errno == EINVAL);
  CHECK(ibv_reg_mr(loopback.pd, nullptr, 8, 0) == nullptr && errno == EFAULT);
  CHECK(ibv_reg_mr(loopback.pd, loopback.memory, 8, IBV_ACCESS_ON_DEMAND) == nullptr && errno == EOPNOTSUPP);
  CHECK(ibv_dealloc_pd(loopback.pd) == EBUSY && ibv_destroy_cq(loopback.cqs[kRequester]) == EBUSY);

  // A DEVX CREATE_QP command (opcode 0x0500) with all fields zero names objects that this context does not
  // have.
  constexpr std::size_t kCreateQpBytes = 0x110;
  constexpr std::uint8_t kStatusBadParameter = 3;
  std::array<std::uint8_t, kCreateQpBytes> command{0x05, 0x00};
  std::array<std::uint8_t, 16> reply{};
  CHECK(mlx5dv_devx_obj_create(loopback.context, command.data(), command.size(), reply.data(),
                               reply.size()) == nullptr);
  CHECK(errno == EREMOTEIO && reply[0] == kStatusBadParameter);

  for (const std::size_t side : {kRequester, kResponder})
    CHECK(ibv_destroy_qp(loopback.qps.at(side)) == 0 && ibv_destroy_cq(loopback.cqs.at(side)) == 0);
  CHECK(ibv_dereg_mr(loopback.region) == 0 && ibv_dealloc_pd(loopback.pd) == 0 &&
        ibv_close_device(loopback.context) == 0);
}

// A child process can open the device for itself, and its exit leaves the parent's QPs working.
void forked() {
  const Loopback loopback;
  if (fork() == 0) {
    check_all_operations(Loopback());
    _exit(0);
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
  check_all_operations(loopback);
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
