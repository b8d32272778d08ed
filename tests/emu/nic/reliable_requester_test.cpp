// The RC requester alone, with the test as its responder. The expected values follow chapter 9 of the
// InfiniBand Architecture Specification, volume 1, except in the tests of selective repeat and reordering,
// which it lacks. PSNs count from the connection's first PSN, as fake_qp.hpp explains.
#include <numeric>

#include "tests/emu/nic/fake_qp.hpp"

namespace verbatim::nic::test {
namespace {

using fabric::Opcode;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// The ACK timeout is 4.096 us * 2^timeout. It must be detected after between one and four times that long.
constexpr std::uint8_t kTimeoutExponent = 10;
constexpr Time kAckTimeout = 4096ns * 1024;

void receive_ack(FakeQp& qp, int psn) { qp.receive({.opcode = Opcode::kAcknowledge, .psn = psn}); }
void receive_nak(FakeQp& qp, std::uint8_t syndrome, int psn) {
  qp.receive({.opcode = Opcode::kAcknowledge, .psn = psn, .aeth = {.syndrome = syndrome}});
}
// Under selective repeat, a NAK asks only for `missing_packets` packets, starting at `psn`.
void receive_selective_nak(FakeQp& qp, int psn, std::uint32_t missing_packets) {
  qp.receive({.opcode = Opcode::kAcknowledge,
              .psn = psn,
              .aeth = {.syndrome = kSequenceNak, .missing_packets = missing_packets}});
}

// Posts a request of whole packets, and discards the packets that this sends.
void post_and_send(FakeQp& qp, std::uint8_t opcode, std::uint32_t packets) {
  qp.post(request_of(opcode, packets * kMtu));
  qp.take_sent();
}

TEST(ReliableRequester, CutsAMessageAtTheMtuAndNumbersItsPacketsAcrossThePsnWrap) {
  FakeQp qp;
  std::iota(qp.memory.data.begin() + 1, qp.memory.data.begin() + 200, 1);
  qp.memory.data[2 * kMtu] = 42;
  qp.post({.sges = {{.length = 2 * kMtu + 1}}, .remote_offset = 64});
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent, ElementsAre(IsPacket(Opcode::kWriteFirst, 0), IsPacket(Opcode::kWriteMiddle, 1),
                                IsPacket(Opcode::kWriteLast, 2)));
  EXPECT_EQ(sent[2].headers.psn.value(), 0U);
  EXPECT_EQ(sent[0].payload, qp.data(0, kMtu));
  EXPECT_EQ(sent[1].payload, qp.data(kMtu, kMtu));
  EXPECT_THAT(sent[2].payload, ElementsAre(42));
  EXPECT_EQ(sent[0].headers.destination_qp, kPeerQpNumber);
  EXPECT_EQ(sent[0].headers.remote.address, QpMemory::kDataAddress + 64);
  EXPECT_EQ(sent[0].headers.remote.rkey, kPeerRkey);
  EXPECT_EQ(sent[0].headers.remote.length, 2 * kMtu + 1);
  EXPECT_TRUE(sent[2].headers.ack_request);
}

TEST(ReliableRequester, AMessageOfUpToOneMtuIsOneOnlyPacket) {
  FakeQp qp;
  qp.post({.opcode = MLX5_OPCODE_SEND});
  qp.post(request_of(MLX5_OPCODE_SEND, kMtu));
  qp.post(request_of(MLX5_OPCODE_RDMA_WRITE_IMM, 1));
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsPacket(Opcode::kSendOnly, 0), IsPacket(Opcode::kSendOnly, 1),
                                          IsPacket(Opcode::kWriteOnlyWithImmediate, 2)));
}

TEST(ReliableRequester, OnlyTheLastPacketHasTheImmediateDataAndTheSolicitedBit) {
  FakeQp qp;
  qp.post({.opcode = MLX5_OPCODE_SEND_IMM,
           .sges = {{.length = 2 * kMtu}},
           .flags = MLX5_WQE_CTRL_SOLICITED,
           .immediate = 7});
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent,
              ElementsAre(IsPacket(Opcode::kSendFirst, 0), IsPacket(Opcode::kSendLastWithImmediate, 1)));
  EXPECT_FALSE(sent[0].headers.solicited);
  EXPECT_TRUE(sent[1].headers.solicited);
  EXPECT_EQ(be32toh(sent[1].headers.immediate), 7U);
}

