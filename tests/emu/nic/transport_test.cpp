#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/emu/nic/endpoint.hpp"

namespace verbatim::nic::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<int> opcodes(const std::vector<fabric::Packet>& packets) {
  std::vector<int> values(packets.size());
  std::ranges::transform(packets, values.begin(),
                         [](const fabric::Packet& packet) { return static_cast<int>(packet.opcode); });
  return values;
}

TEST(Transport, UsesTheOpcodesOfTheSpecification) {
  Wire wire;
  wire.connect();
  for (int receive = 0; receive < 3; ++receive) wire.b.post_receive({0, 4096});
  for (const std::uint8_t opcode : {MLX5_OPCODE_SEND, MLX5_OPCODE_SEND_IMM, MLX5_OPCODE_RDMA_WRITE,
                                    MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_READ}) {
    wire.a.post({opcode, {{0, 2500}}});
  }
  wire.a.post({MLX5_OPCODE_NOP});
  wire.a.post({MLX5_OPCODE_ATOMIC_FA, {{0, 8}}});
  wire.run();
  EXPECT_THAT(opcodes(wire.requests), ElementsAre(0, 1, 2, 0, 1, 3, 6, 7, 8, 6, 7, 9, 12, 20));
  EXPECT_THAT(opcodes(wire.responses), ElementsAre(17, 17, 17, 17, 13, 14, 15, 18));
  EXPECT_EQ(wire.requests.back().psn, fabric::Psn(0xfffff0 + 15));  // the read takes three
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, 0, 0, 0, 0, 0, 0));
  EXPECT_EQ(wire.b.poll().size(), 3U);
}

TEST(Transport, LearnsOfWorkOnlyFromADoorbellOnTheQpsOwnPage) {
  Wire wire;
  wire.connect();
  wire.a.write_wqe({.pieces = {{0, 8}}});
  wire.a.nic.doorbell(wire.a.uar + 1, std::uint64_t{htobe32(wire.a.qp << 8)} << 32);
  wire.run();
  EXPECT_THAT(wire.requests, IsEmpty());
  wire.a.nic.doorbell_page(wire.a.uar, false);
  wire.run();
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0));
}

