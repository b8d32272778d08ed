#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Edge : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  Outcome passes(const std::string& which, const std::string& flags = "") const {
    Outcome outcome = run_pair("edge_cases", which, flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }
};
using LongEdge = Edge;

const std::string kPeers = "--set host.gpus=2";
const std::string kAlone = "--set 'workloads.0.ranks=[0]'";

TEST_F(Edge, EveryWaitKeepsItsDeadlineAndLeavesTheQueueWhole) {
  passes("deadlines", "--set 'faults=[{link_down: [host2, switch0], for: 1ms}]'");
}

TEST_F(Edge, ADeadlineEndsAWaitBehindSlotsThatAreNeverFilled) { passes("abandoned"); }

TEST_F(Edge, EveryTransportReportsMistakesAsTheNicDoes) {
  for (const std::string& flags : {std::string(), kPeers, kAlone}) passes("mistakes", flags);
}

TEST_F(Edge, AQueueSaysWhatItLacks) { passes("missing"); }

TEST_F(Edge, ReceivesSurviveTheIndexWrap) {
  for (const std::string& flags : {std::string(), kPeers}) passes("receive_wrap", flags);
}

TEST_F(Edge, WindowsComeAndGo) {
  EXPECT_THAT(passes("windows", kAlone).out, HasSubstr("at most 64 windows"));
}

// Three writes and a signal for one thread, and an empty write and a signal for the other.
TEST_F(Edge, APutMayExceedTwoGibibytes) { EXPECT_EQ(passes("huge_put").metric("wqes"), 6); }
TEST_F(LongEdge, AGetMayExceedTwoGibibytes) { EXPECT_EQ(passes("huge_get").metric("wqes"), 4); }

TEST_F(Edge, PutNeedsNoMoreThanGpunetios) {
  const Outcome outcome = shell(source_path("bench/compare-puts") + " " + build_path(""));
  if (outcome.out.starts_with("skipped")) GTEST_SKIP() << outcome.out;
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("gpunetio +shared +512"));
}

}  // namespace
}  // namespace verbatim::test
