// Runs traffic over each kind of topology, and checks the paths and the throughput that its shape implies.
#include <gmock/gmock.h>

#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

// Runs one workload on `model` ranks, which live inside the simulator, and expects it to pass. `fabric` and
// `workload` are the contents of YAML maps.
study::Result run_workload(const std::string& fabric, const std::string& workload,
                           const std::string& host = "{}") {
  study::Result result = simulate(
      "fabric: {" + fabric + "}\nhost: " + host +
      "\nnic: {profile: ideal, congestion_control: none}\nworkloads: [{run_on: model, " + workload + "}]");
  EXPECT_EQ(result.status, study::kPass);
  return result;
}

// A rail is the NICs that have the same number in every host, and their leaves. Ranks 1 and 5 are on the same
// rail and leaf. Rank 6 is on another rail. Rank 17 is on the same rail as rank 1, but under another leaf.
TEST(Topology, GpusOnTheSameRailAndLeafAreOneSwitchApart) {
  const study::Result result = run_workload(
      "topology: {kind: rail, hosts: 8, hosts_per_leaf: 4, spines: 2}",
      "size: 8, flows: [{src: 1, dst: 5}, {src: 1, dst: 6}, {src: 1, dst: 17}]", "{gpus: 4, nics: 4}");
  EXPECT_EQ(result.flows[0].path.size(), 1U);
  EXPECT_EQ(result.flows[1].path.size(), 3U);
  EXPECT_EQ(result.flows[2].path.size(), 3U);
}

// A pod's eight hosts share two 400 Gb/s links to the core. A packet takes 4178 bytes on the wire for 4096
// bytes of payload.
TEST(Topology, AnOversubscribedCoreLimitsTrafficBetweenPods) {
  std::string flows;
  for (int host = 0; host < 8; ++host)
    flows += "{src: " + std::to_string(host) + ", dst: " + std::to_string(host + 8) + "}, ";
  const study::Result result = run_workload(
      "routing: spray, topology: {kind: three_tier, pods: 2, leaves: 2, spines: 2, hosts_per_leaf: 4, cores: "
      "2}",
      "size: 20MB, flows: [" + flows + "]");
  EXPECT_NEAR(metric(result, Metric::kGoodput), 2 * 400 * 4096 / 4178.0, 15);
}

// The three 50 Gb/s links between the switches carry about 148 Gb/s of payload.
TEST(Topology, TheSlowestLinksOfACustomTopologyLimitGoodput) {
  for (const std::string kind : {"roce", "infiniband"}) {
    const study::Result result = run_workload(
        "routing: spray, kind: " + kind +
            ", topology: {links: [[host0, switch0], {link: [switch0, switch1], rate: 50G, count: 3}, "
            "{link: [switch1, host1], rate: 800G}]}",
        "flows: [{src: 0, dst: 1, size: 50MB}]");
    EXPECT_NEAR(metric(result, Metric::kGoodput), 148, 2) << kind;
  }
}

TEST(Topology, ASwitchMayHaveAThousandPorts) {
  for (const std::string kind : {"roce", "infiniband", "voq"}) {
    const study::Result result = run_workload(
        "switch: {buffer: 1GiB}, voq: {on_chip: 1GiB}, topology: {kind: star, hosts: 1000}, kind: " + kind,
        "pattern: permutation, size: 100KB");
    EXPECT_LT(metric(result, Metric::kFctMax), 10e3) << kind;
  }
}

TEST(Topology, AnNvlinkDomainOf256GpusDoesNotBlock) {
  const study::Result result =
      run_workload("kind: nvlink, topology: {kind: leaf_spine, leaves: 32, spines: 8, hosts_per_leaf: 1}",
                   "pattern: permutation, size: 400KB", "{gpus: 8}");
  EXPECT_EQ(result.flows.size(), 256U);
  // A link carries 3600 Gb/s, and two flits of overhead make each 256 bytes of payload 288 bytes.
  constexpr double kTransferNs = 4e5 * 8 / 3600 * 288 / 256;
  constexpr double kDoorbellAndRoundTripNs = 4000;
  EXPECT_LT(metric(result, Metric::kFctMax), kDoorbellAndRoundTripNs + 1.25 * kTransferNs);
}

}  // namespace
}  // namespace verbatim::test
