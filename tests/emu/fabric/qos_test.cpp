// How classes share a port, and what congestion control adds.
#include <gmock/gmock.h>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"
#include "tests/support/testbed.hpp"

namespace verbatim::test {
namespace {

const std::string kTwoClasses = R"(
fabric: {topology: {kind: star, hosts: 3}, switch: {buffer: 2MB}}
nic: {profile: ideal, congestion_control: none}
workloads: [{name: w, run_on: model, size: 1GB, flows: [{src: 1, dst: 0, class: 1}, {src: 2, dst: 0, class: 4}]}]
)";

class Qos : public ::testing::TestWithParam<std::string> {
 protected:
  // Of the first class.
  static double share(const std::string& qos) {
    const std::vector<double> rates =
        Testbed(kTwoClasses, {"fabric.kind=" + GetParam(), "fabric.qos=" + qos}).rates(100us, 600us);
    EXPECT_GT(rates[1] + rates[2], 385);
    return rates[1] / (rates[1] + rates[2]);
  }
};

TEST_P(Qos, ClassesShareAPortByWeightOrStrictly) {
  EXPECT_NEAR(share("{}"), 0.5, 0.01);
  EXPECT_NEAR(share("{weights: {1: 20, 4: 80}}"), 0.2, 0.01);
  EXPECT_NEAR(share("{strict: [1]}"), 1, 0.01);
  EXPECT_NEAR(share("{strict: [1, 4]}"), 0, 0.01);
}

// A built-in flow of class c has DSCP 8 c + 2 and service level c.
TEST_P(Qos, MapsChooseTheQueue) {
  EXPECT_NEAR(share("{dscp: {10: 5}, service_levels: {1: 5}, weights: {5: 75, 4: 25}}"), 0.75, 0.01);
}
INSTANTIATE_TEST_SUITE_P(, Qos, ::testing::Values("roce", "infiniband", "voq"),
                         [](const auto& test) { return test.param; });

// The finding of Gran et al. (2010): the victim gets its link back, and the incast keeps most of its own.
TEST(InfiniBandCongestionControl, FreesTheVictimAndSharesTheBottleneck) {
  const auto rates = [](const std::string& control) {
    return Testbed(R"(
fabric: {kind: infiniband, topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 5}}
workloads:
  - {name: incast, run_on: model, pattern: incast, to: 5, ranks: [0, 1, 6, 7, 8], size: 1GB}
  - {name: victim, run_on: model, flows: [{src: 2, dst: 9, size: 1GB}]}
)",
                   {"nic.congestion_control=" + control, "fabric.uplink.rate=800G"})
        .rates(1ms, 5ms);
  };
  EXPECT_LT(rates("none")[2], 100);
  const std::vector<double> controlled = rates("ibcc");
  EXPECT_GT(controlled[2], 350);
  for (const int sender : {0, 1, 6, 7, 8}) EXPECT_NEAR(controlled[sender], 397.0 / 5, 10) << sender;
}

// Go-back-N repeats a round trip's worth for each loss, and selective repeat one packet.
TEST(Recovery, SelectiveRepeatResendsLittleMoreThanWasLost) {
  const auto run = [](const std::string& recovery) {
    return simulate(R"(
fabric: {topology: {kind: star, hosts: 2}, link: {delay: 2us}, pfc: false}
nic: {ack_timeout: 6}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 100MB}]}]
faults: [{link: [host0, switch0], loss: 0.002}]
)",
                    {"nic.recovery=" + recovery});
  };
  const study::Result all = run("go_back_n");
  const study::Result some = run("selective_repeat");
  EXPECT_GT(metric(some, Metric::kDrops), 30);
  EXPECT_GT(metric(all, Metric::kRetransmits), 50 * metric(all, Metric::kDrops));
  EXPECT_LT(metric(some, Metric::kRetransmits), 2 * metric(some, Metric::kDrops));
  EXPECT_GT(metric(some, Metric::kGoodput), 370);
}

class Spraying : public CommandTest {};

TEST_F(Spraying, PlacesPacketsThatOvertakeAndResendsNone) {
  const Outcome outcome = run(R"(
fabric:
  routing: spray
  topology:
    links: [[host0, leaf0], [host1, leaf1], [leaf0..1, spine0], {link: [leaf0..1, spine1], delay: 5us}]
workloads: [{name: w, run_on: cpu, flows: [{src: 0, dst: 1, size: 20MB}]}]
expect: [retransmits == 0, bytes_verified == 20MB, goodput > 350Gbps]
)");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

}  // namespace
}  // namespace verbatim::test