TEST(ReliableRequester, AReadTakesOnePsnForEachResponsePacketAndAnAtomicTakesOne) {
  FakeQp qp;
  qp.post(request_of(MLX5_OPCODE_RDMA_READ, 2 * kMtu + 1));
  qp.post({.opcode = MLX5_OPCODE_RDMA_READ});
  qp.post(request_of(MLX5_OPCODE_ATOMIC_FA, 8));
  qp.post({.opcode = MLX5_OPCODE_NOP});
  qp.post({});
  EXPECT_THAT(qp.take_sent(),
              ElementsAre(IsPacket(Opcode::kReadRequest, 0), IsPacket(Opcode::kReadRequest, 3),
                          IsPacket(Opcode::kFetchAdd, 4), IsPacket(Opcode::kWriteOnly, 5)));
}

TEST(ReliableRequester, ACoalescedAckCompletesEveryMessageThatEndsAtOrBeforeIt) {
  FakeQp qp;
  for (int message = 0; message < 3; ++message) post_and_send(qp, MLX5_OPCODE_RDMA_WRITE, /*packets=*/2);
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  receive_ack(qp, 4);  // the first packet of the third message
  const std::vector<Completion> completions = qp.take_completions();
  ASSERT_THAT(completions, SizeIs(2));
  EXPECT_EQ(completions[0].index.value(), 0);
  EXPECT_EQ(completions[1].index.value(), 1);
  receive_ack(qp, 5);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
}

// A ghost response has a PSN that the requester has not sent yet, here 3 or 1000.
TEST(ReliableRequester, DiscardsDuplicateAndGhostResponses) {
  FakeQp qp;
  post_and_send(qp, MLX5_OPCODE_RDMA_WRITE, /*packets=*/3);
  receive_ack(qp, 1);
  for (const int psn : {0, 1, 3, 1000}) {
    receive_ack(qp, psn);
    receive_nak(qp, kSequenceNak, psn);
    receive_nak(qp, kRemoteAccessNak, psn);
  }
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  EXPECT_EQ(qp.state(), QpState::kReadyToSend);
}

TEST(ReliableRequester, AFatalNakAcknowledgesEarlierMessagesFailsItsOwnAndFlushesLaterOnes) {
  for (const auto& [nak, error] : {std::pair{kInvalidRequestNak, Syndrome::kRemoteInvalidRequest},
                                   {kRemoteAccessNak, Syndrome::kRemoteAccess},
                                   {kRemoteOperationNak, Syndrome::kRemoteOperation}}) {
    FakeQp qp;
    for (int message = 0; message < 3; ++message) post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/2);
    receive_nak(qp, nak, 3);
    EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone, error, Syndrome::kFlushed));
    EXPECT_EQ(qp.state(), QpState::kError);
    EXPECT_THAT(qp.take_sent(), IsEmpty());
  }
}

TEST(ReliableRequester, ASequenceNakAcknowledgesEarlierPacketsAndResendsAllTheOthers) {
  FakeQp qp;
  qp.memory.data[kMtu] = 42;
  for (const std::uint32_t packets : {1, 3, 1}) post_and_send(qp, MLX5_OPCODE_SEND, packets);
  receive_nak(qp, kSequenceNak, 2);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  const std::vector<SentPacket> resent = qp.take_sent();
  ASSERT_THAT(resent, ElementsAre(IsPacket(Opcode::kSendMiddle, 2), IsPacket(Opcode::kSendLast, 3),
                                  IsPacket(Opcode::kSendOnly, 4)));
  EXPECT_EQ(resent[0].payload, qp.data(kMtu, kMtu));
}

TEST(ReliableRequester, SequenceNaksUseUpTheRetryCount) {
  FakeQp qp({.retry_count = 2});
  post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/1);
  for (int retry = 0; retry < 2; ++retry) {
    receive_nak(qp, kSequenceNak, 0);
    EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0)));
  }
  receive_nak(qp, kSequenceNak, 0);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kRetriesExceeded));
}

