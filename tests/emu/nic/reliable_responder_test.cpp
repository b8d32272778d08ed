// The RC responder alone, with the test as its requester. The expected values follow chapter 9 of the
// InfiniBand Architecture Specification, volume 1, except in the tests of selective repeat and reordering,
// which it lacks. PSNs count from the connection's first PSN, as fake_qp.hpp explains.
#include "tests/emu/nic/fake_qp.hpp"

namespace verbatim::nic::test {
namespace {

using fabric::Opcode;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// A write of one byte to the offset that equals its PSN. It asks for an ACK.
void receive_write(FakeQp& qp, int psn, std::uint8_t value = 1) {
  qp.receive({.opcode = Opcode::kWriteOnly,
              .psn = psn,
              .payload_bytes = 1,
              .fill = value,
              .ack_request = true,
              .remote = qp.range(static_cast<std::uint64_t>(psn), 1)});
}

// A fetch-and-add on the first word of the data buffer.
void receive_fetch_add(FakeQp& qp, int psn, std::uint64_t addend) {
  qp.receive({.opcode = Opcode::kFetchAdd,
              .psn = psn,
              .remote = qp.range(0, 8),
              .atomic = fabric::FetchAdd{.addend = addend, .field_boundaries = 0}});
}

MATCHER_P2(IsAtomicAck, psn, original, "") {
  return arg.headers.opcode == Opcode::kAtomicAcknowledge && arg.psn() == psn &&
         std::get<fabric::AtomicResult>(arg.headers.atomic).original == static_cast<std::uint64_t>(original);
}
// Under selective repeat, a NAK asks only for `missing_packets` packets, starting at `psn`.
MATCHER_P2(IsSelectiveNak, psn, missing_packets, "") {
  return arg.headers.aeth.syndrome == kSequenceNak && arg.psn() == psn &&
         static_cast<int>(arg.headers.aeth.missing_packets) == missing_packets;
}

// Expects that the last of the requests is refused with this NAK, and that the QP then fails.
void expect_fatal_nak(FakeQp& qp, const std::vector<IncomingPacket>& requests, std::uint8_t syndrome) {
  for (const IncomingPacket& request : requests) qp.receive(request);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsNak(syndrome, requests.back().psn)));
  EXPECT_EQ(qp.state(), QpState::kError);
}

TEST(ReliableResponder, PlacesAWriteAndAcknowledgesThePacketThatAsksForIt) {
  FakeQp qp;
  qp.receive(
      {.opcode = Opcode::kWriteFirst, .psn = 0, .payload_bytes = kMtu, .remote = qp.range(1, 2 * kMtu + 1)});
  qp.receive({.opcode = Opcode::kWriteMiddle, .psn = 1, .payload_bytes = kMtu, .fill = 2});
  qp.receive({.opcode = Opcode::kWriteLast, .psn = 2, .payload_bytes = 1, .fill = 3, .ack_request = true});
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent, ElementsAre(IsAck(2)));
  EXPECT_EQ(sent[0].headers.destination_qp, kPeerQpNumber);
  EXPECT_THAT(qp.data(0, 2), ElementsAre(0, 1));
  EXPECT_THAT(qp.data(kMtu, 2), ElementsAre(1, 2));
  EXPECT_THAT(qp.data(2 * kMtu, 3), ElementsAre(2, 3, 0));
  EXPECT_THAT(qp.take_completions(), IsEmpty());
}

TEST(ReliableResponder, ASendCompletesItsReceiveAtItsLastPacket) {
  FakeQp qp;
  qp.memory.post_receive({.length = 4 * kMtu});
  qp.receive({.opcode = Opcode::kSendFirst, .psn = 0, .payload_bytes = kMtu});
  EXPECT_THAT(qp.take_completions(), IsEmpty());
  qp.receive({.opcode = Opcode::kSendLastWithImmediate, .psn = 1, .payload_bytes = 4, .immediate = 7});
  const std::vector<Completion> completions = qp.take_completions();
  ASSERT_THAT(completions, SizeIs(1));
  EXPECT_EQ(completions[0].opcode, CqeOpcode::kSendImmediate);
  EXPECT_EQ(completions[0].bytes, kMtu + 4);
  EXPECT_EQ(be32toh(completions[0].immediate), 7U);
  EXPECT_THAT(qp.data(0, kMtu + 4), Each(1));
}

