#include <gmock/gmock.h>

#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

study::Result run_on(const std::string& fabric, const std::string& workload, const std::string& host = "{}") {
  study::Result result = simulate(
      "fabric: {" + fabric + "}\nhost: " + host +
      "\nnic: {profile: ideal, congestion_control: none}\nworkloads: [{run_on: model, " + workload + "}]");
  EXPECT_EQ(result.status, study::kPass);
  return result;
}

// Ranks 1 and 5 are the second GPUs of two hosts, and rank 17 that of a host under another leaf.
TEST(Topology, ARailIsOneHopWithinItsLeaf) {
  const study::Result result =
      run_on("topology: {kind: rail, hosts: 8, hosts_per_leaf: 4, spines: 2}",
             "size: 8, flows: [{src: 1, dst: 5}, {src: 1, dst: 6}, {src: 1, dst: 17}]", "{gpus: 4, nics: 4}");
  EXPECT_EQ(result.flows[0].path.size(), 1U);
  EXPECT_EQ(result.flows[1].path.size(), 3U);
  EXPECT_EQ(result.flows[2].path.size(), 3U);
}

// A pod's eight hosts share two links to the core.
TEST(Topology, AnOversubscribedCoreLimitsTrafficBetweenPods) {
  std::string flows;
  for (int host = 0; host < 8; ++host)
    flows += "{src: " + std::to_string(host) + ", dst: " + std::to_string(host + 8) + "}, ";
  const study::Result result = run_on(
      "routing: spray, topology: {kind: three_tier, pods: 2, leaves: 2, spines: 2, hosts_per_leaf: 4, cores: "
      "2}",
      "size: 20MB, flows: [" + flows + "]");
  EXPECT_NEAR(metric(result, Metric::kGoodput), 2 * 400 * 4096 / 4178.0, 15);
}

TEST(Topology, TheSlowestLinksOfAGraphSetThePace) {
  for (const std::string kind : {"roce", "infiniband"}) {
    const study::Result result =
        run_on("routing: spray, kind: " + kind +
                   ", topology: {links: [[host0, switch0], {link: [switch0, switch1], rate: 50G, count: 3}, "
                   "{link: [switch1, host1], rate: 800G}]}",
               "flows: [{src: 0, dst: 1, size: 50MB}]");
    EXPECT_NEAR(metric(result, Metric::kGoodput), 148, 2) << kind;
  }
}

TEST(Topology, ASwitchMayHaveAThousandPorts) {
  for (const std::string kind : {"roce", "infiniband", "voq"}) {
    const study::Result result = run_on(
        "switch: {buffer: 1GiB}, voq: {on_chip: 1GiB}, topology: {kind: star, hosts: 1000}, kind: " + kind,
        "pattern: permutation, size: 100KB");
    EXPECT_LT(metric(result, Metric::kFctMax), 10e3) << kind;
  }
}

// Each 256 bytes take two more flits, and the doorbell and the round trip under 4 us.
TEST(Topology, AnNvlinkDomainOf256GpusDoesNotBlock) {
  const study::Result result =
      run_on("kind: nvlink, topology: {kind: leaf_spine, leaves: 32, spines: 8, hosts_per_leaf: 1}",
             "pattern: permutation, size: 400KB", "{gpus: 8}");
  EXPECT_EQ(result.flows.size(), 256U);
  EXPECT_LT(metric(result, Metric::kFctMax), 4000 + 1.25 * 4e5 * 8 / 3600 * 288 / 256);
}

}  // namespace
}  // namespace verbatim::test
