#include <set>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class InfiniBand : public CommandTest {
 protected:
  Outcome simulate(const std::string& fabric, const std::string& workload) const {
    Outcome outcome =
        run("fabric: {kind: infiniband, " + fabric + "}\nnic: {profile: ideal}\nworkloads: [{name: w, " +
            workload + "}]\nexpect: [drops == 0, retransmits == 0]\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }
};

constexpr const char* kOneFlow = "pattern: flows, run_on: model, flows: [{src: 0, dst: 1, size: 100MB}]";

// A full packet has 26 bytes of headers and two delimiters, and takes 65 credits.
TEST_F(InfiniBand, AFlowRunsAtTheWiresRateOrAtBufferOverRoundTrip) {
  EXPECT_NEAR(simulate("topology: back_to_back", kOneFlow).metric("goodput_gbps"), 400.0 * 4096 / 4124, 0.5);
  const double round_trip_ns = 2 * 5000 + 4124 * 8 / 400.0;
  const double expected = 8 * 4096 * 8 / round_trip_ns;
  EXPECT_NEAR(simulate("topology: back_to_back, link: {delay: 5us}, credits: {buffer: " +
                           std::to_string(8 * 65 * 64) + "}",
                       kOneFlow)
                  .metric("goodput_gbps"),
              expected, 0.01 * expected);
}

// Three switches add their latency, but no packet's length.
TEST_F(InfiniBand, SwitchesCutThrough) {
  const double expected_ns = 2 * (4 * 500 + 3 * 130) + (4124 + 16 + 32) * 8 / 10.0 + 2 * 3 * 8 * 8 / 10.0;
  EXPECT_NEAR(
      simulate("link: {rate: 10Gbps}, topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 1}",
               "pattern: flows, run_on: model, flows: [{src: 0, dst: 1, size: 4096}]")
          .metric("fct_max_ns"),
      expected_ns, 1);
}

TEST_F(InfiniBand, AnIncastLosesNothingAndQueuesNoMoreThanItsCredits) {
  for (const std::string mode : {"model", "auto"}) {
    const Outcome outcome = simulate("topology: {kind: star, hosts: 9}, credits: {buffer: 64KiB}",
                                     "pattern: incast, to: 0, size: 1MB, run_on: " + mode);
    EXPECT_THAT(outcome.metric("queue_peak_bytes"),
                AllOf(::testing::Le(8 * 65536), ::testing::Gt(6 * 65536)));
    EXPECT_GT(outcome.metric("goodput_gbps"), 380);
  }
}

// D-mod-K's defining property (Zahavi, 2010): no two flows of a shift meet on a link.
TEST_F(InfiniBand, AShiftCrossesAFatTreeAtFullRate) {
  for (const int shift : {3, 9, 20}) {
    std::string flows;
    for (int host = 0; host < 54; ++host)
      flows += "{src: " + std::to_string(host) + ", dst: " + std::to_string((host + shift) % 54) + "}, ";
    const Outcome outcome = simulate("topology: {kind: fat_tree, k: 6}",
                                     "pattern: flows, run_on: model, size: 5MB, flows: [" + flows + "]");
    EXPECT_LT(outcome.metric("fct_max_ns"), 1.1 * 5e6 * 8 / 400) << shift;
  }
}

TEST_F(InfiniBand, CreditsSurviveLossAndAnOutage) {
  const Outcome outcome = run(R"(
fabric: {kind: infiniband, topology: {kind: star, hosts: 3}, credits: {buffer: 16KiB}}
nic: {ack_timeout: 6}
workloads: [{name: w, pattern: incast, to: 0, size: 5MB, run_on: cpu}]
faults: [{link: [host1, switch0], loss: 0.05}, {at: 50us, link_down: [host0, switch0], for: 300us}]
expect: [drops > 20]
)");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

// The NICs of one rail have LIDs that are equal modulo the number of spines.
TEST_F(InfiniBand, SpreadsARailsHostsOverTheSpines) {
  const Outcome outcome = run(
      "fabric: {kind: infiniband, topology: {kind: rail, hosts: 4, spines: 4}}\nhost: {gpus: 4, nics: 4}\n"
      "workloads: [{run_on: model, size: 1, flows: [{src: 0, dst: 1}, {src: 0, dst: 5}, {src: 0, dst: 9}, "
      "{src: 0, dst: 13}]}]");
  std::set<std::string> spines;
  for (const auto& flow : outcome.result["flows"]) spines.insert(flow["path"][1]);
  EXPECT_EQ(spines.size(), 4U);
}

}  // namespace
}  // namespace verbatim::test
