// Tests two shortcuts of the virtual GPU. A thread that spins on unchanged memory is parked, which means that
// it is not run until that memory changes. And the iterations of a loop that only counts are skipped, which
// must change no result. See emu/gpu/sm/spin_detector.hpp and emu/gpu/sm/loop_counters.hpp.
// ptx_kernel_fixture.hpp declares the registers that the PTX below uses.
#include <gtest/gtest.h>

#include "tests/emu/gpu/ptx_kernel_fixture.hpp"

namespace verbatim::gpu {
namespace {

class ThreadParking : public PtxKernelFixture {};

TEST_F(ThreadParking, ASpinningThreadIsParkedUntilItsWordChanges) {
  // Two nested loops, a sleep, a vote and a store to local memory: none of these prevents parking.
  run_threads(64, R"(
    .local .b32 dummy;
  outer:
    mov.u64 %d1, %out;
    mov.u64 %d2, 0;
    add.u64 %d3, %out, 24;
  inner:
    ld.relaxed.gpu.u64 %d0, [%d1];
    or.b64 %d2, %d2, %d0;
    add.u64 %d1, %d1, 8;
    setp.lt.u64 %p0, %d1, %d3;
    @%p0 bra inner;
    nanosleep.u32 100;
    st.local.u32 [dummy], 1;
    setp.eq.u64 %p1, %d2, 0;
    vote.sync.all.pred %p1, %p1, -1;
    @%p1 bra outer;
  )");
  ASSERT_TRUE(scheduler_.empty());
  // There is one entry for each of the two warps.
  ASSERT_EQ(gpu_.stuck_threads().size(), 2U);
  EXPECT_EQ(gpu_.stuck_threads()[1].first_thread.thread, 32U);
  // The loop reads words 0 to 2, so a store to word 3 must not wake it.
  ASSERT_TRUE(space_.store(output_ + 24, 1));
  EXPECT_TRUE(scheduler_.empty());
  ASSERT_TRUE(space_.store(output_ + 16, 1));
  scheduler_.run(kMaxEvents);
  EXPECT_TRUE(is_reached(kernel_end_));
}

// A compiler may put the basic blocks of a loop in any order, so a backward branch need not follow a load.
TEST_F(ThreadParking, ALoopWithSeveralBackwardBranchesIsParked) {
  run_one_thread(R"(
    bra third;
  first:
    bra third;
  second:
    bra first;
  third:
    ld.volatile.u64 %d0, [%out];
    setp.eq.u64 %p0, %d0, 0;
    @%p0 bra second;
  )");
  EXPECT_TRUE(scheduler_.empty());
  EXPECT_EQ(gpu_.stuck_threads().size(), 1U);
}

TEST_F(ThreadParking, ALoopThatReadsAClockIsNeverParked) {
  run_one_thread(R"(
  wait:
    ld.volatile.u64 %d0, [%out];
    mov.u64 %d1, %globaltimer;
    setp.lt.u64 %p0, %d1, 200000;
    mov.u64 %d1, 0;
    @%p0 bra wait;
  )");
  EXPECT_TRUE(is_reached(kernel_end_));
  EXPECT_NEAR(nanoseconds(scheduler_.now()), 200'000, 200);
}

// Each iteration has a load and four other instructions. Without skipping, the loop would need ten times
// kMaxEvents.
TEST_F(ThreadParking, SkippedIterationsStillAdvanceCountersAndTime) {
  run_one_thread(R"(
    mov.u32 %r0, 1000000;
    mov.u64 %d1, 0;
  count:
    ld.volatile.u64 %d0, [%out];
    add.u64 %d1, %d1, 3;
    add.s32 %r0, %r0, -1;
    setp.gt.s32 %p0, %r0, -5;
    @%p0 bra count;
    st.u64 [%out+8], %d1;
  )");
  ASSERT_TRUE(is_reached(kernel_end_));
  EXPECT_EQ(output_word(1), 3 * 1'000'005U);
  const Profile& profile = gpu_.profile();
  EXPECT_NEAR(
      nanoseconds(scheduler_.now()),
      nanoseconds(profile.launch_latency + 1'000'005 * (profile.memory_issue_time + profile.global_load_time +
                                                        4 * profile.arithmetic_time)),
      50);
}

// The three lanes start from different counts. %r0 counts up through 0, %r1 counts the times that the low 16
// bits of %r0 are zero, %r2 is reset at 70,000, and %r3 counts those resets.
TEST_F(ThreadParking, SkippingKeepsMaskedResetAndWrappingCountersCorrect) {
  run_threads(3, R"(
    mad.lo.u32 %r0, %thread, 1000, 0xfffe0000;
    mov.u32 %r1, 0;
    mov.u32 %r2, 0;
    mov.u32 %r3, 0;
    mov.u64 %d1, 0;
  iteration:
    ld.volatile.u64 %d0, [%out];
    add.u32 %r0, %r0, 1;
    and.b32 %r4, %r0, 0xffff;
    setp.eq.u32 %p0, %r4, 0;
    @%p0 add.u32 %r1, %r1, 1;
    add.u32 %r2, %r2, 1;
    setp.ge.u32 %p1, %r2, 70000;
    selp.b32 %r2, 0, %r2, %p1;
    @%p1 add.u32 %r3, %r3, 1;
    cvt.s64.s32 %d2, %r0;
    add.u64 %d1, %d1, 1;
    setp.lt.s64 %p2, %d2, 200000;
    @%p2 bra iteration;
    mad.wide.u32 %d3, %thread, 32, %out;
    st.u32 [%d3+8], %r1;
    st.u32 [%d3+16], %r2;
    st.u32 [%d3+24], %r3;
    st.u64 [%d3+32], %d1;
  )");
  ASSERT_TRUE(is_reached(kernel_end_));
  for (std::uint64_t lane = 0; lane < 3; ++lane) {
    const std::uint64_t iterations = 200'000 + 0x20000 - 1000 * lane;
    EXPECT_EQ(output_word(4 * lane + 1), 5U);  // The multiples of 65,536 from -65,536 to 196,608.
    EXPECT_EQ(output_word(4 * lane + 2), iterations % 70'000);
    EXPECT_EQ(output_word(4 * lane + 3), iterations / 70'000);
    EXPECT_EQ(output_word(4 * lane + 4), iterations);
  }
}

TEST_F(ThreadParking, ALoopThatOnlyCountsIsParkedAndKeepsCounting) {
  run_one_thread(R"(
    mov.u64 %d1, 0;
  spin:
    ld.volatile.u64 %d0, [%out];
    add.u64 %d1, %d1, 1;
    setp.eq.u64 %p0, %d0, 0;
    @%p0 bra spin;
    st.u64 [%out+8], %d1;
  )");
  ASSERT_TRUE(scheduler_.empty());
  scheduler_.advance_to(1s);
  ASSERT_TRUE(space_.store(output_, 1));
  scheduler_.run(100);
  const Profile& profile = gpu_.profile();
  const Time iteration_time =
      profile.memory_issue_time + profile.global_load_time + 3 * profile.arithmetic_time;
  EXPECT_NEAR(static_cast<double>(output_word(1)),
              static_cast<double>((1s - profile.launch_latency) / iteration_time), 2);
}

TEST_F(ThreadParking, ALoopWhoseCounterIsAnAddressIsNotSkipped) {
  ASSERT_TRUE(space_.store(output_ + 1600, 1));
  run_one_thread(R"(
    mov.u64 %d1, %out;
  scan:
    add.u64 %d1, %d1, 8;
    ld.volatile.u64 %d0, [%d1];
    setp.eq.u64 %p0, %d0, 0;
    @%p0 bra scan;
    st.u64 [%out], %d1;
  )");
  EXPECT_EQ(output_word(0), output_ + 1600);
}

TEST_F(ThreadParking, ASpinningLaneDoesNotStarveAnotherLaneOfItsWarp) {
  run_threads(2, R"(
    setp.eq.u32 %p0, %thread, 1;
    @%p0 bra set;
  spin:
    ld.volatile.u64 %d0, [%out];
    add.u32 %r0, %r0, 1;
    setp.eq.u64 %p1, %d0, 0;
    @%p1 bra spin;
    ret;
  set:
    st.volatile.u64 [%out], 1;
  )");
  EXPECT_TRUE(is_reached(kernel_end_));
}

TEST_F(ThreadParking, ASignedComparisonIsReportedWithTheRelationThatEndsTheLoop) {
  ASSERT_TRUE(space_.store(output_, std::int32_t{-1}));
  run_one_thread(R"(
  wait:
    ld.volatile.s32 %r0, [%out];
    setp.lt.s32 %p0, %r0, 5;
    @%p0 bra wait;
  )");
  EXPECT_EQ(gpu_.stuck_threads().at(0).polled_words.at(0).relation, ">=");
}

}  // namespace
}  // namespace verbatim::gpu
