// The UC and UD transports alone, with the test as their peer. The expected values follow section 9.8 of the
// InfiniBand Architecture Specification, volume 1.
#include "tests/emu/nic/fake_qp.hpp"

namespace verbatim::nic::test {
namespace {

using fabric::Opcode;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// UC must ignore `timeout`. It is set so that a wrongly started ACK timer would show.
constexpr FakeQpSettings kUc{.service = fabric::Service::kUc, .timeout = 1};
constexpr FakeQpSettings kUd{.service = fabric::Service::kUd};

TEST(UcRequester, CompletesAMessageOnceItIsSentAndNeverResendsIt) {
  FakeQp qp(kUc);
  qp.post(request_of(MLX5_OPCODE_SEND, kMtu + 1));
  qp.post(request_of(MLX5_OPCODE_RDMA_WRITE, 1));
  const std::vector<SentPacket> sent = qp.take_sent();
  EXPECT_THAT(sent, ElementsAre(IsPacket(Opcode::kSendFirst, 0), IsPacket(Opcode::kSendLast, 1),
                                IsPacket(Opcode::kWriteOnly, 2)));
  for (const SentPacket& packet : sent) EXPECT_EQ(packet.headers.service, fabric::Service::kUc);
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone, Syndrome::kNone));
  qp.receive({.opcode = Opcode::kAcknowledge, .psn = 0, .aeth = {.syndrome = kSequenceNak}});
  qp.advance(1s);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
}

TEST(UcRequester, AReadOrAnAtomicFailsTheSendQueueWhileTheQpGoesOnReceiving) {
  for (const std::uint8_t opcode : {MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_FA}) {
    FakeQp qp(kUc);
    qp.memory.post_receive({.length = 8});
    qp.post(request_of(opcode, 8));
    qp.post({});
    EXPECT_THAT(qp.take_sent(), IsEmpty());
    EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kLocalQpOperation, Syndrome::kFlushed));
    EXPECT_EQ(qp.state(), QpState::kSendQueueError);
    qp.receive({.opcode = Opcode::kSendOnly, .psn = 0, .payload_bytes = 8});
    EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  }
}

TEST(UcResponder, NeitherAnswersNorExecutesAReadOrAnAtomic) {
  FakeQp qp(kUc);
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 0, .ack_request = true, .remote = qp.range(0, 8)});
  qp.receive({.opcode = Opcode::kFetchAdd,
              .psn = 1,
              .remote = qp.range(0, 8),
              .atomic = fabric::FetchAdd{.addend = 1, .field_boundaries = 0}});
  qp.wake();  // so that a queued response would leave
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  EXPECT_THAT(qp.data(0, 8), Each(0));
  EXPECT_EQ(qp.state(), QpState::kReadyToSend);
}

TEST(UcResponder, AcceptsAFirstPacketWithAnyPsnAndSendsNoAck) {
  FakeQp qp(kUc);
  for (const int psn : {100, -100}) {
    qp.memory.post_receive({.length = 2 * kMtu});
    qp.receive({.opcode = Opcode::kSendFirst, .psn = psn, .payload_bytes = kMtu});
    qp.receive({.opcode = Opcode::kSendLast, .psn = psn + 1, .payload_bytes = 1, .ack_request = true});
    EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
  }
  EXPECT_THAT(qp.take_sent(), IsEmpty());
}

TEST(UcResponder, DropsAMessageThatLacksAPacketAndUsesItsReceiveForTheNext) {
  constexpr std::array kMessage{Opcode::kSendFirst, Opcode::kSendMiddle, Opcode::kSendLast};
  for (const int lost_psn : {0, 1, 2}) {
    FakeQp qp(kUc);
    qp.memory.post_receive({.length = 3 * kMtu});
    for (int psn = 0; psn < 3; ++psn) {
      if (psn != lost_psn) qp.receive({.opcode = kMessage.at(psn), .psn = psn, .payload_bytes = kMtu});
    }
    EXPECT_THAT(qp.take_completions(), IsEmpty());
    qp.receive({.opcode = Opcode::kSendOnly, .psn = 3, .payload_bytes = 8, .fill = 2});
    const std::vector<Completion> completions = qp.take_completions();
    ASSERT_THAT(completions, SizeIs(1));
    EXPECT_EQ(completions[0].index.value(), 0);
    EXPECT_EQ(completions[0].bytes, 8U);
    EXPECT_THAT(qp.data(0, 8), Each(2));
    EXPECT_THAT(qp.take_sent(), IsEmpty());
  }
}

