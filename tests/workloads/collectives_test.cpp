// Tests the timing and the results of the collectives. Expected values come from nccl-tests'
// doc/PERFORMANCE.md, and from counting hops and bytes.
#include <fmt/core.h>

#include <map>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

// A link carries 50 GB/s, and each 4096 bytes of payload need 82 bytes of overhead.
constexpr double kLinkPayloadGigabytesPerSecond = 50.0 * 4096 / 4178;

const std::string kAllReduceOnEightHosts = R"(
fabric: {topology: {kind: star, hosts: 8}, link: {delay: 1us}, switch: {latency: 0ns}, reduction: true}
nic: {profile: ideal}
workloads: [{name: w, run_on: model, pattern: all_reduce, size: 32MiB}]
)";

double bytes_sent_by(const study::Result& result, std::uint32_t rank) {
  double bytes = 0;
  for (const study::FlowResult& flow : result.flows) {
    if (flow.source == rank) bytes += static_cast<double>(flow.bytes);
  }
  return bytes;
}

// The bus factor is nccl-tests' ratio of bus bandwidth to algorithm bandwidth, such as 2 (n - 1) / n for an
// all-reduce among n ranks.
TEST(Collectives, EachSendsTheBytesOfItsBusFactorAndFillsTheLink) {
  constexpr double kSize = 32 << 20;
  for (const auto& [pattern, factor] : std::map<std::string, double>{{"all_reduce", 2 * 7.0 / 8},
                                                                     {"all_gather", 7.0 / 8},
                                                                     {"reduce_scatter", 7.0 / 8},
                                                                     {"broadcast", 1}}) {
    const study::Result result = simulate(kAllReduceOnEightHosts, {"workloads.w.pattern=" + pattern});
    EXPECT_EQ(result.status, study::kPass) << pattern;
    EXPECT_EQ(bytes_sent_by(result, 0), factor * kSize) << pattern;
    EXPECT_DOUBLE_EQ(metric(result, Metric::kAlgorithmBandwidth), kSize / metric(result, Metric::kDuration));
    EXPECT_DOUBLE_EQ(metric(result, Metric::kBusBandwidth),
                     factor * metric(result, Metric::kAlgorithmBandwidth));
    EXPECT_NEAR(metric(result, Metric::kBusBandwidth), 0.95 * kLinkPayloadGigabytesPerSecond,
                0.05 * kLinkPayloadGigabytesPerSecond)
        << pattern;
  }
}

TEST(Collectives, AnAllToAllCountsEachRanksWholeBuffer) {
  const study::Result result =
      simulate(kAllReduceOnEightHosts, {"workloads.w.pattern=all_to_all", "workloads.w.size=2MB"});
  EXPECT_DOUBLE_EQ(metric(result, Metric::kBusBandwidth), 7 * 2e6 / metric(result, Metric::kDuration));
}

// Each hop between two ranks crosses two cables of 1 us.
TEST(Collectives, TheTimeOfASmallAllReduceIsThatOfItsHops) {
  for (const auto& [algorithm, hops] :
       std::map<std::string, double>{{"ring", 2 * 7}, {"tree", 2 * 3}, {"switch", 1}}) {
    const study::Result result =
        simulate(kAllReduceOnEightHosts, {"workloads.w.size=8", "workloads.w.algorithm=" + algorithm});
    EXPECT_NEAR(metric(result, Metric::kDuration), 2000 * hops, 20 * hops) << algorithm;
  }
}

TEST(Collectives, WithReductionInSwitchesEachByteIsSentOnce) {
  const study::Result result =
      simulate(kAllReduceOnEightHosts, {"workloads.w.algorithm=switch", "workloads.w.size=8MiB"});
  EXPECT_EQ(bytes_sent_by(result, 3), 8 << 20);
  EXPECT_NEAR(metric(result, Metric::kAlgorithmBandwidth), kLinkPayloadGigabytesPerSecond,
              0.03 * kLinkPayloadGigabytesPerSecond);
  EXPECT_THROW(simulate(kAllReduceOnEightHosts, {"workloads.w.algorithm=switch", "fabric.reduction=false"}),
               study::InputError);
}

// A link carries 450 GB/s with 32 bytes of overhead for each 256, which leaves 400 GB/s. If a NIC's message
// rate applied, the result would be a sixtieth of that.
TEST(Collectives, NvlinkSwitchesReduceAtTheLinkRate) {
  const study::Result result =
      simulate(kAllReduceOnEightHosts, {"fabric={kind: nvlink, topology: {kind: star, hosts: 4}}",
                                        "nic.profile=connectx7", "workloads.w.algorithm=switch"});
  EXPECT_NEAR(metric(result, Metric::kAlgorithmBandwidth), 400, 20);
}