TEST(ReliableRequester, ResendsAfterEachTimeoutUntilTheRetryCountIsUsedUp) {
  for (const std::uint8_t retry_count : {0, 1, 7}) {  // unlike in the RNR retry count, 7 is finite
    FakeQp qp({.timeout = kTimeoutExponent, .retry_count = retry_count});
    post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/2);
    for (int retry = 0; retry < retry_count; ++retry) {
      qp.advance(kAckTimeout - 1ns);
      EXPECT_THAT(qp.take_sent(), IsEmpty());
      qp.advance(3 * kAckTimeout + 1ns);
      EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0), HasPsn(1)));
    }
    EXPECT_THAT(qp.take_completions(), IsEmpty());
    qp.advance(4 * kAckTimeout);
    EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kRetriesExceeded));
    EXPECT_EQ(qp.state(), QpState::kError);
  }
}

TEST(ReliableRequester, AnAckRestartsTheTimerAndReloadsTheRetryCount) {
  FakeQp qp({.timeout = kTimeoutExponent, .retry_count = 1});
  post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/2);
  qp.advance(4 * kAckTimeout);
  EXPECT_THAT(qp.take_sent(), SizeIs(2));
  qp.advance(kAckTimeout / 2);
  receive_ack(qp, 0);
  qp.advance(kAckTimeout - 1ns);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  qp.advance(3 * kAckTimeout + 1ns);
  EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(1)));
}

TEST(ReliableRequester, NeverTimesOutWithATimeoutOfZeroOrWithNothingOutstanding) {
  FakeQp without_timer({.timeout = 0});
  FakeQp acknowledged({.timeout = kTimeoutExponent});
  for (FakeQp* qp : {&without_timer, &acknowledged}) post_and_send(*qp, MLX5_OPCODE_SEND, /*packets=*/1);
  receive_ack(acknowledged, 0);
  for (FakeQp* qp : {&without_timer, &acknowledged}) {
    qp->advance(1h);
    EXPECT_THAT(qp->take_sent(), IsEmpty());
    EXPECT_EQ(qp->counters().local_ack_timeout_err, 0U);
  }
}

TEST(ReliableRequester, WaitsForTheTimeInAnRnrNakBeforeItResends) {
  for (const auto& [code, delay] : {std::pair{0, 655'360us},
                                    {1, 10us},
                                    {2, 20us},
                                    {3, 30us},
                                    {4, 40us},
                                    {7, 120us},
                                    {14, 1280us},
                                    {21, 15'360us},
                                    {31, 491'520us}}) {
    FakeQp qp({.timeout = 1});  // the ACK timer is shorter than each delay, and must not end the wait
    post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/1);
    receive_nak(qp, static_cast<std::uint8_t>(kRnrNak + code), 0);
    qp.advance(delay - 1ns);
    EXPECT_THAT(qp.take_sent(), IsEmpty()) << "code " << code;
    qp.advance(1ns);
    EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0))) << "code " << code;
  }
}

TEST(ReliableRequester, RnrNaksHaveARetryCountOfTheirOwnInWhichSevenIsInfinite) {
  const auto count_retries = [](FakeQp& qp) {
    post_and_send(qp, MLX5_OPCODE_SEND, /*packets=*/1);
    std::size_t retries = 0;
    for (int nak = 0; nak < 20; ++nak) {
      receive_nak(qp, kRnrNak + 1, 0);
      qp.advance(10us);
      retries += qp.take_sent().size();
    }
    return retries;
  };
  FakeQp finite({.retry_count = 0, .rnr_retry = 6});
  EXPECT_EQ(count_retries(finite), 6U);
  EXPECT_THAT(finite.take_syndromes(), ElementsAre(Syndrome::kRnrRetriesExceeded));
  FakeQp infinite({.retry_count = 0, .rnr_retry = 7});
  EXPECT_EQ(count_retries(infinite), 20U);
  EXPECT_THAT(infinite.take_completions(), IsEmpty());
}

