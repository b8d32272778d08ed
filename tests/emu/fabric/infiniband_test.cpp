// Tests the InfiniBand fabric: credits, cut-through switching, and D-mod-K routing, in which a switch picks
// its uplink from the destination's number modulo the number of uplinks.
#include <set>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class InfiniBand : public CommandTest {
 protected:
  // The arguments are the keys of the scenario's fabric and of its one workload.
  Outcome run_lossless(const std::string& fabric, const std::string& workload) const {
    Outcome outcome =
        run("fabric: {kind: infiniband, " + fabric + "}\nnic: {profile: ideal}\nworkloads: [{name: w, " +
            workload + "}]\nexpect: [drops == 0, retransmits == 0]\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }

  // A full packet has 26 bytes of headers and two delimiters, and takes 65 credits of 64 bytes.
  static constexpr int kPayloadBytes = 4096;
  static constexpr int kWireBytes = kPayloadBytes + 26 + 2;
  static constexpr int kBufferBytes = 65 * 64;
};

TEST_F(InfiniBand, AFlowRunsAtLineRateOrAtOneBufferPerRoundTrip) {
  const auto goodput_gbps = [&](const std::string& fabric) {
    return run_lossless("topology: back_to_back" + fabric,
                        "pattern: flows, run_on: model, flows: [{src: 0, dst: 1, size: 100MB}]")
        .metric("goodput_gbps");
  };
  EXPECT_NEAR(goodput_gbps(""), 400.0 * kPayloadBytes / kWireBytes, 0.5);

  constexpr int kBufferedPackets = 8;
  const double round_trip_ns = 2 * 5000 + kWireBytes * 8 / 400.0;
  const double expected_gbps = kBufferedPackets * kPayloadBytes * 8 / round_trip_ns;
  const std::string buffer = std::to_string(kBufferedPackets * kBufferBytes);
  EXPECT_NEAR(goodput_gbps(", link: {delay: 5us}, credits: {buffer: " + buffer + "}"), expected_gbps,
              0.01 * expected_gbps);
}

// The write and its ACK each cross four cables and three switches. A switch waits only for the LRH.
TEST_F(InfiniBand, SwitchesCutThrough) {
  constexpr double kNsPerByte = 8 / 10.0;
  constexpr int kLrhBytes = 8;
  constexpr int kRethBytes = 16;
  constexpr int kAckBytes = 32;
  // By default a cable takes 500 ns, and an InfiniBand switch 130 ns.
  const double one_way_ns = 4 * 500 + 3 * (130 + kLrhBytes * kNsPerByte);
  const double expected_ns = 2 * one_way_ns + (kWireBytes + kRethBytes + kAckBytes) * kNsPerByte;
  const Outcome outcome = run_lossless(
      "link: {rate: 10Gbps}, topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 1}",
      "pattern: flows, run_on: model, flows: [{src: 0, dst: 1, size: 4096}]");
  EXPECT_NEAR(outcome.metric("fct_max_ns"), expected_ns, 1);
}

TEST_F(InfiniBand, AnIncastLosesNothingAndQueuesNoMoreThanItsCredits) {
  for (const std::string mode : {"model", "auto"}) {
    const Outcome outcome = run_lossless("topology: {kind: star, hosts: 9}, credits: {buffer: 64KiB}",
                                         "pattern: incast, to: 0, size: 1MB, run_on: " + mode);
    EXPECT_THAT(outcome.metric("queue_peak_bytes"),
                AllOf(::testing::Le(8 * 65536), ::testing::Gt(6 * 65536)));
    EXPECT_GT(outcome.metric("goodput_gbps"), 380);
  }
}

// In a shift, each host sends to the host a fixed distance further on. Under D-mod-K routing, no two of those
// flows share a link (Zahavi, 2010).
TEST_F(InfiniBand, AShiftCrossesAFatTreeAtFullRate) {
  constexpr int kHosts = 54;
  constexpr double kLineRateNs = 5e6 * 8 / 400;
  for (const int shift : {3, 9, 20}) {
    std::string flows;
    for (int host = 0; host < kHosts; ++host)
      flows += "{src: " + std::to_string(host) + ", dst: " + std::to_string((host + shift) % kHosts) + "}, ";
    const Outcome outcome = run_lossless("topology: {kind: fat_tree, k: 6}",
                                         "pattern: flows, run_on: model, size: 5MB, flows: [" + flows + "]");
    EXPECT_LT(outcome.metric("fct_max_ns"), 1.1 * kLineRateNs) << "shift " << shift;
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

// A rail is the NICs that have the same number in every host. Their LIDs are equal modulo the number of
// spines, so routing by LID would use one spine.
TEST_F(InfiniBand, RoutesToTheNicsOfOneRailUseAllSpines) {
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