TEST(Transport, ReadsPayloadAndWqesLate) {
  Wire wire;
  wire.connect();
  wire.a.post({.pieces = {{0, 500'000}}});
  wire.a.post({.pieces = {{0, 8}}});
  wire.run_for(10us);
  const std::uint8_t early = wire.a.data[100]++;
  const std::uint8_t late = ++wire.a.data[499'999];
  std::memset(wire.a.slot(1), 0, 64);
  wire.run();
  EXPECT_EQ(wire.b.data[100], early);
  EXPECT_EQ(wire.b.data[499'999], late);
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR));
}

TEST(Transport, ChargesEachDelayOfTheProfileOnce) {
  const Profile profile{"test", 0, 0, 1ns, 20ns, 300ns, 0ns, 4000ns, 50'000ns, 0ns, 0ns, 16};
  Wire wire(profile);
  wire.connect();
  wire.a.post({.pieces = {{0, 2}}});
  const Time wires = Rate::gbps(100).time_for(82 + 16 + 4 + 86) + 2us;
  wire.run_for(1ns + 20ns + 300ns + 2 * 4000ns + 50'000ns + wires - Time(1));
  EXPECT_THAT(wire.a.poll(), IsEmpty());
  wire.run_for(Time(1));
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0));
}

struct ErrorCase {
  const char* name;
  Work (*prepare)(Wire&);  // before the QPs connect
  int requester;
  int nak;  // 0 if the error is local
  int responder = 0;
};

class TransportError : public ::testing::TestWithParam<ErrorCase> {};

// The work ahead of a failure succeeds, and all behind it is flushed, signaled or not.
TEST_P(TransportError, GivesTheSyndromeOfHardware) {
  Wire wire;
  const Work work = GetParam().prepare(wire);
  wire.connect();
  wire.a.post({MLX5_OPCODE_NOP});
  wire.a.post(work);
  wire.a.post({.flags = 0});
  wire.run();
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, GetParam().requester, MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
  EXPECT_EQ(wire.a.state(), QpState::kError);
  EXPECT_EQ(wire.b.state(), GetParam().nak != 0 ? QpState::kError : QpState::kReadyToSend);
  if (GetParam().nak != 0) {
    EXPECT_EQ(wire.responses.back().syndrome, GetParam().nak);
  }
  const std::vector<int> received = wire.b.syndromes();
  EXPECT_EQ(received.empty() ? 0 : received[0], GetParam().responder);
  EXPECT_THAT(wire.b.data, Each(0));
}

constexpr std::uint64_t kEnd = Endpoint::kSize;
constexpr int kAccessError = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
constexpr int kInvalid = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
constexpr int kProtection = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;

const std::vector<ErrorCase> kErrorCases{
    {"LocalKey",
     [](Wire& w) {
       return Work{.pieces = {{0, 8, w.a.key + 1}}};
     },
     kProtection, 0},
    {"SwappedLocalKey",
     [](Wire& w) {
       return Work{.pieces = {{0, 8, htobe32(w.a.key)}}};
     },
     kProtection, 0},
    {"LocalRange",
     [](Wire&) {
       return Work{.pieces = {{0, 4096}, {kEnd - 4, 8}}};
     },
     kProtection, 0},
    {"ReadIntoReadOnly",
     [](Wire& w) {
       return Work{MLX5_OPCODE_RDMA_READ, {{0, 8, w.a.add_key(0)}}};
     },
     kProtection, 0},
    {"UnknownOpcode", [](Wire&) { return Work{0x7f}; }, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, 0},
    {"TooLong",
     [](Wire&) {
       return Work{.pieces = {{0, 0}}};
     },
     MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, 0},
    {"RemoteKey",
     [](Wire& w) {
       return Work{.pieces = {{0, 8}}, .rkey = w.b.key + 0x100};
     },
     kAccessError, 0x62},
    {"RemoteRange",
     [](Wire&) {
       return Work{.pieces = {{0, 4096}}, .remote = kEnd - 4095};
     },
     kAccessError, 0x62},
    {"OtherDomain",
     [](Wire& w) {
       return ++w.b.pd, Work{.pieces = {{0, 8}}, .rkey = w.b.add_key(kAllAccess)};
     },
     kAccessError, 0x62},
    {"RegionWithholdsWrite",
     [](Wire& w) {
       return Work{.pieces = {{0, 8}}, .rkey = w.b.add_key(kRemoteRead)};
     },
     kAccessError, 0x62},
    {"RegionWithholdsRead",
     [](Wire& w) {
       return Work{MLX5_OPCODE_RDMA_READ, {{0, 8}}, 0, w.b.add_key(kLocalWrite)};
     },
     kAccessError, 0x62},
    {"QpWithholdsAtomics",
     [](Wire& w) {
       return w.b.attributes.access = kRemoteWrite, Work{MLX5_OPCODE_ATOMIC_FA, {{0, 8}}};
     },
     kInvalid, 0x61},
    {"MisalignedAtomic",
     [](Wire&) {
       return Work{MLX5_OPCODE_ATOMIC_CS, {{0, 8}}, 4};
     },
     kInvalid, 0x61},
    {"MtusDiffer",
     [](Wire& w) {
       return w.b.attributes.mtu = 4096, Work{.pieces = {{0, 2000}}};
     },
     kInvalid, 0x61},
    {"ShortReceive",
     [](Wire& w) {
       return w.b.post_receive({0, 7}), Work{MLX5_OPCODE_SEND, {{0, 8}}};
     },
     kInvalid, 0x61, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR},
    {"ReceiveKey",
     [](Wire& w) {
       return w.b.post_receive({0, 8, 1}), Work{MLX5_OPCODE_SEND, {{0, 8}}};
     },
     MLX5_CQE_SYNDROME_REMOTE_OP_ERR, 0x63, kProtection},
};
INSTANTIATE_TEST_SUITE_P(, TransportError, ::testing::ValuesIn(kErrorCases),
                         [](const auto& test) { return test.param.name; });

// The operands of 4 bytes lie in pairs in the two of 8: value and boundary, or swap, compare and their masks.
TEST(Transport, MaskedAtomicsKeepToTheirFieldsAndSizes) {
  const auto apply = [](std::uint8_t opcode, std::uint8_t modifier, std::uint64_t at, std::uint64_t first,
                        std::uint64_t second) {
    Wire wire;
    wire.connect();
    std::uint64_t word = 0x1122'33ff'ffff'00ff;
    std::memcpy(wire.b.data.data(), &word, 8);
    wire.a.post(
        {opcode, {{0, modifier == 8 ? 4U : 8U}}, at, 0, first, second, MLX5_WQE_CTRL_CQ_UPDATE, modifier});
    wire.run();
    std::memcpy(&word, wire.b.data.data(), 8);
    return std::tuple(word, wire.a.syndromes().at(0), int{wire.a.data[0]});
  };
  constexpr std::uint8_t kAdd = MLX5_OPCODE_ATOMIC_MASKED_FA;
  constexpr std::uint8_t kSwap = MLX5_OPCODE_ATOMIC_MASKED_CS;
  // No carry leaves the word, or a field; a short result starts with its top byte.
  EXPECT_EQ(apply(kAdd, 8, 0, 0x0001'0001'0000'0000, 0), std::tuple(0x1122'33ff'0000'0100, 0, 0xff));
  EXPECT_EQ(apply(kAdd, 8, 4, 0x0000'0001'0000'0080, 0), std::tuple(0x1122'3300'ffff'00ff, 0, 0x11));
  EXPECT_EQ(apply(kAdd, 9, 0, 0x0001'0001, 0x80), std::tuple(0x1122'3400'0000'0000, 0, 0xff));
  EXPECT_EQ(apply(kSwap, 8, 4, 0xaabb'ccdd'1100'0000, 0x0000'ffff'ff00'0000),
            std::tuple(0x1122'ccdd'ffff'00ff, 0, 0x11));
  EXPECT_EQ(apply(kSwap, 8, 4, 0xaabb'ccdd'1100'0000, 0x0000'ffff'ffff'0000),
            std::tuple(0x1122'33ff'ffff'00ff, 0, 0x11));
  EXPECT_EQ(std::get<1>(apply(kAdd, 8, 2, 0, 0)), MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
  EXPECT_EQ(std::get<1>(apply(kAdd, 10, 0, 0, 0)), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
}

TEST(Transport, ALocalWqeBehindALostOneIsNoProgress) {
  for (const std::uint8_t local : {std::uint8_t{MLX5_OPCODE_NOP}, kDump}) {
    Wire wire;
    wire.connect();
    wire.set_loss(1);
    wire.a.post({MLX5_OPCODE_RDMA_READ, {{0, 8}}});
    wire.a.post({local});
    wire.run_for(100ms);
    EXPECT_THAT(wire.a.syndromes(),
                ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, MLX5_CQE_SYNDROME_WR_FLUSH_ERR));
  }
}

// Of messages of three packets, each lost one time in five, about half arrive.
TEST(Transport, UcDeliversWholeMessagesOrNone) {
  constexpr std::uint32_t kLength = 3000;
  Wire wire;
  Endpoint a(wire.a.nic, {.entries = 128}, fabric::Service::kUc);
  Endpoint b(wire.b.nic, {.entries = 128}, fabric::Service::kUc);
  a.connect(b);
  b.connect(a);
  wire.set_loss(0.2);
  for (std::uint8_t message = 0; message < 60; ++message) {
    std::fill_n(&a.data[message * kLength], kLength, message + 1);
    b.post_receive({message * kLength, kLength});
    a.post({MLX5_OPCODE_SEND, {{message * kLength, kLength}}});
  }
  wire.run();
  EXPECT_EQ(a.syndromes(), std::vector<int>(60));
  EXPECT_THAT(wire.responses, IsEmpty());
  const std::vector<Seen> received = b.poll();
  EXPECT_NEAR(received.size(), 60 * 0.8 * 0.8 * 0.8, 12);
  for (std::size_t slot = 0; slot < received.size(); ++slot) {
    EXPECT_EQ(received[slot].bytes, kLength);
    EXPECT_EQ(std::count(&b.data[slot * kLength], &b.data[(slot + 1) * kLength], b.data[slot * kLength]),
              kLength);
  }
}

TEST(Transport, AnEmptyWriteOrReadIgnoresItsKey) {
  Wire wire;
  wire.connect();
  wire.a.post({.rkey = 1});
  wire.a.post({.opcode = MLX5_OPCODE_RDMA_READ, .rkey = 1});
  wire.run();
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0, 0));
}

TEST(Transport, TimesOutOnceForEachTry) {
  Wire wire;
  wire.a.attributes.timeout = 14;
  wire.a.attributes.retry_count = 3;
  wire.a.connect(wire.b);
  wire.a.post({});
  wire.run();
  EXPECT_EQ(wire.now(), 4 * 4096ns * (1 << 14));
  EXPECT_EQ(wire.requests.size(), 4U);
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR));
}

TEST(Transport, WaitsTheRnrTimersOfTheSpecification) {
  for (const auto& [code, delay] :
       {std::pair{0, 655'360us}, {1, 10us}, {2, 20us}, {5, 60us}, {12, 640us}, {31, 491'520us}}) {
    Wire wire;
    wire.a.attributes.rnr_retry = 2;
    wire.b.attributes.min_rnr_timer = static_cast<std::uint8_t>(code);
    wire.connect();
    wire.a.post({MLX5_OPCODE_SEND});
    wire.run_for(2 * delay + 6us);
    EXPECT_THAT(wire.a.poll(), IsEmpty());
    wire.run_for(1us);
    EXPECT_THAT(wire.a.syndromes(), ElementsAre(MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR));
    EXPECT_EQ(wire.responses.back().syndrome, 0x20 + code);
    EXPECT_EQ(wire.b.state(), QpState::kReadyToSend);
  }
}

TEST(Transport, SevenRnrRetriesNeverRunOut) {
  Wire wire;
  wire.connect();
  wire.a.post({MLX5_OPCODE_RDMA_WRITE_IMM, {{0, 3000}}});
  wire.run_for(1ms);
  wire.b.post_receive({0, 1});
  wire.run();
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0));
  EXPECT_EQ(wire.b.poll().at(0).bytes, 3000U);
}

TEST(Transport, AGapDrawsOneNakAndGoesBack) {
  Wire wire;
  wire.a.attributes.timeout = 0;
  wire.connect();
  wire.a.post({.pieces = {{0, 100 * 1024}}});
  wire.run_for(800ns);
  wire.set_loss(1);
  wire.run_for(100ns);
  wire.set_loss(0);
  wire.run();
  EXPECT_EQ(std::ranges::count(wire.responses, 0x60, &fabric::Packet::syndrome), 1);
  // What was sent in one round trip, at 88.5 ns a packet, is sent again.
  EXPECT_NEAR(static_cast<double>(wire.requests.size()), 100 + 2 + 2000 / 88.5, 1.5);
  EXPECT_THAT(wire.a.syndromes(), ElementsAre(0));
}

TEST(Transport, AFenceWaitsForEarlierReads) {
  Wire wire;
  wire.connect();
  wire.b.data[0] = 42;
  wire.a.data[0] = 0;
  wire.a.post({MLX5_OPCODE_RDMA_READ, {{0, 1}}});
  wire.a.post({.pieces = {{0, 1}}, .remote = 1, .flags = MLX5_WQE_CTRL_FENCE});
  wire.run();
  EXPECT_EQ(wire.b.data[1], 42);
}

// Each operation has a slot of its own, and the atomics share a word, whose values show that each ran once.
TEST(Transport, EveryOperationTakesEffectOnceUnderLoss) {
  for (std::uint64_t seed = 1; seed <= 60; ++seed) {
    Wire wire(kProfiles.at(seed % kProfiles.size()), seed);
    wire.connect();
    wire.set_loss(0.01 * static_cast<double>(seed % 10));
    std::mt19937_64 random(seed);
    constexpr std::uint64_t kSlot = 16384;
    constexpr std::array<std::uint8_t, 5> kOpcodes{MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_WRITE,
                                                   MLX5_OPCODE_RDMA_WRITE_IMM, MLX5_OPCODE_RDMA_READ,
                                                   MLX5_OPCODE_ATOMIC_FA};
    std::vector<Work> posted;
    std::size_t receives = 0;
    for (std::uint64_t at = kSlot; at < Endpoint::kSize; at += kSlot) {
      const std::uint8_t opcode = kOpcodes.at(random() % kOpcodes.size());
      const bool atomic = opcode == MLX5_OPCODE_ATOMIC_FA;
      const auto length = static_cast<std::uint32_t>(atomic ? 8 : 1 + random() % kSlot);
      if (opcode == MLX5_OPCODE_RDMA_READ)
        std::swap_ranges(&wire.a.data[at], &wire.a.data[at] + length, &wire.b.data[at]);
      if (opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_RDMA_WRITE_IMM) {
        wire.b.post_receive({at, length});
        ++receives;
      }
      wire.a.post(posted.emplace_back(Work{opcode, {{at, length}}, atomic ? 0 : at, 0, 1}));
    }
    wire.run();
    ASSERT_EQ(wire.a.syndromes(), std::vector<int>(posted.size(), 0)) << "seed " << seed;
    ASSERT_EQ(wire.b.syndromes(), std::vector<int>(receives, 0));
    int additions = 0;
    for (const Work& work : posted) {
      const Piece& piece = work.pieces[0];
      if (work.opcode == MLX5_OPCODE_ATOMIC_FA) {
        ASSERT_EQ(wire.a.data[piece.offset], additions++);
      } else {
        ASSERT_EQ(std::memcmp(&wire.a.data[piece.offset], &wire.b.data[piece.offset], piece.length), 0);
      }
    }
    ASSERT_EQ(wire.b.data[0], additions);
  }
}

}  // namespace
}  // namespace verbatim::nic::test
