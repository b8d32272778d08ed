// Runs small scenarios of `model` ranks from end to end, and checks their flows, metrics and verdicts. A
// `model` rank runs inside the simulator, and sends sizes without data.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kTwoLeaves = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}, link: {rate: 100Gbps}}
workloads:
  - {name: far, flows: [{src: 0, dst: 2, size: 5MB}], run_on: model}
  - {name: near, flows: [{src: 3, dst: 2, size: 4KB, start: 1ms}], run_on: model}
)";
constexpr double kAckTimeoutNs = 4096.0 * 16384;  // The default is 4.096 us * 2^14.
constexpr std::uint32_t kFirstSpineNode = 6;      // Spines are numbered after the 4 hosts and the 2 leaves.

TEST(Run, FlowsStartOnTimeAndHaveMetricsOfTheirOwn) {
  const study::Result result = simulate(
      kTwoLeaves, {"expect=[near.fct_max < 10us, far.fct_max < 10us, near.wqes == 2, data_errors == 0]"});
  EXPECT_EQ(result.flows[1].start, Time(1ms));
  EXPECT_EQ(result.flows[0].path.size(), 3U);
  // `far` sends 1221 packets over 4 links, and `near` sends one packet over 2 links.
  EXPECT_EQ(metric(result, Metric::kDataPacketHops), 1221 * 4 + 2);
  EXPECT_EQ(result.status, study::kFail);
  EXPECT_THAT(result.failure_reasons,
              ElementsAre("`far.fct_max < 10us` does not hold", "`data_errors == 0` was not measured"));
}

TEST(Run, AFlowResumesAfterAnOutageWhenItsAckTimeoutExpires) {
  const study::Result result =
      simulate(kTwoLeaves, {"faults=[{after: {host: 0, sent: 1MB}, link_down: [host0, leaf0], for: 2ms}]"});
  EXPECT_EQ(result.status, study::kPass);
  // The first megabyte is not sent again.
  EXPECT_NEAR(result.workloads[0].metrics[Metric::kRetransmits].value_or(0), 4e6 / 4096, 60);
  // Without the outage, 5 MB take about 410 us at 100 Gb/s.
  EXPECT_NEAR(metric(result, Metric::kFctMax), kAckTimeoutNs + 410e3, 20e3);
  EXPECT_EQ(result.workloads[1].metrics[Metric::kDrops], 0);
}

TEST(Run, AFlowIsReroutedAroundADeadUplink) {
  const std::uint32_t spine = simulate(kTwoLeaves).flows[0].path.at(1) - kFirstSpineNode;
  const study::Result result =
      simulate(kTwoLeaves, {"faults=[{at: 100us, link_down: [leaf0, spine" + std::to_string(spine) + "]}]"});
  EXPECT_EQ(result.status, study::kPass);
  EXPECT_EQ(result.flows[0].path.at(1) - kFirstSpineNode, 1 - spine);
  EXPECT_GT(metric(result, Metric::kDrops), 0);
  EXPECT_LT(metric(result, Metric::kFctMax), 450e3);
}

TEST(Run, ADeadLinkFailsOnlyItsOwnFlowAndAnExpectationCanAllowThat) {
  const std::string fault = "faults=[{at: 100us, link_down: [host0, leaf0]}]";
  const study::Result result = simulate(kTwoLeaves, {fault});
  EXPECT_THAT(result.failure_reasons, ElementsAre("1 flow(s) of far did not complete"));
  EXPECT_EQ(result.flows[0].status, "retry_exc_err");
  EXPECT_EQ(result.flows[1].status, "ok");
  EXPECT_EQ(simulate(kTwoLeaves, {fault, "expect=[far.flows_failed == 1]"}).status, study::kPass);
  EXPECT_EQ(simulate(kTwoLeaves, {fault, "expect=[near.flows_failed == 0]"}).status, study::kFail);
}

