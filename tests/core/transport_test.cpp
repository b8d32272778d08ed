// Tests how gdaki chooses transports, NICs and doorbells, and how it explains those choices. The transports
// are `self` (a rank to itself), `peer` (loads and stores between the GPUs of one host), `rc` (an mlx5 queue
// that kernels fill) and `verbs` (any NIC, through a CPU thread called the proxy).
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class TransportChoice : public CommandTest {
 protected:
  void SetUp() override { REQUIRE_CUDA(); }
  // Runs the case `ring` of tests/programs/gdaki/edge_cases.cu on two hosts. Each rank sends to the next
  // rank, and prints which transport it uses to reach each rank. `host` and `environment` are the contents of
  // YAML mappings.
  Outcome run_ring(const std::string& host, const std::string& environment = "",
                   const std::string& flags = "") const {
    return run("fabric: {topology: {kind: star, hosts: 2}}\nhost: {" + host + "}\nworkloads: [{command: [" +
                   program("edge_cases") + ", ring], env: {" + environment + "}}]\n",
               flags);
  }
};

TEST_F(TransportChoice, FollowsLocalityAndUsesTheNearestNic) {
  const Outcome outcome = run_ring("gpus: 4, nics: 2");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("1 to 1: self\n"), HasSubstr("1 to 3: peer\n"),
                    HasSubstr("1 to 4: rc on mlx5_0 (direct"), HasSubstr("2 to 4: rc on mlx5_1 (direct"),
                    HasSubstr("peer: the GPUs are on different hosts")));
  // Only two steps of the ring leave a host, and so become flows: 3 to 4, and 7 to 0.
  for (const auto& flow : outcome.result["flows"]) EXPECT_EQ(flow["dst"], flow["src"] == 3 ? 4 : 0) << flow;
}

TEST_F(TransportChoice, EnvironmentVariablesRestrictTransportsAndNics) {
  const Outcome outcome = run_ring("gpus: 2, nics: 2", "GDAKI_TLS: rc, GDAKI_NET_DEVICES: 'mlx5_1:1'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("0 to 0: rc on mlx5_1"),
                                 HasSubstr("peer: GDAKI_TLS=rc leaves it out"), Not(HasSubstr("mlx5_0"))));
  EXPECT_THAT(run_ring("gpus: 2", "GDAKI_TLS: ^peer").out,
              AllOf(HasSubstr("0 to 0: self"), HasSubstr("0 to 1: rc")));
}

TEST_F(TransportChoice, FallsBackToTheNicWithoutPeerAccess) {
  EXPECT_THAT(run_ring("gpus: 2, peer_access: false").out,
              AllOf(HasSubstr("0 to 1: rc"), HasSubstr("no peer access")));
  EXPECT_THAT(run_ring("gpus: 2", "CUDA_VISIBLE_DEVICES: '{local_rank}'").out, HasSubstr("0 to 1: rc"));
}

TEST_F(TransportChoice, AnImpossibleChoiceListsTheReasonForEachTransport) {
  const Outcome outcome = run_ring("", "GDAKI_NET_DEVICES: mlx5_7");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.err,
      AllOf(HasSubstr("no transport connects rank"), HasSubstr("self: the ranks differ"),
            HasSubstr("peer: the GPUs are on different hosts"),
            HasSubstr("rc: no RDMA device is usable (mlx5_0: GDAKI_NET_DEVICES=mlx5_7 leaves it out)")));
  EXPECT_THAT(run_ring("", "GDAKI_TLS: 'self,tcp'").err,
              HasSubstr("'tcp', but the transports are self, peer, rc and verbs"));
}

TEST_F(TransportChoice, TheGidIndexCanBeSetAndAnInvalidOneIsRejected) {
  EXPECT_EQ(run_ring("", "GDAKI_GID_INDEX: 1").status, 0);
  for (const std::string index : {"9", "three", "-1"})
    EXPECT_THAT(run_ring("", "GDAKI_GID_INDEX: " + index).err, HasSubstr("=" + index + " names no GID"));
}

