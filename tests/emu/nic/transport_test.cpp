// Tests the transports between two whole NICs, in simulated time and over a cable that can lose packets.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/emu/nic/endpoint.hpp"

namespace verbatim::nic::test {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

std::vector<int> opcodes_of(const std::vector<fabric::RdmaHeaders>& packets) {
  std::vector<int> opcodes;
  opcodes.reserve(packets.size());
  for (const fabric::RdmaHeaders& packet : packets) opcodes.push_back(static_cast<int>(packet.opcode));
  return opcodes;
}

TEST(Transport, PacketsHaveTheOpcodeNumbersOfTheSpecification) {
  NicPair pair;
  pair.connect();
  for (int receive = 0; receive < 3; ++receive) pair.server.post_receive({.length = 4096});
  for (const std::uint8_t opcode : {MLX5_OPCODE_SEND, MLX5_OPCODE_SEND_IMM, MLX5_OPCODE_RDMA_WRITE,
                                    MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_READ}) {
    pair.client.post(request_of(opcode, 2500));
  }
  pair.client.post({.opcode = MLX5_OPCODE_NOP});
  pair.client.post(request_of(MLX5_OPCODE_ATOMIC_FA, 8));
  pair.run();
  EXPECT_THAT(opcodes_of(pair.from_client), ElementsAre(0, 1, 2, 0, 1, 3, 6, 7, 8, 6, 7, 9, 12, 20));
  EXPECT_THAT(opcodes_of(pair.from_server), ElementsAre(17, 17, 17, 17, 13, 14, 15, 18));
  EXPECT_EQ(pair.from_client.back().psn, Endpoint::kStartPsn + 15);  // the read takes three PSNs too
  EXPECT_EQ(pair.client.poll_syndromes(), std::vector(7, kSuccess));
  EXPECT_EQ(pair.server.poll().size(), 3U);
}

TEST(Transport, AWriteTakesEachDelayOfTheProfileOnce) {
  constexpr Profile kProfile{.name = "test",
                             .doorbell = 1ns,
                             .wqe_fetch = 20ns,
                             .host_read = 300ns,
                             .pipeline = 4us,
                             .cqe_write = 50us};
  constexpr std::uint32_t kWriteWireBytes =
      82 + 16 + 4;  // the common headers, the RETH and the padded payload
  constexpr std::uint32_t kAckWireBytes = 86;
  NicPair pair({.profile = kProfile});
  pair.connect();
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, 2));
  const Time on_cable =
      NicPair::kCable.rate.time_for(kWriteWireBytes + kAckWireBytes) + 2 * NicPair::kCable.delay;
  const Time in_nics = kProfile.doorbell + kProfile.wqe_fetch + kProfile.host_read + 2 * kProfile.pipeline +
                       kProfile.cqe_write;
  // Time(1) is one picosecond, so this stops just before the CQE is due.
  pair.run_for(on_cable + in_nics - Time(1));
  EXPECT_THAT(pair.client.poll(), IsEmpty());
  pair.run_for(Time(1));
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(kSuccess));
}

// The opcode modifiers that give a masked atomic its size.
constexpr std::uint8_t kFourBytes = 8;
constexpr std::uint8_t kEightBytes = 9;

struct AtomicOutcome {
  std::uint64_t remote_word;
  int syndrome;
  int first_result_byte;
};

// Runs a masked atomic on a remote word that starts as 0x1122'33ff'ffff'00ff. Operands of four bytes lie in
// pairs in `operands`: the addend and the field boundaries, or swap and compare and then their masks.
AtomicOutcome run_masked_atomic(std::uint8_t opcode, std::uint8_t modifier, std::uint64_t remote_offset,
                                std::array<std::uint64_t, 2> operands) {
  NicPair pair;
  pair.connect();
  std::uint64_t word = 0x1122'33ff'ffff'00ff;
  std::memcpy(pair.server.data.data(), &word, sizeof word);
  pair.client.post({.opcode = opcode,
                    .sges = {{.length = modifier == kFourBytes ? 4U : 8U}},
                    .remote_offset = remote_offset,
                    .operands = operands,
                    .modifier = modifier});
  pair.run();
  std::memcpy(&word, pair.server.data.data(), sizeof word);
  return {.remote_word = word,
          .syndrome = pair.client.poll_syndromes().at(0),
          .first_result_byte = pair.client.data[0]};
}