TEST(ReliableRequester, AReadResponseAcknowledgesEarlierWritesAndFillsTheBuffer) {
  FakeQp qp;
  post_and_send(qp, MLX5_OPCODE_RDMA_WRITE, /*packets=*/1);
  post_and_send(qp, MLX5_OPCODE_RDMA_READ, /*packets=*/2);
  qp.receive({.opcode = Opcode::kReadResponseFirst, .psn = 1, .payload_bytes = kMtu, .fill = 5});
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  qp.receive({.opcode = Opcode::kReadResponseLast, .psn = 2, .payload_bytes = kMtu, .fill = 6});
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  EXPECT_THAT(qp.data(0, kMtu), Each(5));
  EXPECT_THAT(qp.data(kMtu, kMtu), Each(6));
}

TEST(ReliableRequester, AnAtomicResponseReturnsTheOriginalValue) {
  FakeQp qp;
  qp.post(
      {.opcode = MLX5_OPCODE_ATOMIC_CS, .sges = {{.length = 8}}, .operands = {/*swap*/ 3, /*compare*/ 4}});
  const auto operands = std::get<fabric::CompareSwap>(qp.take_sent().at(0).headers.atomic);
  EXPECT_EQ(operands.swap, 3U);
  EXPECT_EQ(operands.compare, 4U);
  qp.receive({.opcode = Opcode::kAtomicAcknowledge,
              .psn = 0,
              .atomic = fabric::AtomicResult{0x0909'0909'0909'0909}});
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  EXPECT_THAT(qp.data(0, 8), Each(9));
}

TEST(ReliableRequester, AnAckBeyondAnUnansweredReadIsAnImpliedNakThatCountsOnce) {
  FakeQp qp({.retry_count = 1});
  for (const std::uint8_t opcode :
       {MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_SEND, MLX5_OPCODE_SEND})
    post_and_send(qp, opcode, /*packets=*/1);
  receive_ack(qp, 2);
  receive_ack(qp, 3);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsPacket(Opcode::kReadRequest, 1), HasPsn(2), HasPsn(3)));
  EXPECT_EQ(qp.counters().implied_nak_seq_err, 1U);
}

TEST(ReliableRequester, AfterAGapInAReadResponseItAsksOnlyForTheRest) {
  FakeQp qp;
  post_and_send(qp, MLX5_OPCODE_RDMA_READ, /*packets=*/3);
  qp.receive({.opcode = Opcode::kReadResponseFirst, .psn = 0, .payload_bytes = kMtu});
  qp.receive({.opcode = Opcode::kReadResponseLast, .psn = 2, .payload_bytes = kMtu});
  const std::vector<SentPacket> resent = qp.take_sent();
  ASSERT_THAT(resent, ElementsAre(IsPacket(Opcode::kReadRequest, 1)));
  EXPECT_EQ(resent[0].headers.remote.address, QpMemory::kDataAddress + kMtu);
  EXPECT_EQ(resent[0].headers.remote.length, 2 * kMtu);
  qp.receive({.opcode = Opcode::kReadResponseFirst, .psn = 1, .payload_bytes = kMtu});
  qp.receive({.opcode = Opcode::kReadResponseLast, .psn = 2, .payload_bytes = kMtu});
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  EXPECT_THAT(qp.data(0, 3 * kMtu), Each(1));
}

TEST(ReliableRequester, AResponseOfTheWrongKindOrLengthFailsTheRequest) {
  const auto answer = [](std::uint8_t request, const IncomingPacket& response) {
    FakeQp qp;
    post_and_send(qp, request, /*packets=*/1);
    qp.receive(response);
    EXPECT_EQ(qp.state(), QpState::kError);
    return qp.take_syndromes();
  };
  EXPECT_THAT(
      answer(MLX5_OPCODE_SEND, {.opcode = Opcode::kReadResponseOnly, .psn = 0, .payload_bytes = kMtu}),
      ElementsAre(Syndrome::kBadResponse));
  EXPECT_THAT(answer(MLX5_OPCODE_RDMA_READ,
                     {.opcode = Opcode::kAtomicAcknowledge, .psn = 0, .atomic = fabric::AtomicResult{}}),
              ElementsAre(Syndrome::kBadResponse));
  EXPECT_THAT(
      answer(MLX5_OPCODE_RDMA_READ, {.opcode = Opcode::kReadResponseOnly, .psn = 0, .payload_bytes = 8}),
      ElementsAre(Syndrome::kLocalLength));
}

TEST(ReliableRequester, AFencedRequestWaitsForEarlierReadsButNotForEarlierWrites) {
  FakeQp qp;
  qp.post({});
  qp.post({.opcode = MLX5_OPCODE_RDMA_READ, .sges = {{.length = 2 * kMtu}}, .flags = MLX5_WQE_CTRL_FENCE});
  qp.post({.flags = MLX5_WQE_CTRL_FENCE});
  EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0), HasPsn(1)));
  qp.receive({.opcode = Opcode::kReadResponseFirst, .psn = 1, .payload_bytes = kMtu});
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  qp.receive({.opcode = Opcode::kReadResponseLast, .psn = 2, .payload_bytes = kMtu});
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsPacket(Opcode::kWriteOnly, 3)));
}