TEST(UcResponder, SilentlyDropsASendWithNoReceiveAndAWriteWithABadKey) {
  FakeQp qp(kUc);
  qp.receive({.opcode = Opcode::kSendOnly, .psn = 0, .payload_bytes = 1});
  fabric::RemoteRange with_bad_key = qp.range(0, 1);
  ++with_bad_key.rkey;
  qp.receive({.opcode = Opcode::kWriteOnly, .psn = 1, .payload_bytes = 1, .remote = with_bad_key});
  qp.receive({.opcode = Opcode::kWriteOnly, .psn = 2, .payload_bytes = 1, .remote = qp.range(1, 1)});
  EXPECT_THAT(qp.data(0, 2), ElementsAre(0, 1));
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  EXPECT_EQ(qp.state(), QpState::kReadyToSend);
}

TEST(UdRequester, TakesTheDestinationFromEachWqeAndItsOwnQkeyIfTheTopBitIsSet) {
  FakeQp qp(kUd);
  qp.post({.opcode = MLX5_OPCODE_SEND, .destination = {{.qp = 5, .qkey = 77}}});
  qp.post({.opcode = MLX5_OPCODE_SEND, .destination = {{.qp = 6, .qkey = 0x8000'0000}}});
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent, ElementsAre(IsPacket(Opcode::kSendOnly, 0), IsPacket(Opcode::kSendOnly, 1)));
  EXPECT_EQ(sent[0].headers.source_qp, kOwnQpNumber);
  EXPECT_EQ(sent[0].headers.destination_qp, 5U);
  EXPECT_EQ(sent[0].headers.qkey, 77U);
  EXPECT_EQ(sent[1].headers.destination_qp, 6U);
  EXPECT_EQ(sent[1].headers.qkey, kOwnQkey);
}

TEST(UdRequester, AMessageLongerThanTheMtuIsALocalLengthError) {
  FakeQp qp(kUd);
  for (const std::uint32_t length : {kMtu, kMtu + 1})
    qp.post(
        {.opcode = MLX5_OPCODE_SEND, .sges = {{.length = length}}, .destination = {{.qp = 5, .qkey = 77}}});
  EXPECT_THAT(qp.take_sent(), SizeIs(1));
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone, Syndrome::kLocalLength));
}

TEST(UdResponder, AcceptsOnlyItsOwnQkeyAndPlacesThePayloadBehindTheGrh) {
  constexpr std::uint32_t kGrhBytes = 40;
  FakeQp qp(kUd);
  qp.memory.post_receive({.length = kGrhBytes + 8});
  qp.receive({.opcode = Opcode::kSendOnly, .psn = 0, .payload_bytes = 8, .qkey = kOwnQkey + 1});
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  qp.receive({.opcode = Opcode::kSendOnly, .psn = 50, .payload_bytes = 8, .fill = 2, .qkey = kOwnQkey});
  const std::vector<Completion> completions = qp.take_completions();
  ASSERT_THAT(completions, SizeIs(1));
  EXPECT_EQ(completions[0].bytes, kGrhBytes + 8);
  EXPECT_EQ(completions[0].remote_qp, kPeerQpNumber);
  EXPECT_THAT(qp.data(kGrhBytes, 8), Each(2));
  EXPECT_THAT(qp.take_sent(), IsEmpty());
}

TEST(UdResponder, DropsAWrite) {
  FakeQp qp(kUd);
  qp.receive({.opcode = Opcode::kWriteOnly,
              .psn = 0,
              .payload_bytes = 1,
              .remote = qp.range(0, 1),
              .qkey = kOwnQkey});
  EXPECT_THAT(qp.data(0, 1), ElementsAre(0));
}

TEST(UcResponder, DropsASendWithInvalidate) {
  FakeQp qp(kUc);
  qp.memory.post_receive({.length = 8});
  qp.receive({.opcode = Opcode::kSendOnlyWithInvalidate, .psn = 0, .payload_bytes = 8});
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  EXPECT_EQ(qp.state(), QpState::kReadyToSend);
}

}  // namespace
}  // namespace verbatim::nic::test