TEST(Run, AFaultThatNeverFiresFailsTheRun) {
  for (const std::string when : {"at: 50ms", "after: {host: 1, sent: 1B}"}) {
    const std::string fault = "faults=[{" + when + ", link_down: [host0, leaf0]}]";
    const study::Result result = simulate(kTwoLeaves, {fault});
    EXPECT_THAT(result.failure_reasons, ElementsAre("finding fault-not-fired"));
    EXPECT_THAT(result.findings.at(0).message, HasSubstr("faults.0"));
    EXPECT_EQ(simulate(kTwoLeaves, {fault, "rules.fault-not-fired=warn"}).status, study::kPass);
  }
}

TEST(Run, PacketLossStopsWhenItsFaultEnds) {
  const auto drops = [](const std::string& duration_key) {
    return metric(simulate(kTwoLeaves, {"faults=[{link: [host0, leaf0], loss: 5%" + duration_key + "}]"}),
                  Metric::kDrops);
  };
  EXPECT_GT(drops(", for: 50us"), 0);
  EXPECT_LT(drops(", for: 50us"), drops("") / 4);
}

TEST(Run, AClassWithoutPfcDropsPackets) {
  const std::string scenario = R"(
fabric: {topology: {kind: star, hosts: 9}, switch: {buffer: 2MiB}, pfc: {priorities: [3]}, ecn: false}
workloads: [{pattern: incast, size: 2MB, run_on: model}])";
  EXPECT_EQ(metric(simulate(scenario), Metric::kDrops), 0);
  const study::Result lossy = simulate(scenario, {"workloads.0.class=1"});
  EXPECT_GT(metric(lossy, Metric::kDrops), 0);
  EXPECT_EQ(metric(lossy, Metric::kPfcPauses), 0);
}

TEST(Run, EachSeedGivesADifferentPermutationOfAllRanks) {
  const std::string scenario =
      "fabric: {topology: {kind: fat_tree, k: 4}}\nworkloads: [{pattern: permutation, size: 100KB, run_on: "
      "model}]";
  std::set<std::vector<std::uint32_t>> pairings;
  for (int seed = 1; seed <= 10; ++seed) {
    const study::Result result = simulate(scenario, {"seed=" + std::to_string(seed)});
    std::vector<std::uint32_t> peers;
    for (const study::FlowResult& flow : result.flows) {
      ASSERT_NE(flow.destination, flow.source);
      peers.push_back(flow.destination.value_or(0));
    }
    ASSERT_EQ(std::set(peers.begin(), peers.end()).size(), 16U);
    ASSERT_EQ(metric(result, Metric::kFlowsCompleted), 16);
    pairings.insert(peers);
  }
  EXPECT_EQ(pairings.size(), 10U);
}

// W2 is the benchmark scenario in bench/w2/. The simulators ns-3 and htsim count the same hops for its
// topology and flow files. A hop is one data packet crossing one link.
TEST(Run, BenchmarkW2HasTheSameHopCountAsOtherSimulators) {
  const study::Result result =
      study::run(study::load_scenario(VERBATIM_SOURCE_DIR "/bench/w2/scenario.yaml"));
  EXPECT_EQ(result.status, study::kPass);
  EXPECT_EQ(metric(result, Metric::kDataPacketHops), 360'882);
}

TEST(LongRun, LosslessFabricsDropNothingOverManySeeds) {
  const std::string scenario = R"(
fabric: {topology: {kind: fat_tree, k: 4}, switch: {buffer: 600KB}}
workloads:
  - {pattern: incast, size: 1MB, run_on: model}
  - {pattern: permutation, size: 3MB, run_on: model, class: 4})";
  for (int seed = 1; seed <= 300; ++seed) {
    const study::Result result = simulate(
        scenario,
        {"seed=" + std::to_string(seed), seed % 2 == 0 ? "fabric.ecn=false" : "fabric.ecn.kmin=20KB"});
    ASSERT_EQ(result.status, study::kPass) << "seed " << seed;
    ASSERT_EQ(metric(result, Metric::kDrops), 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace verbatim::test
