// Send queues, receive queues, CQs and QP states, on two whole NICs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/emu/nic/endpoint.hpp"

namespace verbatim::nic::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Connects the pair, and runs `count` writes. An empty WorkRequest, `{}`, is a signaled write of no bytes.
void run_empty_writes(NicPair& pair, int count) {
  pair.connect();
  for (int write = 0; write < count; ++write) pair.client.post({});
  pair.run();
}

// The test sends 70,000 messages, since a WQE's index has 16 bits.
TEST(Queues, WqeIndexesAndCqeOwnerBitsWrap) {
  constexpr std::uint32_t kBatch = 50;
  NicPair pair;
  pair.connect();
  for (std::uint32_t completed = 0; completed < 70'000; completed += kBatch) {
    for (std::uint32_t send = 0; send < kBatch; ++send) {
      pair.server.post_receive({.length = 8});
      pair.client.post(request_of(MLX5_OPCODE_SEND, 8));
    }
    pair.run_for(10us);
    for (const std::vector<PolledCqe>& cqes : {pair.client.poll(), pair.server.poll()}) {
      ASSERT_EQ(cqes.size(), kBatch);
      ASSERT_EQ(cqes.back().syndrome, kSuccess);
      ASSERT_EQ(cqes.back().wqe_counter, (completed + kBatch - 1) % 65536);
    }
  }
}

TEST(Queues, ACqOverrunFailsTheQpAndKeepsTheEarlierCqes) {
  NicPair pair({.client_cq = {.entries = 4}});
  run_empty_writes(pair, 5);
  EXPECT_EQ(pair.client.state(), QpState::kError);
  EXPECT_EQ(pair.client.poll_syndromes(), std::vector(4, kSuccess));
}

TEST(Queues, ACqThatIgnoresOverrunsOverwritesItsOldestCqes) {
  NicPair pair({.client_cq = {.entries = 4, .ignore_overrun = true}});
  run_empty_writes(pair, 6);
  EXPECT_EQ(pair.client.state(), QpState::kReadyToSend);
  EXPECT_EQ(be16toh(pair.client.cq_slot(1).wqe_counter), 5);
  EXPECT_EQ(pair.client.cq_slot(1).op_own & MLX5_CQE_OWNER_MASK, 1);
  EXPECT_EQ(pair.client.cq_slot(2).op_own & MLX5_CQE_OWNER_MASK, 0);
}

TEST(Queues, ACollapsedCqKeepsTheLatestCqeInItsFirstSlot) {
  NicPair pair({.client_cq = {.entries = 4, .collapsed = true, .ignore_overrun = true}});
  run_empty_writes(pair, 7);
  EXPECT_EQ(be16toh(pair.client.cq_slot(0).wqe_counter), 6);
  EXPECT_EQ(pair.client.cq_slot(1).op_own >> 4, MLX5_CQE_INVALID);
}

TEST(Queues, OnlySignaledWqesGetACqe) {
  NicPair pair;
  pair.connect();
  pair.client.post({.flags = kUnsignaled});
  pair.client.post({});
  pair.run();
  const std::vector<PolledCqe> cqes = pair.client.poll();
  ASSERT_EQ(cqes.size(), 1U);
  EXPECT_EQ(cqes[0].wqe_counter, 1);
}

TEST(Queues, WorkStartsOnlyAtADoorbellOnTheQpsOwnUar) {
  NicPair pair;
  Endpoint& client = pair.client;
  pair.connect();
  client.write_send_wqe(client.qp, request_of(MLX5_OPCODE_RDMA_WRITE, 8));
  client.nic.doorbell(client.uar + 1, client.doorbell_value());
  pair.run();
  EXPECT_THAT(pair.from_client, IsEmpty());
  client.nic.doorbell_page(client.uar, /*has_blueflame=*/false);
  pair.run();
  EXPECT_THAT(client.poll_syndromes(), ElementsAre(kSuccess));
}

