#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/emu/nic/endpoint.hpp"

namespace verbatim::nic::test {
namespace {

using ::testing::ElementsAre;

TEST(Queues, IndexesAndOwnerBitsWrap) {
  Wire wire;
  wire.connect();
  for (std::uint32_t done = 0; done < 70'000; done += 50) {
    for (int post = 0; post < 50; ++post) {
      wire.b.post_receive({0, 8});
      wire.a.post({MLX5_OPCODE_SEND, {{0, 8}}});
    }
    wire.run_for(10us);
    for (const std::vector<Seen>& seen : {wire.a.poll(), wire.b.poll()}) {
      ASSERT_EQ(seen.size(), 50U);
      ASSERT_EQ(seen.back().syndrome, 0);
      ASSERT_EQ(seen.back().counter, (done + 49) % 65536);
    }
  }
}

void post_and_run(Wire& wire, int count) {
  wire.connect();
  while (count-- > 0) wire.a.post({});
  wire.run();
}

TEST(Queues, AnOverrunFailsTheQpAndKeepsTheEntries) {
  Wire wire(kIdealProfile, 1, {.entries = 4});
  post_and_run(wire, 5);
  EXPECT_EQ(wire.a.state(), QpState::kError);
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, 0, 0, 0));
}

TEST(Queues, AnIgnoredOverrunOverwrites) {
  Wire wire(kIdealProfile, 1, {.entries = 4, .ignore_overrun = true});
  post_and_run(wire, 6);
  EXPECT_EQ(wire.a.state(), QpState::kReadyToSend);
  EXPECT_EQ(be16toh(wire.a.cqe(1).wqe_counter), 5);
  EXPECT_EQ(wire.a.cqe(1).op_own & MLX5_CQE_OWNER_MASK, 1);
  EXPECT_EQ(wire.a.cqe(2).op_own & MLX5_CQE_OWNER_MASK, 0);
}

TEST(Queues, ACollapsedCqKeepsTheLatestInItsFirstSlot) {
  Wire wire(kIdealProfile, 1, {.entries = 4, .collapsed = true, .ignore_overrun = true});
  post_and_run(wire, 7);
  EXPECT_EQ(be16toh(wire.a.cqe(0).wqe_counter), 6);
  EXPECT_EQ(wire.a.cqe(1).op_own >> 4, MLX5_CQE_INVALID);
}

TEST(Queues, OnlySignaledWqesComplete) {
  Wire wire;
  wire.connect();
  wire.a.post({.flags = 0});
  wire.a.post({});
  wire.run();
  const std::vector<Seen> seen = wire.a.poll();
  ASSERT_EQ(seen.size(), 1U);
  EXPECT_EQ(seen[0].counter, 1);
}

TEST(Queues, AWaitHoldsItsQueueUntilTheEntryIsWritten) {
  Wire wire;
  wire.connect();
  wire.a.post({kDump, {{0, 1}}});
  wire.a.post({.opcode = kWait, .rkey = wire.a.cq_number, .compare = 2});
  wire.a.post({});
  wire.a.post({.opcode = kWait, .rkey = wire.a.cq_number + 1});
  // The DUMP's completion is entry 0, and two receives make entries 1 and 2.
  for (int receive = 0; receive < 2; ++receive) {
    wire.run();
    EXPECT_EQ(wire.requests.size(), static_cast<std::size_t>(receive));  // only ACKs
    EXPECT_THAT(wire.a.syndromes(), ElementsAre(0));
    wire.a.post_receive({0, 8});
    wire.b.post({MLX5_OPCODE_SEND});
  }
  wire.run();
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, 0, 0, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR));
}

TEST(Queues, StatesFollowOneAnotherInOrder) {
  Wire wire;
  EXPECT_THROW(wire.a.nic.modify_qp(wire.a.qp, QpState::kReadyToSend, wire.a.attributes), CommandError);
  wire.connect();
  EXPECT_THROW(wire.a.nic.modify_qp(wire.a.qp, QpState::kInit, wire.a.attributes), CommandError);
  wire.a.post_receive({0, 8});
  wire.a.nic.modify_qp(wire.a.qp, QpState::kError, {});
  wire.a.post_receive({0, 8});
  wire.a.post({});
  wire.run();
  constexpr int kFlushed = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(kFlushed, kFlushed, kFlushed));
}

TEST(Queues, AQpMayGoAwayInMidTransfer) {
  Wire wire;
  wire.connect();
  wire.a.post({.pieces = {{0, 500'000}}});
  wire.b.post({MLX5_OPCODE_RDMA_READ, {{600'000, 400'000}}});
  wire.run_for(5us);
  wire.a.nic.destroy_qp(wire.a.qp);
  wire.run();
  EXPECT_THAT(wire.b.syndromes(), ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR));
}

// Whatever a rank writes into its ring, each WQE ends in a completion, or was not asked for one.
TEST(Queues, DamagedWqesFailOnlyTheirQp) {
  std::mt19937_64 random(1);
  int failures = 0;
  for (int round = 0; round < 150; ++round) {
    Wire wire;
    wire.a.attributes.rnr_retry = 1;
    wire.connect();
    for (const std::uint8_t opcode : {MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_CS}) {
      wire.a.post({opcode, {{0, opcode == MLX5_OPCODE_ATOMIC_CS ? 8U : 3000U}}});
    }
    wire.a.post({});
    for (int flip = 0; flip < 3; ++flip)
      wire.a.slot(static_cast<std::uint32_t>(random() % 3))[random() % 64] ^= 1U << random() % 8;
    wire.run();
    const std::vector<Seen> seen = wire.a.poll();
    ASSERT_FALSE(seen.empty());
    ASSERT_EQ(seen.back().syndrome != 0, wire.a.state() == QpState::kError);
    failures += static_cast<int>(seen.back().syndrome != 0);
  }
  EXPECT_GT(failures, 50);
}

}  // namespace
}  // namespace verbatim::nic::test