TEST(ReliableRequester, ReadsAndAtomicsShareOneLimitAndHoldUpLaterRequests) {
  FakeQp qp({.max_reads = 2});
  for (const std::uint8_t opcode : {MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_FA, MLX5_OPCODE_SEND,
                                    MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_SEND})
    qp.post(request_of(opcode, 8));
  EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0), HasPsn(1), HasPsn(2)));
  qp.receive({.opcode = Opcode::kReadResponseOnly, .psn = 0, .payload_bytes = 8});
  EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(3), HasPsn(4)));
}

TEST(ReliableRequester, ALocalErrorIsReportedOnlyAfterEarlierRequestsHaveCompleted) {
  FakeQp qp;
  qp.post({});
  qp.post({.sges = {{.length = 8, .lkey = qp.memory.lkey + 1}}});
  qp.post({});
  EXPECT_THAT(qp.take_sent(), ElementsAre(HasPsn(0)));
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  receive_ack(qp, 0);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  EXPECT_THAT(qp.take_syndromes(),
              ElementsAre(Syndrome::kNone, Syndrome::kLocalProtection, Syndrome::kFlushed));
}

TEST(ReliableRequester, ASelectiveNakResendsOnlyTheMissingPacketsAndAcknowledgesNothing) {
  FakeQp qp({.selective_repeat = true});
  for (const std::uint32_t packets : {1, 2, 3}) post_and_send(qp, MLX5_OPCODE_RDMA_WRITE, packets);
  receive_selective_nak(qp, /*psn=*/2, /*missing_packets=*/2);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsPacket(Opcode::kWriteLast, 2), IsPacket(Opcode::kWriteFirst, 3)));
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  receive_ack(qp, 5);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone, Syndrome::kNone, Syndrome::kNone));
  receive_selective_nak(qp, /*psn=*/2, /*missing_packets=*/2);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
}

TEST(ReliableRequester, OnAReorderingFabricAMissingResponseIsLostOnlyAfterTheReorderTimeout) {
  FakeQp late({.out_of_order = true});
  FakeQp lost({.out_of_order = true});
  for (FakeQp* qp : {&late, &lost}) {
    post_and_send(*qp, MLX5_OPCODE_RDMA_READ, /*packets=*/2);
    qp->receive({.opcode = Opcode::kReadResponseLast, .psn = 1, .payload_bytes = kMtu});
    qp->advance(qp->nic_spec().reorder_timeout - 1ns);
    EXPECT_THAT(qp->take_sent(), IsEmpty());
  }
  late.receive({.opcode = Opcode::kReadResponseFirst, .psn = 0, .payload_bytes = kMtu});
  EXPECT_THAT(late.take_syndromes(), ElementsAre(Syndrome::kNone));
  EXPECT_THAT(late.data(0, 2 * kMtu), Each(1));
  lost.advance(1ns);
  EXPECT_THAT(lost.take_sent(), ElementsAre(IsPacket(Opcode::kReadRequest, 0)));
}

TEST(ReliableRequester, OnlyAMessageThatTakesAReceiveIsSolicited) {
  FakeQp qp;
  for (const std::uint8_t opcode :
       {MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_READ})
    qp.post({.opcode = opcode, .flags = MLX5_WQE_CTRL_SOLICITED});
  std::vector<bool> solicited;
  for (const SentPacket& packet : qp.take_sent()) solicited.push_back(packet.headers.solicited);
  EXPECT_THAT(solicited, ElementsAre(true, true, false, false));
}

}  // namespace
}  // namespace verbatim::nic::test