// No carry leaves the word or a field. A result of four bytes is big-endian.
TEST(Transport, MaskedAtomicsStayWithinTheirFieldsAndSizes) {
  constexpr std::uint8_t kAdd = MLX5_OPCODE_ATOMIC_MASKED_FA;
  constexpr std::uint8_t kSwap = MLX5_OPCODE_ATOMIC_MASKED_CS;
  constexpr std::uint8_t kNoSuchSize = 10;
  EXPECT_THAT(run_masked_atomic(kAdd, kFourBytes, 0, {0x0001'0001'0000'0000}),
              FieldsAre(0x1122'33ff'0000'0100U, kSuccess, 0xff));
  EXPECT_THAT(run_masked_atomic(kAdd, kFourBytes, 4, {0x0000'0001'0000'0080}),
              FieldsAre(0x1122'3300'ffff'00ffU, kSuccess, 0x11));
  EXPECT_THAT(run_masked_atomic(kAdd, kEightBytes, 0, {0x0001'0001, 0x80}),
              FieldsAre(0x1122'3400'0000'0000U, kSuccess, 0xff));
  EXPECT_THAT(run_masked_atomic(kSwap, kFourBytes, 4, {0xaabb'ccdd'1100'0000, 0x0000'ffff'ff00'0000}),
              FieldsAre(0x1122'ccdd'ffff'00ffU, kSuccess, 0x11));
  EXPECT_THAT(run_masked_atomic(kSwap, kFourBytes, 4, {0xaabb'ccdd'1100'0000, 0x0000'ffff'ffff'0000}),
              FieldsAre(0x1122'33ff'ffff'00ffU, kSuccess, 0x11));
  EXPECT_EQ(run_masked_atomic(kAdd, kFourBytes, 2, {}).syndrome, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
  EXPECT_EQ(run_masked_atomic(kAdd, kNoSuchSize, 0, {}).syndrome, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
}

// A local WQE is one that sends no packet.
TEST(Transport, ALocalWqeBehindALostRequestDoesNotResetTheRetryCount) {
  for (const std::uint8_t local_opcode : {std::uint8_t{MLX5_OPCODE_NOP}, kDumpOpcode}) {
    NicPair pair;
    pair.connect();
    pair.set_loss(1);
    pair.client.post(request_of(MLX5_OPCODE_RDMA_READ, 8));
    pair.client.post({.opcode = local_opcode});
    pair.run_for(100ms);
    EXPECT_THAT(pair.client.poll_syndromes(),
                ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
  }
}

// Each message has three packets, and one packet in five is lost. So about half of the messages arrive.
TEST(Transport, UcDeliversAMessageCompletelyOrNotAtAll) {
  constexpr std::uint32_t kLength = 3000;
  constexpr std::size_t kMessages = 60;
  NicPair pair;
  Endpoint sender(pair.client.nic, {.entries = Endpoint::kMaxCqes}, fabric::Service::kUc);
  Endpoint receiver(pair.server.nic, {.entries = Endpoint::kMaxCqes}, fabric::Service::kUc);
  sender.connect(receiver);
  receiver.connect(sender);
  pair.set_loss(0.2);
  for (std::size_t message = 0; message < kMessages; ++message) {
    const Sge buffer{.offset = message * kLength, .length = kLength};
    std::fill_n(&sender.data[buffer.offset], kLength, message + 1);
    receiver.post_receive(buffer);
    sender.post({.opcode = MLX5_OPCODE_SEND, .sges = {buffer}});
  }
  pair.run();
  EXPECT_EQ(sender.poll_syndromes(), std::vector(kMessages, kSuccess));
  EXPECT_THAT(pair.from_server, IsEmpty());
  const std::vector<PolledCqe> receives = receiver.poll();
  EXPECT_NEAR(receives.size(), kMessages * 0.8 * 0.8 * 0.8, 12);
  for (std::size_t index = 0; index < receives.size(); ++index) {
    const auto buffer = std::span(receiver.data).subspan(index * kLength, kLength);
    EXPECT_EQ(receives[index].bytes, kLength);
    EXPECT_EQ(std::ranges::count(buffer, buffer.front()), kLength);
  }
}

TEST(Transport, AnEmptyWriteOrReadIgnoresItsRkey) {
  NicPair pair;
  pair.connect();
  pair.client.post({.opcode = MLX5_OPCODE_RDMA_WRITE, .rkey = 1});
  pair.client.post({.opcode = MLX5_OPCODE_RDMA_READ, .rkey = 1});
  pair.run();
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(kSuccess, kSuccess));
}

TEST(Transport, ASilentPeerCostsOneTimeoutForEachAttempt) {
  NicPair pair;
  pair.client.attributes.timeout = 14;
  pair.client.attributes.retry_count = 3;
  pair.client.connect(pair.server);  // the server's QP stays in the reset state
  pair.client.post({});
  pair.run();
  // One try and three retries each wait for the ACK timeout, which is 4.096 us * 2^14.
  EXPECT_EQ(pair.now(), 4 * 4096ns * (1 << 14));
  EXPECT_EQ(pair.from_client.size(), 4U);
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR));
}

TEST(Transport, RnrRetriesWaitForTheTimesOfTheSpecification) {
  constexpr std::uint32_t kRnrSyndrome = 0x20;
  for (const auto& [code, delay] :
       {std::pair{0U, 655'360us}, {1, 10us}, {2, 20us}, {5, 60us}, {12, 640us}, {31, 491'520us}}) {
    NicPair pair;
    pair.client.attributes.rnr_retry = 2;
    pair.server.attributes.min_rnr_timer = static_cast<std::uint8_t>(code);
    pair.connect();
    pair.client.post({.opcode = MLX5_OPCODE_SEND});
    pair.run_for(2 * delay + 6us);  // just short of two waits and three round trips
    EXPECT_THAT(pair.client.poll(), IsEmpty());
    pair.run_for(1us);
    EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR));
    EXPECT_EQ(pair.from_server.back().aeth.syndrome, kRnrSyndrome + code);
    EXPECT_EQ(pair.server.state(), QpState::kReadyToSend);
  }
}

TEST(Transport, AnRnrRetryCountOfSevenIsInfinite) {
  NicPair pair;
  pair.connect();
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE_IMM, 3000));
  pair.run_for(1ms);
  pair.server.post_receive({.length = 1});
  pair.run();
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(kSuccess));
  EXPECT_EQ(pair.server.poll().at(0).bytes, 3000U);
}

TEST(Transport, ALossCausesOneNakAndTheResendingOfOneRoundTrip) {
  constexpr std::uint32_t kPackets = 100;
  constexpr double kPacketsPerRoundTrip = 2000 / 88.5;  // a packet takes 88.5 ns
  NicPair pair;
  pair.client.attributes.timeout = 0;  // no ACK timer, so only a NAK can cause a resend
  pair.connect();
  pair.client.post(request_of(MLX5_OPCODE_RDMA_WRITE, kPackets * pair.client.attributes.mtu));
  pair.run_for(800ns);
  pair.set_loss(1);
  pair.run_for(100ns);
  pair.set_loss(0);
  pair.run();
  const auto is_sequence_nak = [](const fabric::RdmaHeaders& packet) { return packet.aeth.syndrome == 0x60; };
  EXPECT_EQ(std::ranges::count_if(pair.from_server, is_sequence_nak), 1);
  EXPECT_NEAR(static_cast<double>(pair.from_client.size()), kPackets + 2 + kPacketsPerRoundTrip, 1.5);
  EXPECT_THAT(pair.client.poll_syndromes(), ElementsAre(kSuccess));
}

TEST(Transport, AFencedWriteSendsWhatAnEarlierReadFetched) {
  NicPair pair;
  pair.connect();
  pair.server.data[0] = 42;
  pair.client.data[0] = 0;
  pair.client.post(request_of(MLX5_OPCODE_RDMA_READ, 1));
  pair.client.post({.sges = {{.length = 1}}, .remote_offset = 1, .flags = MLX5_WQE_CTRL_FENCE});
  pair.run();
  EXPECT_EQ(pair.server.data[1], 42);
}

// Each request has a slot of its own in both buffers. The atomics all add 1 to the server's first word, so
// their results show that each ran once.
TEST(Transport, EveryOperationTakesEffectOnceUnderLoss) {
  constexpr std::uint64_t kSlotBytes = 16384;
  constexpr std::array<std::uint8_t, 5> kOpcodes{MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_WRITE,
                                                 MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_READ,
                                                 MLX5_OPCODE_ATOMIC_FA};
  for (std::uint64_t seed = 1; seed <= 60; ++seed) {
    NicPair pair({.profile = kProfiles.at(seed % kProfiles.size()), .seed = seed});
    std::uint8_t* const client_data = pair.client.data.data();
    std::uint8_t* const server_data = pair.server.data.data();
    pair.connect();
    pair.set_loss(0.01 * static_cast<double>(seed % 10));
    std::mt19937_64 random(seed);
    std::vector<WorkRequest> requests;
    std::size_t receive_count = 0;
    for (std::uint64_t offset = kSlotBytes; offset < Endpoint::kDataBytes; offset += kSlotBytes) {
      const std::uint8_t opcode = kOpcodes.at(random() % kOpcodes.size());
      const bool is_fetch_add = opcode == MLX5_OPCODE_ATOMIC_FA;
      const Sge buffer{.offset = offset,
                       .length = static_cast<std::uint32_t>(is_fetch_add ? 8 : 1 + random() % kSlotBytes)};
      // Only the client's buffer starts with random bytes, so those that a read will fetch move to the
      // server.
      if (opcode == MLX5_OPCODE_RDMA_READ)
        std::swap_ranges(client_data + offset, client_data + offset + buffer.length, server_data + offset);
      if (opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_RDMA_WRITE_IMM) {
        pair.server.post_receive(buffer);
        ++receive_count;
      }
      requests.push_back(
          {.opcode = opcode, .sges = {buffer}, .remote_offset = is_fetch_add ? 0 : offset, .operands = {1}});
      pair.client.post(requests.back());
    }
    pair.run();
    ASSERT_EQ(pair.client.poll_syndromes(), std::vector(requests.size(), kSuccess)) << "seed " << seed;
    ASSERT_EQ(pair.server.poll_syndromes(), std::vector(receive_count, kSuccess));
    int additions = 0;
    for (const WorkRequest& request : requests) {
      const Sge& buffer = request.sges[0];
      if (request.opcode == MLX5_OPCODE_ATOMIC_FA) {
        ASSERT_EQ(client_data[buffer.offset], additions++);
      } else {
        ASSERT_EQ(std::memcmp(client_data + buffer.offset, server_data + buffer.offset, buffer.length), 0);
      }
    }
    ASSERT_EQ(server_data[0], additions);
  }
}

}  // namespace
}  // namespace verbatim::nic::test
