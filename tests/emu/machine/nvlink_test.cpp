// NVLink inside a host, and what switches do to multicast.
#include <sstream>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Nvlink : public CommandTest {};

// A pair of H200s was measured at 396.4 GB/s (Stas Bekman, "Machine Learning Engineering").
TEST_F(Nvlink, PeerCopiesShareTheReceiversLinks) {
  REQUIRE_CUDA();
  const Outcome outcome = exec(program("device_cases") + " peer_copies", "--set host.gpus=3");
  double alone = 0;
  double shared = 0;
  std::istringstream(outcome.out) >> alone >> shared;
  EXPECT_NEAR(alone, 396.4, 0.05 * 396.4) << outcome;
  EXPECT_NEAR(shared, alone / 2, 0.1 * alone);
}

// The kernel and its time are the same for either peer. Only the packets' path differs.
TEST_F(Nvlink, TheDigestCoversItsPackets) {
  REQUIRE_CUDA();
  const auto digest = [&](const std::string& peer) {
    const Outcome outcome =
        exec("env CUDA_VISIBLE_DEVICES=0," + peer + " " + program("device_cases") + " peer_store",
             "--set host.gpus=3");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.result.at("digest");
  };
  EXPECT_EQ(digest("1"), digest("1"));
  EXPECT_NE(digest("1"), digest("2"));
}

TEST_F(Nvlink, CarriesThePeerTransport) {
  REQUIRE_CUDA();
  const auto ring = [&](const std::string& nvlink) {
    Outcome outcome = run("fabric: {topology: {kind: star, hosts: 1}}\nhost: {gpus: 4, nvlink: " + nvlink +
                          "}\nworkloads: [{command: [" + program("edge_cases") + ", ring]}]\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.metric("data_packet_hops"), 0);
    return outcome;
  };
  const Outcome near = ring("true");
  EXPECT_GT(near.metric("nvlink_hops"), 0);
  EXPECT_EQ(ring("false").metric("nvlink_hops"), 0);
  EXPECT_GT(ring("{delay: 50us}").metric("sim_time_ns"), near.metric("sim_time_ns") + 100e3);
}

class Switches : public CommandTest, public ::testing::WithParamInterface<std::string> {
 protected:
  Outcome run_case(const std::string& name, const std::string& fabric) const {
    write("tree.yaml", "fabric: {kind: " + GetParam() + ", " + fabric + "}");
    return exec(program("service_cases") + " " + name,
                "--scenario tree.yaml --clock simulated --timeout 60s");
  }
};

TEST_P(Switches, AddUpAGroupsDatagrams) {
  for (const std::string topology :
       {"{kind: star, hosts: 4}", "{kind: fat_tree, k: 4}",
        "{kind: three_tier, pods: 2, leaves: 2, spines: 2, hosts_per_leaf: 1, cores: 4}"}) {
    for (const std::string name : {"sum_integers", "sum_floats", "multicast"}) {
      const Outcome outcome = run_case(name, "reduction: true, topology: " + topology);
      EXPECT_EQ(outcome.status, 0) << name << topology << outcome;
    }
  }
  EXPECT_EQ(run_case("sum_integers", "reduction: false, topology: {kind: star, hosts: 4}").status, 1);
}
INSTANTIATE_TEST_SUITE_P(, Switches, ::testing::Values("roce", "infiniband", "nvlink"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace verbatim::test
