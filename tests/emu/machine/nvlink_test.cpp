// NVLink inside a host, and multicast and reduction in the switches of each kind of fabric.
#include <sstream>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Nvlink : public CommandTest {};

// A pair of H200s was measured at 396.4 GB/s (Stas Bekman, "Machine Learning Engineering").
TEST_F(Nvlink, PeerCopiesShareTheReceiversLinks) {
  REQUIRE_CUDA();
  const Outcome outcome = exec(program("device_cases") + " peer_copies", "--set host.gpus=3");
  double alone_gbytes_per_second = 0;
  double shared_gbytes_per_second = 0;
  std::istringstream(outcome.out) >> alone_gbytes_per_second >> shared_gbytes_per_second;
  EXPECT_NEAR(alone_gbytes_per_second, 396.4, 0.05 * 396.4) << outcome;
  EXPECT_NEAR(shared_gbytes_per_second, alone_gbytes_per_second / 2, 0.1 * alone_gbytes_per_second);
}

// The digest is a hash of what the emulated hardware did. The kernel and its duration are the same whether it
// stores to GPU 1 or to GPU 2. Only the path of the packets differs.
TEST_F(Nvlink, TheDigestDependsOnNvlinkPackets) {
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

TEST_F(Nvlink, GdakisPeerTransportUsesNvlinkAndNotTheFabric) {
  REQUIRE_CUDA();
  const auto run_ring = [&](const std::string& nvlink) {
    Outcome outcome = run("fabric: {topology: {kind: star, hosts: 1}}\nhost: {gpus: 4, nvlink: " + nvlink +
                          "}\nworkloads: [{command: [" + program("edge_cases") + ", ring]}]\n");
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.metric("data_packet_hops"), 0);
    return outcome;
  };
  const Outcome with_nvlink = run_ring("true");
  EXPECT_GT(with_nvlink.metric("nvlink_hops"), 0);
  EXPECT_EQ(run_ring("false").metric("nvlink_hops"), 0);
  EXPECT_GT(run_ring("{delay: 50us}").metric("sim_time_ns"), with_nvlink.metric("sim_time_ns") + 100e3);
}

// With `reduction: true`, the switches add up the datagrams that the members of a multicast group send. The
// parameter is the kind of fabric.
class SwitchReduction : public CommandTest, public ::testing::WithParamInterface<std::string> {
 protected:
  Outcome run_case(const std::string& name, const std::string& fabric) const {
    write("tree.yaml", "fabric: {kind: " + GetParam() + ", " + fabric + "}");
    return exec(program("service_cases") + " " + name,
                "--scenario tree.yaml --clock simulated --timeout 60s");
  }
};

TEST_P(SwitchReduction, SwitchesSumTheDatagramsOfAMulticastGroup) {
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
INSTANTIATE_TEST_SUITE_P(, SwitchReduction, ::testing::Values("roce", "infiniband", "nvlink"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace verbatim::test