TEST_F(TransportChoice, AConnectionUsesTheSmallerMtu) {
  const Outcome outcome = run_ring("", "BYTES: 4096", "--set 'overrides=[{hosts: [1], mtu: 1024}]'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  constexpr int kTransfers = 4;  // Each of two ranks does a put and a get.
  constexpr int kPacketsPerTransfer = 4096 / 1024;
  constexpr int kLinksPerPacket = 2;
  EXPECT_EQ(outcome.metric("data_packet_hops"), kTransfers * kPacketsPerTransfer * kLinksPerPacket);
}

// A put and a get of 16 MB together take 652 us on one link of 400 Gb/s, at 98% goodput. A rail is one NIC of
// each host, and the ring spreads its data over all rails.
TEST_F(TransportChoice, FourRailsAreNearlyFourTimesAsFast) {
  const auto time_us = [&](const std::string& host) {
    const Outcome outcome = run_ring(host, "BYTES: 16000000");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.metric("fct_max_ns") / 1000;
  };
  EXPECT_NEAR(time_us("nics: 1"), 652, 40);
  EXPECT_NEAR(time_us("nics: 4"), 652.0 / 4, 40);
}

TEST_F(TransportChoice, TheProxyRingsWhenTheGpuCannotReachTheDoorbell) {
  const Outcome outcome = run_ring("gpu_doorbell: false");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("proxy doorbell: cannot map the NIC's doorbell into the GPU"));
  const auto incast = [&] {
    return run_file(source_path("scenarios/incast.yaml"), "--set host.gpu_doorbell=false");
  };
  const Outcome built_in = incast();
  EXPECT_EQ(built_in.status, 0) << built_in;
  EXPECT_EQ(built_in.result["digest"], incast().result["digest"]);
}

TEST_F(TransportChoice, InfoGivesTheReasonForWhatIsMissing) {
  const Outcome complete = shell("verbatim info --hosts 2");
  EXPECT_EQ(complete.status, 0) << complete;
  EXPECT_THAT(complete.out, AllOf(HasSubstr("0000:8a:00.0"), HasSubstr("RoCEv2, GID 3"),
                                  HasSubstr("auto       yes: direct"), Not(HasSubstr(" no: "))));
  const Outcome restricted = shell(
      "GDAKI_NET_DEVICES=^mlx5_0 verbatim info --set 'host={gpus: 2, nics: 2, gpu_doorbell: false, "
      "gpu_memory: false, peer_access: false}'");
  EXPECT_THAT(restricted.out,
              AllOf(HasSubstr("mlx5_0     no: GDAKI_NET_DEVICES"), HasSubstr("rc         yes: on mlx5_1"),
                    HasSubstr("peer       no: the GPUs have no peer access"), HasSubstr("pinned     yes"),
                    ::testing::ContainsRegex("gpu +yes: staged .*no dma-buf.*nvidia-peermem"),
                    HasSubstr("auto       yes: proxy")));
}

TEST_F(TransportChoice, GpuMemoryIsRegisteredByTheBestAvailableMethod) {
  for (const auto& [host, expected_text] : {std::pair{"dma_buf: true, gpu_memory: false", "by dma-buf\n"},
                                            {"dma_buf: true", "by dma-buf\n"},
                                            {"dma_buf: false", "by peer memory; not dma-buf"},
                                            {"gpu_memory: false", "staged through the host; not dma-buf"}}) {
    const std::string flag = std::string("--set 'host={") + host + "}'";
    EXPECT_THAT(shell("verbatim info " + flag).out,
                HasSubstr(std::string("gpu        yes: ") + expected_text));
    for (const Outcome& outcome : {run_ring(host), run_file(source_path("scenarios/incast.yaml"),
                                                            flag + " --set workloads.0.size=100KB")})
      EXPECT_EQ(outcome.status, 0) << host << outcome;
  }
}

// A window is memory that every rank can reach. It is staged, which means placed in pinned host memory, when
// it is needed by a NIC that cannot reach GPU memory. Ranks that are all on one host need no NIC.
TEST_F(TransportChoice, StagedWindowsAreNotSharedWithPeers) {
  const Outcome outcome = run_ring("gpus: 2, gpu_memory: false");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("0 to 1: rc"), HasSubstr("peer: windows are staged")));
  EXPECT_THAT(run_ring("gpus: 2, gpu_memory: false", "", "--set 'workloads.0.ranks=[0, 1]'").out,
              HasSubstr("0 to 1: peer"));
}

TEST_F(TransportChoice, PlainVerbsAreUsedWhenRcIsExcluded) {
  const Outcome outcome = run_ring("", "GDAKI_TLS: ^rc");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("0 to 1: verbs on mlx5_0 (proxy"), HasSubstr("rc: GDAKI_TLS=^rc")));
}

using Info = CommandTest;

TEST_F(Info, RunsOnAnyMachine) {
  const Outcome outcome = shell("GDAKI_NET_DEVICES=none verbatim info");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("self       yes"), HasSubstr("rc         no: ")));
}

}  // namespace
}  // namespace verbatim::test