TEST(ReliableResponder, TheMsnCountsCompleteMessagesAndNotDuplicates) {
  FakeQp qp;
  const auto take_msn = [&] { return static_cast<int>(qp.take_sent().at(0).headers.aeth.msn); };
  receive_write(qp, 0);
  EXPECT_EQ(take_msn(), 1);
  receive_write(qp, 0);
  EXPECT_EQ(take_msn(), 1);
  qp.receive({.opcode = Opcode::kWriteFirst,
              .psn = 1,
              .payload_bytes = kMtu,
              .ack_request = true,
              .remote = qp.range(0, kMtu + 1)});
  EXPECT_EQ(take_msn(), 1);
  qp.receive({.opcode = Opcode::kWriteLast, .psn = 2, .payload_bytes = 1, .ack_request = true});
  EXPECT_EQ(take_msn(), 2);
}

TEST(ReliableResponder, AReadResponseTakesConsecutivePsnsAndNoLaterAckOvertakesIt) {
  FakeQp qp;
  qp.memory.data[2 * kMtu + 100] = 42;
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 0, .remote = qp.range(100, 2 * kMtu + 1)});
  receive_write(qp, 3);
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent,
              ElementsAre(IsPacket(Opcode::kReadResponseFirst, 0), IsPacket(Opcode::kReadResponseMiddle, 1),
                          IsPacket(Opcode::kReadResponseLast, 2), IsAck(3)));
  EXPECT_THAT(sent[0].payload, SizeIs(kMtu));
  EXPECT_THAT(sent[2].payload, ElementsAre(42));
}

TEST(ReliableResponder, AWriteOrAReadOfNoBytesNeedsNoValidKey) {
  FakeQp qp;
  qp.receive({.opcode = Opcode::kWriteOnly, .psn = 0, .ack_request = true});
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 1});
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(0), IsPacket(Opcode::kReadResponseOnly, 1)));
}

TEST(ReliableResponder, ACompareAndSwapWritesOnlyOnAMatchAndAlwaysReturnsTheOriginal) {
  FakeQp qp;
  const auto receive_compare_swap = [&](int psn, std::uint64_t compare, std::uint64_t swap) {
    const fabric::CompareSwap operands{
        .swap = swap, .compare = compare, .swap_mask = UINT64_MAX, .compare_mask = UINT64_MAX};
    qp.receive({.opcode = Opcode::kCompareSwap, .psn = psn, .remote = qp.range(0, 8), .atomic = operands});
  };
  receive_compare_swap(0, /*compare=*/0, /*swap=*/5);
  receive_compare_swap(1, /*compare=*/0, /*swap=*/6);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAtomicAck(0, 0), IsAtomicAck(1, 5)));
  EXPECT_EQ(qp.memory.data[0], 5);
}

TEST(ReliableResponder, ADuplicateWriteIsAcknowledgedWithTheLatestPsnAndNotExecuted) {
  FakeQp qp;
  for (const int psn : {0, 1, 2}) receive_write(qp, psn);
  qp.take_sent();
  receive_write(qp, 0, /*value=*/9);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(2)));
  EXPECT_EQ(qp.memory.data[0], 1);
}

TEST(ReliableResponder, ADuplicateSendTakesNoSecondReceive) {
  FakeQp qp;
  for (int copy = 0; copy < 2; ++copy) {
    qp.memory.post_receive({.length = 8});
    qp.receive({.opcode = Opcode::kSendOnly, .psn = 0, .payload_bytes = 8, .ack_request = true});
  }
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(0), IsAck(0)));
  EXPECT_THAT(qp.take_completions(), SizeIs(1));
}

TEST(ReliableResponder, ADuplicateReadIsExecutedAgainAndMayAskForOnlyTheRest) {
  FakeQp qp;
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 0, .remote = qp.range(0, kMtu + 1)});
  qp.take_sent();
  qp.memory.data[kMtu] = 42;
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 1, .remote = qp.range(kMtu, 1)});
  receive_write(qp, 2);  // the expected PSN has not moved
  const std::vector<SentPacket> sent = qp.take_sent();
  ASSERT_THAT(sent, ElementsAre(IsPacket(Opcode::kReadResponseOnly, 1), IsAck(2)));
  EXPECT_THAT(sent[0].payload, ElementsAre(42));
}

