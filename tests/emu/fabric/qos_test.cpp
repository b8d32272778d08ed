// Tests how traffic classes share a port, and the effects of congestion control, selective repeat and
// spraying. A class is a scenario's word for the priority of a flow's packets. Spraying spreads the packets
// of one connection over all shortest paths.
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

// The parameter is the kind of fabric.
class Qos : public ::testing::TestWithParam<std::string> {
 protected:
  // The share of the receiver's port that class 1 gets, with this value of `fabric.qos`.
  static double first_class_share(const std::string& qos) {
    const std::vector<double> gbps =
        Testbed(kTwoClasses, {"fabric.kind=" + GetParam(), "fabric.qos=" + qos}).measure_gbps(100us, 600us);
    EXPECT_GT(gbps[1] + gbps[2], 385);
    return gbps[1] / (gbps[1] + gbps[2]);
  }
};

TEST_P(Qos, ClassesShareAPortByWeightOrStrictly) {
  EXPECT_NEAR(first_class_share("{}"), 0.5, 0.01);
  EXPECT_NEAR(first_class_share("{weights: {1: 20, 4: 80}}"), 0.2, 0.01);
  EXPECT_NEAR(first_class_share("{strict: [1]}"), 1, 0.01);
  EXPECT_NEAR(first_class_share("{strict: [1, 4]}"), 0, 0.01);
}

// A flow of class c has DSCP 8 * c + 2 and service level c. So both maps move class 1 into queue 5.
TEST_P(Qos, TheDscpAndServiceLevelMapsChooseTheQueue) {
  EXPECT_NEAR(first_class_share("{dscp: {10: 5}, service_levels: {1: 5}, weights: {5: 75, 4: 25}}"), 0.75,
              0.01);
}
INSTANTIATE_TEST_SUITE_P(, Qos, ::testing::Values("roce", "infiniband", "voq"),
                         [](const auto& test) { return test.param; });

// Gran et al. (2010) found that the victim flow gets its bandwidth back, and that the incast keeps most of
// its own. A victim is a flow that congestion slows although it does not use the congested link.
TEST(InfiniBandCongestionControl, FreesTheVictimAndSharesTheBottleneck) {
  constexpr int kVictim = 2;
  const auto gbps_with = [](const std::string& control) {
    return Testbed(R"(
fabric: {kind: infiniband, topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 5}}
workloads:
  - {name: incast, run_on: model, pattern: incast, to: 5, ranks: [0, 1, 6, 7, 8], size: 1GB}
  - {name: victim, run_on: model, flows: [{src: 2, dst: 9, size: 1GB}]}
)",
                   {"nic.congestion_control=" + control, "fabric.uplink.rate=800G"})
        .measure_gbps(1ms, 5ms);
  };
  EXPECT_LT(gbps_with("none")[kVictim], 100);
  const std::vector<double> with_ibcc = gbps_with("ibcc");
  EXPECT_GT(with_ibcc[kVictim], 350);
  // The five senders share one link, which carries 397 Gb/s of payload.
  for (const int sender : {0, 1, 6, 7, 8}) EXPECT_NEAR(with_ibcc[sender], 397.0 / 5, 10) << sender;
}

// For each loss, go-back-N resends a round trip's worth of packets. Selective repeat resends one packet.
TEST(Recovery, SelectiveRepeatResendsLittleMoreThanWasLost) {
  const auto run_with = [](const std::string& recovery) {
    return simulate(R"(
fabric: {topology: {kind: star, hosts: 2}, link: {delay: 2us}, pfc: false}
nic: {ack_timeout: 6}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 100MB}]}]
faults: [{link: [host0, switch0], loss: 0.002}]
)",
                    {"nic.recovery=" + recovery});
  };
  const study::Result go_back_n = run_with("go_back_n");
  const study::Result selective_repeat = run_with("selective_repeat");
  EXPECT_GT(metric(selective_repeat, Metric::kDrops), 30);
  EXPECT_GT(metric(go_back_n, Metric::kRetransmits), 50 * metric(go_back_n, Metric::kDrops));
  EXPECT_LT(metric(selective_repeat, Metric::kRetransmits), 2 * metric(selective_repeat, Metric::kDrops));
  EXPECT_GT(metric(selective_repeat, Metric::kGoodput), 370);
}

class Spraying : public CommandTest {};

TEST_F(Spraying, ReorderedPacketsArePlacedAndNotResent) {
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
