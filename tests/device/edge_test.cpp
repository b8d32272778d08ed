// Tests edge cases of gdaki's datapath. The cases are in tests/programs/gdaki/edge_cases.cu.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Edge : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  Outcome expect_case_passes(const std::string& case_name, const std::string& flags = "") const {
    Outcome outcome = run_on_two_ranks("edge_cases", case_name, flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }
};
using LongEdge = Edge;

// These flags select the transports `peer` (two GPUs of one host) and `self` (one rank, which is its own
// partner). Without them the ranks use `rc`, which goes through the NIC.
const std::string kPeerTransport = "--set host.gpus=2";
const std::string kSelfTransport = "--set 'workloads.0.ranks=[0]'";

TEST_F(Edge, EveryWaitMeetsItsDeadlineAndLeavesTheQueueUsable) {
  expect_case_passes("deadlines", "--set 'faults=[{link_down: [host2, switch0], for: 1ms}]'");
}

TEST_F(Edge, ADeadlineEndsAWaitBehindSlotsThatAreNeverFilled) { expect_case_passes("abandoned_slot"); }

TEST_F(Edge, EveryTransportReportsInvalidRequestsAsTheNicDoes) {
  for (const std::string& flags : {std::string(), kPeerTransport, kSelfTransport})
    expect_case_passes("invalid_requests", flags);
}

TEST_F(Edge, CallsThatNeedAMissingFeatureReturnAnError) { expect_case_passes("missing_features"); }

TEST_F(Edge, ReceivesSurviveTheIndexWrap) {
  for (const std::string& flags : {std::string(), kPeerTransport})
    expect_case_passes("receive_index_wrap", flags);
}

TEST_F(Edge, DestroyedWindowsFreeTheirSlotsAndBecomeInaccessible) {
  EXPECT_THAT(expect_case_passes("many_windows", kSelfTransport).out, HasSubstr("at most 64 windows"));
}

// A message holds at most 1 GiB, so one thread's put of just over 2 GiB is three writes and a signal. A
// second thread posts an empty write and a signal. That makes six WQEs.
TEST_F(Edge, APutMayExceedTwoGibibytes) { EXPECT_EQ(expect_case_passes("huge_put").metric("wqes"), 6); }
TEST_F(LongEdge, AGetMayExceedTwoGibibytes) { EXPECT_EQ(expect_case_passes("huge_get").metric("wqes"), 4); }

TEST_F(Edge, APutCostsNoMoreThanInGpunetio) {
  const Outcome outcome = shell(source_path("bench/compare-puts") + " " + build_path(""));
  if (outcome.out.starts_with("skipped")) GTEST_SKIP() << outcome.out;
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("gpunetio +shared +512"));
}

}  // namespace
}  // namespace verbatim::test