TEST(ReliableResponder, ADuplicateAtomicGetsItsSavedResultAndIsNotExecutedAgain) {
  FakeQp qp;
  for (int copy = 0; copy < 2; ++copy) {
    receive_fetch_add(qp, 0, /*addend=*/5);
    receive_fetch_add(qp, 1, /*addend=*/7);
    EXPECT_THAT(qp.take_sent(), ElementsAre(IsAtomicAck(0, 0), IsAtomicAck(1, 5)));
    EXPECT_EQ(qp.memory.data[0], 12);
  }
}

TEST(ReliableResponder, ADuplicateAtomicWithNoSavedResultIsDropped) {
  FakeQp qp;
  receive_fetch_add(qp, -1, /*addend=*/5);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  EXPECT_EQ(qp.memory.data[0], 0);
}

TEST(ReliableResponder, EachGapGetsOneNakWithTheExpectedPsnAndNothingBehindItIsExecuted) {
  FakeQp qp;
  for (const int psn : {0, 2, 3, 4}) receive_write(qp, psn);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(0), IsNak(kSequenceNak, 1)));
  EXPECT_THAT(qp.data(0, 5), ElementsAre(1, 0, 0, 0, 0));
  for (const int psn : {1, 3, 4}) receive_write(qp, psn);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(1), IsNak(kSequenceNak, 2)));
  EXPECT_EQ(qp.state(), QpState::kReadyToSend);
}

TEST(ReliableResponder, HalfOfThePsnSpaceCountsAsDuplicates) {
  constexpr int kHalfOfThePsns = 1 << 23;
  FakeQp qp;
  qp.receive({.opcode = Opcode::kWriteOnly, .psn = -kHalfOfThePsns, .ack_request = true});
  qp.receive({.opcode = Opcode::kWriteOnly, .psn = kHalfOfThePsns - 1, .ack_request = true});
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(-1), IsNak(kSequenceNak, 0)));
}

TEST(ReliableResponder, ASendWithNoReceiveGetsOneRnrNakAndSucceedsWhenItIsRepeated) {
  FakeQp qp({.min_rnr_timer = 12});
  const auto receive_send = [&] {
    qp.receive({.opcode = Opcode::kSendFirst, .psn = 0, .payload_bytes = kMtu});
    qp.receive({.opcode = Opcode::kSendLast, .psn = 1, .payload_bytes = 1, .ack_request = true});
  };
  receive_send();
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsNak(kRnrNak + 12, 0)));
  qp.memory.post_receive({.length = 2 * kMtu});
  receive_send();
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsAck(1)));
  EXPECT_THAT(qp.take_syndromes(), ElementsAre(Syndrome::kNone));
}

TEST(ReliableResponder, AWriteWithImmediateNeedsAReceiveOnlyAtItsLastPacket) {
  FakeQp qp({.min_rnr_timer = 1});
  const IncomingPacket last{.opcode = Opcode::kWriteLastWithImmediate, .psn = 1, .payload_bytes = 1};
  qp.receive(
      {.opcode = Opcode::kWriteFirst, .psn = 0, .payload_bytes = kMtu, .remote = qp.range(0, kMtu + 1)});
  qp.receive(last);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsNak(kRnrNak + 1, 1)));
  qp.memory.post_receive({.length = 1});
  qp.receive(last);
  EXPECT_EQ(qp.take_completions().at(0).bytes, kMtu + 1);
}

