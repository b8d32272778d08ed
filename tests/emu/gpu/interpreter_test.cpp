// Hand-written PTX, so that these run without CUDA. tests/programs checks what nvcc writes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/support/one_gpu.hpp"

namespace verbatim::gpu {
namespace {

using ::testing::HasSubstr;

// Wraps a body in a kernel that has %out, a pointer to 256 words, and its thread's number in %me.
std::string kernel_with(const std::string& body) {
  return R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry test(.param .u64 out) {
.reg .b64 %out, %d<8>; .reg .b32 %me, %r<8>; .reg .pred %p<4>;
ld.param.u64 %out, [out]; mov.u32 %me, %tid.x;
)" + body +
         "\nret;\n}\n";
}

class Interpreter : public ::testing::Test, protected test::OneGpu {
 protected:
  void launch(const std::string& body, std::uint32_t threads = 1) {
    const auto bytes = std::as_bytes(std::span(&out_, 1));
    done_ = context_.submit(RunKernel{kernel(ptx::parse("test.ptx", kernel_with(body)), "test"),
                                      {.block = {threads, 1, 1}},
                                      {bytes.begin(), bytes.end()}});
    scheduler_.run(100'000);
  }
  std::uint64_t word(std::size_t index) {
    std::uint64_t value = 0;
    EXPECT_TRUE(space_.load(out_ + 8 * index, value));
    return value;
  }
  std::string fault() const { return context_.fault().value_or(Fault{}).message; }

  Address out_ = allocate(2048);
  Marker done_;
};

TEST_F(Interpreter, InlineAssemblyHasScopesOfItsOwn) {
  launch(R"(mov.u64 %d0, 0;
{ .reg .b32 n; .reg .pred p; mov.u32 n, 3; again: add.u64 %d0, %d0, 1; sub.u32 n, n, 1; setp.ne.u32 p, n, 0; @p bra again; }
{ .reg .b32 n; .reg .pred p; mov.u32 n, 2; again: add.u64 %d0, %d0, 16; sub.u32 n, n, 1; setp.eq.u32 p, n, 0; @!p bra again; }
st.global.u64 [%out], %d0;)");
  EXPECT_EQ(word(0), 0x23U);
}

TEST_F(Interpreter, MovesVectorsAndWideRegisters) {
  launch(R"(.reg .b128 wide; .reg .b16 %h<2>;
mov.b32 {%h0, %h1}, 0x11112222; mov.b32 %r0, {%h1, %h0}; mov.b64 %d0, {%r0, 7}; mov.b128 wide, {%d0, -1};
st.b128 [%out], wide; ld.global.v4.u32 {%r0, %r1, _, %r3}, [%out]; st.v2.u32 [%out+16], {%r1, %r3};
ld.s8 %d1, [%out+8]; st.u64 [%out+24], %d1;)");
  EXPECT_EQ(word(0), 0x7'2222'1111U);
  EXPECT_EQ(word(2), 0xffffffff'00000007U);
  EXPECT_EQ(word(3), UINT64_MAX);
}

TEST_F(Interpreter, IntegersConvertAsInC) {
  const auto each_type = [](auto visit) {
    visit("s8", std::int8_t{}), visit("s16", std::int16_t{}), visit("s32", std::int32_t{});
    visit("u8", std::uint8_t{}), visit("u16", std::uint16_t{}), visit("u32", std::uint32_t{});
    visit("s64", std::int64_t{}), visit("u64", std::uint64_t{});
  };
  std::string body;
  std::vector<std::uint64_t> expected;
  for (const std::uint64_t bits : {0x8192'a3b4'c5d6'e7f8U, 0x7162'5344'b526'9708U, 0xf162'5344'3526'1788U}) {
    each_type([&]<class To>(const std::string& to, To /*type*/) {
      each_type([&]<class From>(const char* from, From /*type*/) {
        body += "mov.u64 %d0, " + std::to_string(bits) + "; cvt." + to + "." + from +
                " %d1, %d0; st.u64 [%out+" + std::to_string(8 * expected.size()) + "], %d1;\n";
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to extend
        expected.push_back(static_cast<std::uint64_t>(static_cast<To>(static_cast<From>(bits))));
      });
    });
  }
  launch(body);
  for (std::size_t at = 0; at < expected.size(); ++at) EXPECT_EQ(word(at), expected[at]) << "at " << at;
}

// In these, the lanes of a whole warp access neighbouring addresses.
TEST_F(Interpreter, AWarpMovesVectorsAndSignedElements) {
  launch(R"(mad.wide.u32 %d0, %me, 8, %out; neg.s32 %r0, %me; st.global.v2.u32 [%d0], {%me, %r0};
mad.wide.u32 %d1, %me, 4, %out; ld.global.s32 %d2, [%d1]; st.u64 [%d0+256], %d2;
mov.u64 %d3, %d0; ld.v2.u32 {%d3, %r1}, [%d3]; st.v2.u32 [%d0+512], {%r1, %d3};
mad.wide.s32 %d4, %r0, 8, %out; ld.u64 %d5, [%d4+248]; st.u64 [%d0+768], %d5;)",
         32);
  for (std::uint64_t lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(word(lane), -lane << 32 | lane);
    EXPECT_EQ(word(32 + lane), lane % 2 == 0 ? lane / 2 : -(lane / 2));
    EXPECT_EQ(word(64 + lane), lane << 32 | (-lane & UINT32_MAX));
    EXPECT_EQ(word(96 + lane), word(31 - lane));
  }
}

TEST_F(Interpreter, TheLastLaneOfAWarpHasBounds) {
  launch("mad.wide.u32 %d0, %me, 8, %out; st.global.u64 [%d0+1800], 1;", 32);
  EXPECT_THAT(fault(), HasSubstr("outside all GPU memory"));
}

TEST_F(Interpreter, AWarpMustBeAligned) {
  launch("mad.wide.u32 %d0, %me, 8, %out; ld.global.u64 %d1, [%d0+4];", 32);
  EXPECT_THAT(fault(), HasSubstr("misaligned"));
}

TEST_F(Interpreter, AWarpsStoreWakesAParkedThread) {
  launch(R"(setp.ge.u32 %p0, %me, 32; @%p0 bra spin;
nanosleep.u32 50000; mad.wide.u32 %d0, %me, 8, %out; st.global.u64 [%d0], 1; ret;
spin: ld.volatile.u64 %d0, [%out+80]; setp.eq.u64 %p1, %d0, 0; @%p1 bra spin;)",
         64);
  EXPECT_TRUE(reached(done_));
}

TEST_F(Interpreter, AWarpPaysForOneLoad) {
  launch("mad.wide.u32 %d0, %me, 8, %out; ld.global.u64 %d1, [%d0];", 32);
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(nanoseconds(scheduler_.now()), nanoseconds(profile.launch + profile.global_load), 20);
}

TEST_F(Interpreter, SetpCombinesAndGivesBothPredicates) {
  launch(R"(setp.lt.s32 %p0, -1, 1; setp.lt.and.u32 %p1|%p2, -1, 1, %p0; setp.eq.or.s32 %p3, 1, 2, !%p0;
selp.u64 %d0, 1, 0, %p1; selp.u64 %d1, 1, 0, %p2; st.v2.u64 [%out], {%d0, %d1}; @%p3 trap;)");
  EXPECT_EQ(word(0), 0U);
  EXPECT_EQ(word(1), 1U);
  EXPECT_EQ(fault(), "");
}

TEST_F(Interpreter, ABulkCopyCompletesUnasked) {
  launch(R"(.shared .align 16 .b8 tile[64]; st.shared.u64 [tile+56], 99; cvta.shared.u64 %d0, tile;
isspacep.shared %p0, %d0; @%p0 cp.async.bulk.global.shared::cta.bulk_group [%out+64], [%d0], 64;)");
  EXPECT_EQ(word(15), 99U);
}

TEST_F(Interpreter, NamedBarriersCountTheirThreads) {
  launch(R"(setp.lt.u32 %p0, %me, 32; setp.ge.u32 %p1, %me, 64; @%p1 bra idle; @%p0 bra consume;
nanosleep.u32 5000; st.u64 [%out], 8; bar.arrive 3, 64; ret;
consume: bar.sync 3, 64; ld.u64 %d0, [%out]; st.u64 [%out+8], %d0; ret;
idle: ld.volatile.u64 %d0, [%out+8]; setp.eq.u64 %p2, %d0, 0; @%p2 bra idle;)",
         96);
  EXPECT_EQ(word(1), 8U);
  EXPECT_TRUE(reached(done_));
}

TEST_F(Interpreter, ASpinningThreadIsParkedUntilItsWordChanges) {
  // Two nested loops, a sleep, a vote and a store to local memory: none of them is progress.
  launch(R"(.local .b32 dummy;
outer: mov.u64 %d1, %out; mov.u64 %d2, 0; add.u64 %d3, %out, 24;
inner: ld.relaxed.gpu.u64 %d0, [%d1]; or.b64 %d2, %d2, %d0; add.u64 %d1, %d1, 8; setp.lt.u64 %p0, %d1, %d3; @%p0 bra inner;
nanosleep.u32 100; st.local.u32 [dummy], 1; setp.eq.u64 %p1, %d2, 0; vote.sync.all.pred %p1, %p1, -1; @%p1 bra outer;)",
         64);
  ASSERT_TRUE(scheduler_.empty());
  ASSERT_EQ(gpu_.stuck().size(), 2U);
  EXPECT_EQ(gpu_.stuck()[1].first.thread, 32U);
  ASSERT_TRUE(space_.store(out_ + 24, 1));
  EXPECT_TRUE(scheduler_.empty());
  ASSERT_TRUE(space_.store(out_ + 16, 1));
  scheduler_.run(100'000);
  EXPECT_TRUE(reached(done_));
}

// Compilers lay a loop out in any order, so some of its backward branches follow no load.
TEST_F(Interpreter, ALoopOfScatteredBlocksIsParked) {
  launch(R"(bra third;
first: bra third;
second: bra first;
third: ld.volatile.u64 %d0, [%out]; setp.eq.u64 %p0, %d0, 0; @%p0 bra second;)");
  EXPECT_TRUE(scheduler_.empty());
  EXPECT_EQ(gpu_.stuck().size(), 1U);
}

TEST_F(Interpreter, ALoopThatReadsAClockIsNeverParked) {
  launch(
      "time: ld.volatile.u64 %d0, [%out]; mov.u64 %d1, %globaltimer; setp.lt.u64 %p0, %d1, 200000; mov.u64 "
      "%d1, 0; @%p0 bra time;");
  EXPECT_TRUE(reached(done_));
  EXPECT_NEAR(nanoseconds(scheduler_.now()), 200'000, 200);
}

// Each turn takes a load and four other instructions. Run one by one, they would need ten times the events.
TEST_F(Interpreter, ALoopThatGivesUpAfterACountTakesAllItsTurns) {
  launch(R"(mov.u32 %r0, 1000000; mov.u64 %d1, 0;
count: ld.volatile.u64 %d0, [%out]; add.u64 %d1, %d1, 3; add.s32 %r0, %r0, -1; setp.gt.s32 %p0, %r0, -5; @%p0 bra count;
st.u64 [%out+8], %d1;)");
  ASSERT_TRUE(reached(done_));
  EXPECT_EQ(word(1), 3 * 1'000'005U);
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(nanoseconds(scheduler_.now()),
              nanoseconds(profile.launch +
                          1'000'005 * (profile.store + profile.global_load + 4 * profile.arithmetic)),
              50);
}

// The lanes start from different counts.
TEST_F(Interpreter, CountersThatAreMaskedResetOrWrappedComeOutRight) {
  launch(
      R"(mad.lo.u32 %r0, %me, 1000, 0xfffe0000; mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0; mov.u64 %d1, 0;
turn: ld.volatile.u64 %d0, [%out]; add.u32 %r0, %r0, 1; and.b32 %r4, %r0, 0xffff; setp.eq.u32 %p0, %r4, 0; @%p0 add.u32 %r1, %r1, 1;
add.u32 %r2, %r2, 1; setp.ge.u32 %p1, %r2, 70000; selp.b32 %r2, 0, %r2, %p1; @%p1 add.u32 %r3, %r3, 1;
cvt.s64.s32 %d2, %r0; add.u64 %d1, %d1, 1; setp.lt.s64 %p2, %d2, 200000; @%p2 bra turn;
mad.wide.u32 %d3, %me, 32, %out; st.u32 [%d3+8], %r1; st.u32 [%d3+16], %r2; st.u32 [%d3+24], %r3; st.u64 [%d3+32], %d1;)",
      3);
  ASSERT_TRUE(reached(done_));
  for (std::uint64_t lane = 0; lane < 3; ++lane) {
    const std::uint64_t turns = 200'000 + 0x20000 - 1000 * lane;
    EXPECT_EQ(word(4 * lane + 1), 5U);  // from -65,536 to 196,608
    EXPECT_EQ(word(4 * lane + 2), turns % 70'000);
    EXPECT_EQ(word(4 * lane + 3), turns / 70'000);
    EXPECT_EQ(word(4 * lane + 4), turns);
  }
}

TEST_F(Interpreter, ACounterThatOnlyCountsLetsTheLoopBeParked) {
  launch(R"(mov.u64 %d1, 0;
spin: ld.volatile.u64 %d0, [%out]; add.u64 %d1, %d1, 1; setp.eq.u64 %p0, %d0, 0; @%p0 bra spin; st.u64 [%out+8], %d1;)");
  ASSERT_TRUE(scheduler_.empty());
  scheduler_.advance_to(1s);
  ASSERT_TRUE(space_.store(out_, 1));
  scheduler_.run(100);
  const Profile& profile = gpu_.profile();
  const Time turn = profile.store + profile.global_load + 3 * profile.arithmetic;
  EXPECT_NEAR(static_cast<double>(word(1)), static_cast<double>((1s - profile.launch) / turn), 2);
}

TEST_F(Interpreter, ACounterThatPicksTheAddressIsNotSkipped) {
  ASSERT_TRUE(space_.store(out_ + 1600, 1));
  launch(R"(mov.u64 %d1, %out;
scan: add.u64 %d1, %d1, 8; ld.volatile.u64 %d0, [%d1]; setp.eq.u64 %p0, %d0, 0; @%p0 bra scan; st.u64 [%out], %d1;)");
  EXPECT_EQ(word(0), out_ + 1600);
}

TEST_F(Interpreter, ACountingSpinnerDoesNotStarveItsNeighbour) {
  launch(R"(setp.eq.u32 %p0, %me, 1; @%p0 bra set;
spin: ld.volatile.u64 %d0, [%out]; add.u32 %r0, %r0, 1; setp.eq.u64 %p1, %d0, 0; @%p1 bra spin; ret;
set: st.volatile.u64 [%out], 1;)",
         2);
  EXPECT_TRUE(reached(done_));
}

TEST_F(Interpreter, TimeFollowsTheProfile) {
  launch("ld.volatile.u64 %d0, [%out]; fence.acq_rel.sys; nanosleep.u32 1000;");
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(nanoseconds(scheduler_.now()),
              nanoseconds(profile.launch + profile.global_load + profile.system_fence + 1us), 20);
  EXPECT_EQ(gpu_.counters().instructions, 6U);
}

TEST_F(Interpreter, AnUnknownModifierIsNotIgnored) {
  launch("add.sat.s32 %r0, %r1, %r2;");
  EXPECT_THAT(fault(), HasSubstr("add.sat.s32 at test.ptx:7 is not implemented (the modifier .sat)"));
}

TEST_F(Interpreter, SharedMemoryHasBounds) {
  launch(".shared .b32 few[4]; st.shared.u32 [few+16], 1;");
  EXPECT_THAT(fault(), HasSubstr("outside the block's shared memory"));
}

TEST(PtxParser, NamesTheLineOfAnError) {
  EXPECT_THAT([] { test::OneGpu().kernel(ptx::parse("k.ptx", kernel_with("add.u32 %r0 %r1;")), "test"); },
              ::testing::ThrowsMessage<ptx::Error>(HasSubstr("k.ptx:7: expected ','")));
}

// PTX is a rank's input: it may be refused or fault, but never harms the simulator.
TEST(PtxParser, DamagedPtxIsRefusedOrFaults) {
  const std::string body =
      R"(.shared .b32 s[4]; .local .b64 l[2]; top: mov.b64 %d0, {%r0, %r1}; st.local.u64 [l+8], %d0;
shfl.sync.up.b32 %r0|%p0, %me, 1, 0, -1; atom.shared.cas.b32 %r1, [s+4], 0, 1; bar.red.popc.u32 %r2, 0, !%p0;
table: .branchtargets top, end; brx.idx 1, table; end: ld.v2.u32 {%r0, %r1}, [%out+8]; div.s32 %r0, %r0, %r1;)";
  std::mt19937_64 random(1);
  int refused = 0;
  int faulted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = kernel_with(body);
    text.replace(random() % text.size(), random() % 4, text.substr(random() % text.size(), random() % 4));
    try {
      test::OneGpu own;
      const auto program = own.kernel(ptx::parse("test.ptx", text), "test");
      own.context_.submit(
          RunKernel{program, {.block = {40, 1, 1}}, std::vector<std::byte>(program->parameter_bytes)});
      own.scheduler_.run(200);
      faulted += static_cast<int>(own.context_.fault().has_value());
    } catch (const ptx::Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(faulted, 100);
}

}  // namespace
}  // namespace verbatim::gpu