TEST(Queues, PayloadsAndWqesAreReadOnlyWhenTheirTurnComes) {
  constexpr std::uint32_t kLength = 500'000;
  NicPair pair;
  pair.connect();
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, kLength));
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, 8));
  pair.run_for(10us);
  const std::uint8_t old_early_byte = pair.client.data[100]++;
  const std::uint8_t new_last_byte = ++pair.client.data[kLength - 1];
  std::memset(pair.client.send_slot(1), 0, kBasicBlockBytes);
  pair.run();
  EXPECT_EQ(pair.server.data[100], old_early_byte);
  EXPECT_EQ(pair.server.data[kLength - 1], new_last_byte);
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(kSuccess, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR));
}

// WAIT and DUMP are mlx5 WQEs that send nothing. A WAIT names a CQ and the index of a CQE in it.
TEST(Queues, AWaitHoldsItsQueueUntilTheAwaitedCqeIsWritten) {
  NicPair pair;
  Endpoint& client = pair.client;
  pair.connect();
  client.post(request_of(kDumpOpcode, 1));
  client.post({.opcode = kWaitOpcode, .awaited_cq = client.cq_number, .awaited_index = 2});
  client.post({});
  client.post({.opcode = kWaitOpcode, .awaited_cq = client.cq_number + 1});  // there is no such CQ
  // The DUMP makes CQE 0, and two receives make CQEs 1 and 2.
  for (std::size_t receives = 0; receives < 2; ++receives) {
    pair.run();
    EXPECT_EQ(pair.from_client.size(), receives);  // only the ACKs
    EXPECT_THAT(client.poll_syndromes(), ElementsAre(kSuccess));
    client.post_receive({.length = 8});
    pair.server.post({.opcode = MLX5_OPCODE_SEND});
  }
  pair.run();
  EXPECT_THAT(client.poll_syndromes(),
              ElementsAre(kSuccess, kSuccess, kSuccess, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR));
}

TEST(Queues, InvalidStateTransitionsAreRefusedAndTheErrorStateFlushesAllWork) {
  NicPair pair;
  Endpoint& client = pair.client;
  EXPECT_THROW(client.nic.modify_qp(client.qp, QpState::kReadyToSend, client.attributes), CommandError);
  pair.connect();
  EXPECT_THROW(client.nic.modify_qp(client.qp, QpState::kInit, client.attributes), CommandError);
  client.post_receive({.length = 8});
  client.nic.modify_qp(client.qp, QpState::kError, {});
  client.post_receive({.length = 8});
  client.post({});
  pair.run();
  EXPECT_EQ(client.poll_syndromes(), std::vector<int>(3, MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
}

TEST(Queues, AQpCanBeDestroyedDuringATransfer) {
  NicPair pair;
  pair.connect();
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, 500'000));
  pair.server.post({.opcode = MLX5_OPCODE_RDMA_READ, .sges = {{.offset = 600'000, .length = 400'000}}});
  pair.run_for(5us);
  pair.client.nic.destroy_qp(pair.client.qp);
  pair.run();
  EXPECT_THAT(pair.server.poll_syndromes(), ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR));
}

// Whatever a program writes into its ring, the intact WQE at the end gets a CQE.
TEST(Queues, CorruptWqesFailOnlyTheirOwnQp) {
  std::mt19937_64 random(1);
  int failed_rounds = 0;
  for (int round = 0; round < 150; ++round) {
    NicPair pair;
    pair.client.attributes.rnr_retry = 1;
    pair.connect();
    pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, 3000));
    pair.client.post(request_of(MLX5_OPCODE_RDMA_READ, 3000));
    pair.client.post(request_of(MLX5_OPCODE_ATOMIC_CS, 8));
    pair.client.post({});
    for (int flip = 0; flip < 3; ++flip) {
      const unsigned bit = 1U << random() % 8;
      std::uint8_t* const wqe = pair.client.send_slot(static_cast<std::uint32_t>(random() % 3));
      wqe[random() % kBasicBlockBytes] ^= bit;
    }
    pair.run();
    const std::vector<PolledCqe> cqes = pair.client.poll();
    ASSERT_FALSE(cqes.empty());
    const bool has_failed = cqes.back().syndrome != kSuccess;
    ASSERT_EQ(has_failed, pair.client.state() == QpState::kError);
    if (has_failed) ++failed_rounds;
  }
  EXPECT_GT(failed_rounds, 50);
}

}  // namespace
}  // namespace verbatim::nic::test