TEST(ReliableResponder, AnOpcodeOutOfSequenceIsAnInvalidRequest) {
  const std::vector<std::vector<Opcode>> sequences{{Opcode::kSendMiddle},
                                                   {Opcode::kWriteLast},
                                                   {Opcode::kSendFirst, Opcode::kSendFirst},
                                                   {Opcode::kSendFirst, Opcode::kSendOnly},
                                                   {Opcode::kSendFirst, Opcode::kWriteMiddle},
                                                   {Opcode::kWriteFirst, Opcode::kSendLast},
                                                   {Opcode::kWriteFirst, Opcode::kReadRequest},
                                                   {Opcode::kSendOnly, Opcode::kSendLast}};
  for (const std::vector<Opcode>& sequence : sequences) {
    SCOPED_TRACE(::testing::PrintToString(sequence));
    FakeQp qp;
    for (int receive = 0; receive < 2; ++receive) qp.memory.post_receive({.length = 4 * kMtu});
    std::vector<IncomingPacket> requests;
    requests.reserve(sequence.size());
    for (int psn = 0; const Opcode opcode : sequence) {
      requests.push_back({.opcode = opcode,
                          .psn = psn++,
                          .payload_bytes = opcode == Opcode::kReadRequest ? 0 : kMtu,
                          .remote = qp.range(0, 3 * kMtu)});
    }
    expect_fatal_nak(qp, requests, kInvalidRequestNak);
  }
}

TEST(ReliableResponder, APayloadThatContradictsTheMtuOrTheRethIsAnInvalidRequest) {
  struct Case {
    Opcode opcode;
    std::uint32_t payload_bytes;
    std::uint32_t reth_length;
  };
  for (const Case& write :
       {Case{Opcode::kWriteFirst, kMtu - 4, 2 * kMtu}, Case{Opcode::kWriteFirst, kMtu + 4, 2 * kMtu},
        Case{Opcode::kWriteOnly, kMtu + 4, kMtu + 4}, Case{Opcode::kWriteFirst, kMtu, 8},
        Case{Opcode::kWriteOnly, 8, 4}, Case{Opcode::kWriteOnly, 4, 8}}) {
    SCOPED_TRACE(::testing::Message() << write.payload_bytes << " of " << write.reth_length << " bytes");
    FakeQp qp;
    const IncomingPacket request{.opcode = write.opcode,
                                 .psn = 0,
                                 .payload_bytes = write.payload_bytes,
                                 .remote = qp.range(0, write.reth_length)};
    expect_fatal_nak(qp, {request}, kInvalidRequestNak);
    EXPECT_THAT(qp.async_events(), ElementsAre(AsyncEvent::kQpRequestError));
    EXPECT_THAT(qp.data(0, 2 * kMtu), Each(0));
  }
}

TEST(ReliableResponder, AFaultyReceiveWqeIsReportedByItsCqeAndNotByAnEvent) {
  const IncomingPacket send{.opcode = Opcode::kSendOnly, .psn = 0, .payload_bytes = 8};
  FakeQp too_short;
  too_short.memory.post_receive({.length = 7});
  too_short.memory.post_receive({.length = 8});
  expect_fatal_nak(too_short, {send}, kInvalidRequestNak);
  EXPECT_THAT(too_short.take_syndromes(), ElementsAre(Syndrome::kLocalLength, Syndrome::kFlushed));
  EXPECT_THAT(too_short.async_events(), IsEmpty());

  FakeQp read_only;
  read_only.memory.post_receive({.length = 8, .lkey = read_only.register_data(kLocalRead)});
  expect_fatal_nak(read_only, {send}, kRemoteOperationNak);
  EXPECT_THAT(read_only.take_syndromes(), ElementsAre(Syndrome::kLocalProtection));
  EXPECT_THAT(read_only.async_events(), IsEmpty());
}

TEST(ReliableResponder, AKeyWithoutTheRightOrTheRangeIsARemoteAccessError) {
  for (const auto& [opcode, right] : {std::pair{Opcode::kWriteOnly, kRemoteWrite},
                                      {Opcode::kReadRequest, kRemoteRead},
                                      {Opcode::kFetchAdd, kRemoteAtomic}}) {
    IncomingPacket request{.opcode = opcode, .psn = 0};
    if (opcode == Opcode::kWriteOnly) request.payload_bytes = 8;
    if (opcode == Opcode::kFetchAdd) request.atomic = fabric::FetchAdd{};

    FakeQp without_right;
    request.remote = without_right.range(0, 8);
    request.remote.rkey = without_right.register_data(kAllAccess & ~right);
    expect_fatal_nak(without_right, {request}, kRemoteAccessNak);
    EXPECT_THAT(without_right.async_events(), ElementsAre(AsyncEvent::kQpAccessError));

    FakeQp out_of_range;
    request.remote = out_of_range.range(QpMemory::kDataBytes, 8);
    expect_fatal_nak(out_of_range, {request}, kRemoteAccessNak);

    FakeQp disabled({.access = static_cast<std::uint8_t>(kAllAccess & ~right)});
    request.remote = disabled.range(0, 8);
    expect_fatal_nak(disabled, {request}, kInvalidRequestNak);  // the QP does not support the operation
  }
}

