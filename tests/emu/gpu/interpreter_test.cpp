// Tests the interpreter with hand-written PTX, so these tests need no CUDA toolkit. The programs in
// tests/programs/cuda cover the PTX that nvcc writes. ptx_kernel_fixture.hpp declares the registers, such as
// %out and %thread, that the PTX below uses.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/emu/gpu/ptx_kernel_fixture.hpp"

namespace verbatim::gpu {
namespace {

using ::testing::HasSubstr;

class Interpreter : public PtxKernelFixture {};

TEST_F(Interpreter, NestedScopesMayReuseRegisterAndLabelNames) {
  run_one_thread(R"(
    mov.u64 %d0, 0;
    {
      .reg .b32 n;
      .reg .pred p;
      mov.u32 n, 3;
    again:
      add.u64 %d0, %d0, 1;
      sub.u32 n, n, 1;
      setp.ne.u32 p, n, 0;
      @p bra again;
    }
    {
      .reg .b32 n;
      .reg .pred p;
      mov.u32 n, 2;
    again:
      add.u64 %d0, %d0, 16;
      sub.u32 n, n, 1;
      setp.eq.u32 p, n, 0;
      @!p bra again;
    }
    st.global.u64 [%out], %d0;
  )");
  EXPECT_EQ(output_word(0), 0x23U);
}

TEST_F(Interpreter, VectorsAnd128BitRegistersMoveThroughMemory) {
  run_one_thread(R"(
    .reg .b128 wide;
    .reg .b16 %h<2>;
    mov.b32 {%h0, %h1}, 0x11112222;
    mov.b32 %r0, {%h1, %h0};
    mov.b64 %d0, {%r0, 7};
    mov.b128 wide, {%d0, -1};
    st.b128 [%out], wide;
    ld.global.v4.u32 {%r0, %r1, _, %r3}, [%out];
    st.v2.u32 [%out+16], {%r1, %r3};
    ld.s8 %d1, [%out+8];
    st.u64 [%out+24], %d1;
  )");
  EXPECT_EQ(output_word(0), 0x7'2222'1111U);
  EXPECT_EQ(output_word(2), 0xffffffff'00000007U);
  EXPECT_EQ(output_word(3), UINT64_MAX);
}

// The PTX manual says so under "atom". 0x00800000 is the smallest normal float, and anything less is
// subnormal.
TEST_F(Interpreter, AnAtomicFloatAddFlushesSubnormalsOnlyInGlobalMemory) {
  run_one_thread(R"(
    .reg .f32 old;
    .shared .b32 s;
    st.global.u64 [%out], 1;
    atom.global.add.f32 old, [%out], 0f00800000;
    st.global.u64 [%out+8], 0x80800001;
    red.add.f32 [%out+8], 0f00800000;
    st.shared.u32 [s], 1;
    red.shared.add.f32 [s], 0f00000002;
    ld.shared.u32 %d0, [s];
    st.global.u64 [%out+16], %d0;
  )");
  EXPECT_EQ(output_word(0), 0x0080'0000U) << "a subnormal input counts as zero";
  EXPECT_EQ(output_word(1), 0x8000'0000U) << "a negative subnormal result becomes -0";
  EXPECT_EQ(output_word(2), 3U);
}

TEST_F(Interpreter, IntegersConvertAsInC) {
  const auto for_each_type = [](auto visit) {
    visit("s8", std::int8_t{});
    visit("s16", std::int16_t{});
    visit("s32", std::int32_t{});
    visit("s64", std::int64_t{});
    visit("u8", std::uint8_t{});
    visit("u16", std::uint16_t{});
    visit("u32", std::uint32_t{});
    visit("u64", std::uint64_t{});
  };
  std::string body;
  std::vector<std::uint64_t> expected;
  for (const std::uint64_t bits : {0x8192'a3b4'c5d6'e7f8U, 0x7162'5344'b526'9708U, 0xf162'5344'3526'1788U}) {
    for_each_type([&]<class To>(const std::string& to, To /*type*/) {
      for_each_type([&]<class From>(const char* from, From /*type*/) {
        body += "mov.u64 %d0, " + std::to_string(bits) + "; cvt." + to + "." + from +
                " %d1, %d0; st.u64 [%out+" + std::to_string(8 * expected.size()) + "], %d1;\n";
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to extend
        expected.push_back(static_cast<std::uint64_t>(static_cast<To>(static_cast<From>(bits))));
      });
    });
  }
  run_one_thread(body);
  for (std::size_t index = 0; index < expected.size(); ++index)
    EXPECT_EQ(output_word(index), expected[index]) << "word " << index;
}

// In a coalesced access, the 32 lanes of a warp use consecutive addresses, and the interpreter takes a fast
// path.
TEST_F(Interpreter, CoalescedAccessesHandleVectorsAndSignedElements) {
  run_threads(32, R"(
    mad.wide.u32 %d0, %thread, 8, %out;
    neg.s32 %r0, %thread;
    st.global.v2.u32 [%d0], {%thread, %r0};
    mad.wide.u32 %d1, %thread, 4, %out;
    ld.global.s32 %d2, [%d1];
    st.u64 [%d0+256], %d2;
    mov.u64 %d3, %d0;
    ld.v2.u32 {%d3, %r1}, [%d3];
    st.v2.u32 [%d0+512], {%r1, %d3};
    mad.wide.s32 %d4, %r0, 8, %out;
    ld.u64 %d5, [%d4+248];
    st.u64 [%d0+768], %d5;
  )");
  for (std::uint64_t lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(output_word(lane), -lane << 32 | lane);
    EXPECT_EQ(output_word(32 + lane), lane % 2 == 0 ? lane / 2 : -(lane / 2));
    EXPECT_EQ(output_word(64 + lane), lane << 32 | (-lane & UINT32_MAX));
    EXPECT_EQ(output_word(96 + lane), output_word(31 - lane));
  }
}

TEST_F(Interpreter, ACoalescedStoreFaultsIfItsLastLaneIsOutOfBounds) {
  run_threads(32, "mad.wide.u32 %d0, %thread, 8, %out; st.global.u64 [%d0+1800], 1;");
  EXPECT_THAT(fault_message(), HasSubstr("outside all GPU memory"));
}

TEST_F(Interpreter, AMisalignedCoalescedLoadFaults) {
  run_threads(32, "mad.wide.u32 %d0, %thread, 8, %out; ld.global.u64 %d1, [%d0+4];");
  EXPECT_THAT(fault_message(), HasSubstr("misaligned"));
}

// A thread that spins on unchanged memory is parked: the GPU stops running it until that memory changes.
TEST_F(Interpreter, ACoalescedStoreWakesAParkedThread) {
  run_threads(64, R"(
    setp.ge.u32 %p0, %thread, 32;
    @%p0 bra spin;
    nanosleep.u32 50000;
    mad.wide.u32 %d0, %thread, 8, %out;
    st.global.u64 [%d0], 1;
    ret;
  spin:
    ld.volatile.u64 %d0, [%out+80];
    setp.eq.u64 %p1, %d0, 0;
    @%p1 bra spin;
  )");
  EXPECT_TRUE(is_reached(kernel_end_));
}

TEST_F(Interpreter, ACoalescedLoadTakesTheTimeOfOneLoad) {
  run_threads(32, "mad.wide.u32 %d0, %thread, 8, %out; ld.global.u64 %d1, [%d0];");
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(nanoseconds(scheduler_.now()), nanoseconds(profile.launch_latency + profile.global_load_time),
              20);
}

TEST_F(Interpreter, SetpAppliesItsBooleanOperatorAndWritesBothPredicates) {
  run_one_thread(R"(
    setp.lt.s32 %p0, -1, 1;
    setp.lt.and.u32 %p1|%p2, -1, 1, %p0;
    setp.eq.or.s32 %p3, 1, 2, !%p0;
    selp.u64 %d0, 1, 0, %p1;
    selp.u64 %d1, 1, 0, %p2;
    st.v2.u64 [%out], {%d0, %d1};
    @%p3 trap;
  )");
  EXPECT_EQ(output_word(0), 0U);
  EXPECT_EQ(output_word(1), 1U);
  EXPECT_EQ(fault_message(), "");
}

TEST_F(Interpreter, ABulkCopyCompletesWithoutACommitOrAWait) {
  run_one_thread(R"(
    .shared .align 16 .b8 tile[64];
    st.shared.u64 [tile+56], 99;
    cvta.shared.u64 %d0, tile;
    isspacep.shared %p0, %d0;
    @%p0 cp.async.bulk.global.shared::cta.bulk_group [%out+64], [%d0], 64;
  )");
  EXPECT_EQ(output_word(15), 99U);
}

TEST_F(Interpreter, ANamedBarrierWaitsOnlyForItsThreadCount) {
  run_threads(96, R"(
    setp.lt.u32 %p0, %thread, 32;
    setp.ge.u32 %p1, %thread, 64;
    @%p1 bra idle;
    @%p0 bra consume;
    nanosleep.u32 5000;
    st.u64 [%out], 8;
    bar.arrive 3, 64;
    ret;
  consume:
    bar.sync 3, 64;
    ld.u64 %d0, [%out];
    st.u64 [%out+8], %d0;
    ret;
  idle:
    ld.volatile.u64 %d0, [%out+8];
    setp.eq.u64 %p2, %d0, 0;
    @%p2 bra idle;
  )");
  EXPECT_EQ(output_word(1), 8U);
  EXPECT_TRUE(is_reached(kernel_end_));
}

TEST_F(Interpreter, InstructionsTakeTheTimesInTheProfile) {
  run_one_thread("ld.volatile.u64 %d0, [%out]; fence.acq_rel.sys; nanosleep.u32 1000;");
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(
      nanoseconds(scheduler_.now()),
      nanoseconds(profile.launch_latency + profile.global_load_time + profile.system_fence_time + 1us), 20);
  // The fixture adds two instructions before the body's three, and a `ret` after them.
  EXPECT_EQ(gpu_.counters().instructions, 6U);
}

TEST_F(Interpreter, AnUnknownModifierIsReportedAsNotImplemented) {
  run_one_thread("add.sat.s32 %r0, %r1, %r2;");
  EXPECT_THAT(fault_message(), HasSubstr("add.sat.s32 at test.ptx:7 is not implemented (the modifier .sat)"));
}

TEST_F(Interpreter, AStoreOutsideSharedMemoryFaults) {
  run_one_thread(".shared .b32 few[4]; st.shared.u32 [few+16], 1;");
  EXPECT_THAT(fault_message(), HasSubstr("outside the block's shared memory"));
}

TEST(PtxParser, ASyntaxErrorNamesItsLine) {
  EXPECT_THAT(
      [] { test::OneGpu().load_kernel(ptx::parse_module("k.ptx", kernel_with("add.u32 %r0 %r1;")), "test"); },
      ::testing::ThrowsMessage<ptx::Error>(HasSubstr("k.ptx:7: expected ','")));
}

// PTX is untrusted input. Each round replaces a few random characters of a valid kernel.
TEST(PtxParser, DamagedPtxIsRejectedOrFaultsWithoutCrashing) {
  std::string body = R"(
    .shared .b32 s[4];
    .local .b64 l[2];
  top:
    mov.b64 %d0, {%r0, %r1};
    st.local.u64 [l+8], %d0;
    shfl.sync.up.b32 %r0|%p0, %thread, 1, 0, -1;
    atom.shared.cas.b32 %r1, [s+4], 0, 1;
    bar.red.popc.u32 %r2, 0, !%p0;
    table: .branchtargets top, end;
    brx.idx 1, table;
  end:
    ld.v2.u32 {%r0, %r1}, [%out+8];
    div.s32 %r0, %r0, %r1;
  )";
  // Without the indentation, more of the damage falls on the instructions.
  const auto are_both_spaces = [](char left, char right) { return left == ' ' && right == ' '; };
  body.erase(std::unique(body.begin(), body.end(), are_both_spaces), body.end());
  std::mt19937_64 random(1);
  int rejected = 0;
  int faulted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = kernel_with(body);
    text.replace(random() % text.size(), random() % 4, text.substr(random() % text.size(), random() % 4));
    try {
      test::OneGpu gpu;
      const auto kernel = gpu.load_kernel(ptx::parse_module("test.ptx", text), "test");
      gpu.context_.submit(RunKernel{.kernel = kernel,
                                    .shape = {.block = {40, 1, 1}},
                                    .parameters = std::vector<std::byte>(kernel->parameter_bytes)});
      gpu.scheduler_.run(200);
      if (gpu.context_.fault()) ++faulted;
    } catch (const ptx::Error&) {
      ++rejected;
    }
  }
  EXPECT_GT(rejected, 100);
  EXPECT_GT(faulted, 100);
}

// 1.0625 (0x3f88) squared lies exactly between the bf16 values 0x3f90 and 0x3f91. So an addend of 2^-100
// (0x0d80) or of -2^-100 (0x8d80) decides which way the result rounds, unless the product was rounded first.
TEST_F(Interpreter, FmaOfBfloatsRoundsOnlyOnce) {
  run_one_thread(R"(
    .reg .b16 factor, tiny, result;
    mov.b16 factor, 0x3f88;
    mov.b16 tiny, 0x0d80;
    fma.rn.bf16 result, factor, factor, tiny;
    st.global.b16 [%out], result;
    mov.b16 tiny, 0x8d80;
    fma.rn.bf16 result, factor, factor, tiny;
    st.global.b16 [%out+8], result;
  )");
  EXPECT_EQ(output_word(0), 0x3f91U);
  EXPECT_EQ(output_word(1), 0x3f90U);
}

}  // namespace
}  // namespace verbatim::gpu
