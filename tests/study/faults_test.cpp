// Injects each kind of fault into each kind of fabric, and checks what happens to the flows.
#include <gmock/gmock.h>

#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

using ::testing::HasSubstr;

const std::string kScenario = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 4}, link: {rate: 100G}, routing: ecmp}
nic: {profile: ideal, congestion_control: none, ack_timeout: 10}
workloads: [{name: w, run_on: model, size: 4MB, flows: [{src: 0, dst: 4}, {src: 1, dst: 5}, {src: 2, dst: 6}, {src: 3, dst: 7}]}]
)";

// The parameter is the kind of fabric.
class Fault : public ::testing::TestWithParam<std::string> {
 protected:
  static study::Result run_with_fault(const std::string& fault, const std::string& setting = "seed=1") {
    return simulate(kScenario, {"fabric.kind=" + GetParam(), "faults=[{" + fault + "}]", setting});
  }
};

TEST_P(Fault, FlowsAvoidADeadSwitchAfterTheRerouteDelay) {
  const study::Result rerouted_at_once = run_with_fault("at: 20us, switch_down: spine0");
  const study::Result rerouted_late =
      run_with_fault("at: 20us, switch_down: spine0", "fabric.reroute_delay=20ms");
  EXPECT_EQ(rerouted_at_once.status, study::kPass);
  EXPECT_EQ(rerouted_late.status, study::kPass);
  // Nearly all of the 16 MB must cross the remaining spine, at 100 Gb/s. The bound, in nanoseconds, leaves
  // some margin by assuming 15 MB at 115 Gb/s.
  EXPECT_GT(metric(rerouted_at_once, Metric::kFctMax), 15e6 * 8 / 115);
  EXPECT_LT(metric(rerouted_at_once, Metric::kFctMax), 10e6);
  EXPECT_GT(metric(rerouted_late, Metric::kFctMax), 20e6);
  EXPECT_GT(metric(rerouted_late, Metric::kDrops), metric(rerouted_at_once, Metric::kDrops));
}

TEST_P(Fault, ADeadHostFailsOnlyItsOwnFlow) {
  const study::Result result = run_with_fault("at: 20us, host_down: host5");
  EXPECT_EQ(metric(result, Metric::kFlowsCompleted), 3);
  EXPECT_EQ(result.flows[1].status, "retry_exc_err");
  EXPECT_THAT(findings_text(result, "error-completion"), HasSubstr("at leaf1, because its link was down"));
}

TEST_P(Fault, ASlowLinkLimitsTheRateOfItsFlow) {
  const study::Result result = run_with_fault("link: [host4, leaf1], rate: 10G", "nic.ack_timeout=14");
  // NVLink adds 32 bytes to each 256. 1.015 lies between the ratios of InfiniBand (1.007) and RoCE (1.020).
  const double wire_to_payload_ratio = GetParam() == "nvlink" ? 288 / 256.0 : 1.015;
  constexpr double kPayloadTimeUs = 4e6 * 8 / 10e3;  // 4 MB at 10 Gb/s.
  EXPECT_NEAR(completion_time_us(result.flows[0]), kPayloadTimeUs * wire_to_payload_ratio, 100);
  EXPECT_EQ(metric(result, Metric::kDrops), 0);
}

TEST_P(Fault, CorruptPacketsAreDroppedAndRetransmitted) {
  const study::Result result = run_with_fault("link: [leaf0, spine0], corruption: 0.001");
  EXPECT_EQ(result.status, study::kPass);
  EXPECT_GT(metric(result, Metric::kDrops), 0);
  EXPECT_GT(metric(result, Metric::kRetransmits), 0);
}
INSTANTIATE_TEST_SUITE_P(, Fault, ::testing::Values("roce", "infiniband", "voq", "nvlink"),
                         [](const auto& test) { return test.param; });

TEST(StaticRoute, SendsAFlowThroughTheChosenSpine) {
  constexpr std::uint32_t kFirstSpineNode = 8 + 2;  // Spines are numbered after the 8 hosts and the 2 leaves.
  for (const std::uint32_t spine : {0, 1}) {
    const std::string route =
        "{static_route: {switch: leaf0, to: 4, via: spine" + std::to_string(spine) + "}}";
    EXPECT_EQ(simulate(kScenario, {"faults=[" + route + "]"}).flows[0].path.at(1), kFirstSpineNode + spine);
  }
}

TEST(StaticRoute, ARoutingLoopIsNamedInTheFinding) {
  const study::Result result = simulate(
      kScenario, {"workloads.w.size=8", "faults=[{static_route: {switch: leaf1, to: 4, via: spine0}}]"});
  EXPECT_THAT(findings_text(result, "error-completion"), HasSubstr("the routes form a loop"));
}

}  // namespace
}  // namespace verbatim::test