TEST(ReliableResponder, AMisalignedAtomicIsAnInvalidRequest) {
  FakeQp qp;
  expect_fatal_nak(
      qp, {{.opcode = Opcode::kFetchAdd, .psn = 0, .remote = qp.range(4, 8), .atomic = fabric::FetchAdd{}}},
      kInvalidRequestNak);
}

TEST(ReliableResponder, AReadBeyondTheLimitIsRefusedAfterTheEarlierOnesAreAnswered) {
  FakeQp qp({.max_reads = 2});
  for (const int psn : {0, 1, 2})
    qp.receive({.opcode = Opcode::kReadRequest, .psn = psn, .remote = qp.range(0, 8)});
  EXPECT_THAT(qp.take_sent(),
              ElementsAre(IsPacket(Opcode::kReadResponseOnly, 0), IsPacket(Opcode::kReadResponseOnly, 1),
                          IsNak(kInvalidRequestNak, 2)));
}

TEST(ReliableResponder, SelectiveRepeatAsksForEachGapAndKeepsThePacketsBehindIt) {
  FakeQp qp({.selective_repeat = true});
  for (const int psn : {2, 3, 5}) receive_write(qp, psn);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsSelectiveNak(0, 2), IsSelectiveNak(4, 1)));
  EXPECT_THAT(qp.data(0, 6), Each(0));  // the last packet of a message is never placed early
  for (const int psn : {0, 1}) receive_write(qp, psn);
  EXPECT_THAT(qp.take_sent().back(), IsAck(3));
  qp.advance(3 * qp.nic_spec().reorder_timeout);
  EXPECT_THAT(qp.take_sent(), ::testing::AllOf(::testing::Not(IsEmpty()), Each(IsSelectiveNak(4, 1))));
  receive_write(qp, 4);
  EXPECT_THAT(qp.take_sent().back(), IsAck(5));
  EXPECT_THAT(qp.data(0, 6), Each(1));
}

TEST(ReliableResponder, OnAReorderingFabricAGapGetsANakOnlyAfterTheReorderTimeout) {
  FakeQp qp({.out_of_order = true});
  qp.receive(
      {.opcode = Opcode::kWriteMiddle, .psn = 1, .payload_bytes = kMtu, .remote = qp.range(kMtu, kMtu + 1)});
  EXPECT_THAT(qp.data(kMtu, kMtu), Each(1));
  qp.advance(qp.nic_spec().reorder_timeout - 1ns);
  EXPECT_THAT(qp.take_sent(), IsEmpty());
  qp.advance(1ns);
  EXPECT_THAT(qp.take_sent(), ElementsAre(IsNak(kSequenceNak, 0)));
}

TEST(ReliableResponder, AQueuedResponseCarriesTheMsnOfItsOwnRequest) {
  FakeQp qp;
  qp.receive({.opcode = Opcode::kReadRequest, .psn = 0, .remote = qp.range(0, 8)});
  receive_write(qp, 1);
  receive_write(qp, 2);
  std::vector<std::uint32_t> msns;
  for (const SentPacket& packet : qp.take_sent()) msns.push_back(packet.headers.aeth.msn);
  EXPECT_THAT(msns, ElementsAre(1, 2, 3));
}

TEST(ReliableResponder, AnEmptyLastPacketIsAnInvalidRequest) {
  FakeQp qp;
  qp.memory.post_receive({.length = 2 * kMtu});
  expect_fatal_nak(qp,
                   {{.opcode = Opcode::kSendFirst, .psn = 0, .payload_bytes = kMtu},
                    {.opcode = Opcode::kSendLast, .psn = 1}},
                   kInvalidRequestNak);
}

}  // namespace
}  // namespace verbatim::nic::test