// A rail is the NICs that have the same number in every host, and the switch that connects them.
TEST(Collectives, RingsUseEveryNicOfAHostAndStayOnTheirRails) {
  const study::Result result = simulate(
      kAllReduceOnEightHosts, {"host={gpus: 4, nics: 4}", "fabric.topology={kind: rail, hosts: 2, spines: 1}",
                               "workloads.w.size=16MiB"});
  EXPECT_GT(metric(result, Metric::kBusBandwidth), 0.8 * 4 * kLinkPayloadGigabytesPerSecond);
  EXPECT_GT(metric(result, Metric::kNvlinkHops), 0);
  for (const study::FlowResult& flow : result.flows) EXPECT_LE(flow.path.size(), 1U);  // at most one switch
}

TEST(Collectives, EachGroupCommunicatesOnlyWithinItself) {
  for (const std::string placement : {"packed", "strided"}) {
    const study::Result result =
        simulate(kAllReduceOnEightHosts,
                 {"workloads.w.groups=2", "workloads.w.size=1KB", "workloads.w.placement=" + placement});
    const auto group_of = [&](std::uint32_t rank) { return placement == "packed" ? rank / 4 : rank % 2; };
    for (const study::FlowResult& flow : result.flows) {
      ASSERT_TRUE(flow.destination.has_value());
      EXPECT_EQ(group_of(flow.source), group_of(*flow.destination));
    }
  }
}

TEST(Collectives, ALostRankFailsTheRunAndNoBandwidthIsReported) {
  const study::Result result =
      simulate(kAllReduceOnEightHosts, {"faults=[{at: 50us, host_down: host3}]", "nic.ack_timeout=4"});
  EXPECT_EQ(result.status, study::kFail);
  EXPECT_EQ(metric(result, Metric::kBusBandwidth), -1);  // -1 stands for "not measured"
}

// In these tests each rank is a process that moves actual bytes, where the `model` ranks above send only
// sizes. The parameter is the `run_on` mode.
class RealCollectives : public CommandTest, public ::testing::WithParamInterface<const char*> {
 protected:
  // Runs one workload with the given `keys` on three hosts. `bytes` is the total size of the checked results.
  void expect_verified_bytes(const std::string& keys, double bytes, const std::string& flags = "") const {
    const Outcome outcome =
        run(fmt::format("fabric: {{topology: {{kind: star, hosts: 3}}, reduction: true}}\n"
                        "workloads: [{{run_on: {}, {}}}]",
                        GetParam(), keys),
            flags);
    ASSERT_EQ(outcome.status, 0) << keys << outcome;
    EXPECT_EQ(outcome.metric("bytes_verified"), bytes) << keys;
    EXPECT_EQ(outcome.result["findings"].size(), 0U) << keys << outcome;
  }
};

TEST_P(RealCollectives, EveryCollectiveGivesTheRightResult) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  for (const int size : {5, 70'001}) {
    const std::string sized = fmt::format("size: {}, pattern: ", size);
    expect_verified_bytes(sized + "all_reduce, repeat: 2", 2 * 3 * size);
    expect_verified_bytes(sized + "all_reduce, algorithm: tree", 3 * size);
    expect_verified_bytes(sized + "all_gather", 3 * size);
    expect_verified_bytes(sized + "reduce_scatter, channels: 2", size);
    expect_verified_bytes(sized + "broadcast, ranks: [2, 0, 1]", 2 * size);
  }
}

TEST_P(RealCollectives, AllReduceIsRightInSwitchesOverNvlinkAndWithLoss) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  for (const std::string kind : {"roce", "infiniband", "nvlink"})
    expect_verified_bytes("pattern: all_reduce, algorithm: switch, size: 40004, window: 4, repeat: 2",
                          2 * 3 * 40'004, "--set fabric.kind=" + kind);
  for (const std::string algorithm : {"ring", "tree"})
    expect_verified_bytes("pattern: all_reduce, size: 40001, algorithm: " + algorithm, 6 * 40'001,
                          "--set host.gpus=2 --set host.nics=2");
  expect_verified_bytes(
      "pattern: all_reduce, size: 200KB", 3 * 200e3,
      "--set schedule=hostile --set nic.ack_timeout=6 --set 'faults=[{link: [host1, switch0], loss: 2%}]'");
}

TEST_P(RealCollectives, LanguageModelWorkloadsGiveTheRightResults) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  // Each of 12 tokens goes to 2 experts as 280 bytes (16 of header, 256 of values and 8 of scales), and comes
  // back as one sum of 512 bytes.
  expect_verified_bytes("pattern: expert_parallel, tokens: 4, top_k: 2, hidden: 256, skew: 1",
                        12 * (2 * 280 + 512));
  expect_verified_bytes(
      "pattern: kv_cache, prefill: [0], decode: 1..2, requests: 3, layers: 2, tokens: 5, token_size: 101, "
      "compute: 2us",
      3 * 2 * 505);
  expect_verified_bytes(
      "pattern: training_step, layers: 2, forward: 4us, gradients: 999, tensor_parallel: 2, activations: 100",
      4 * 2 * (999 + 4 * 100), "--set fabric.topology.hosts=4");
}

INSTANTIATE_TEST_SUITE_P(On, RealCollectives, ::testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace verbatim::test
