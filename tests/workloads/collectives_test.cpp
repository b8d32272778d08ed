// Expected values are from nccl-tests' doc/PERFORMANCE.md, and from counting hops and bytes by hand.
#include <fmt/core.h>

#include <map>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

// 400 Gb/s, less 82 bytes for each 4096.
constexpr double kLinkGigabytes = 50.0 * 4096 / 4178;

const std::string kEight = R"(
fabric: {topology: {kind: star, hosts: 8}, link: {delay: 1us}, switch: {latency: 0ns}, reduction: true}
nic: {profile: ideal}
workloads: [{name: w, run_on: model, pattern: all_reduce, size: 32MiB}]
)";

double bytes_from(const study::Result& result, std::uint32_t rank) {
  double bytes = 0;
  for (const study::FlowResult& flow : result.flows)
    bytes += flow.source == rank ? static_cast<double>(flow.bytes) : 0;
  return bytes;
}

TEST(Collectives, MoveTheBytesOfTheirFormulaAndFillTheLink) {
  constexpr double kSize = 32 << 20;
  for (const auto& [pattern, factor] : std::map<std::string, double>{{"all_reduce", 2 * 7.0 / 8},
                                                                     {"all_gather", 7.0 / 8},
                                                                     {"reduce_scatter", 7.0 / 8},
                                                                     {"broadcast", 1}}) {
    const study::Result result = simulate(kEight, {"workloads.w.pattern=" + pattern});
    EXPECT_EQ(result.status, study::kPass) << pattern;
    EXPECT_EQ(bytes_from(result, 0), factor * kSize) << pattern;
    EXPECT_DOUBLE_EQ(metric(result, Metric::kAlgorithmBandwidth), kSize / metric(result, Metric::kDuration));
    EXPECT_DOUBLE_EQ(metric(result, Metric::kBusBandwidth),
                     factor * metric(result, Metric::kAlgorithmBandwidth));
    EXPECT_NEAR(metric(result, Metric::kBusBandwidth), 0.95 * kLinkGigabytes, 0.05 * kLinkGigabytes)
        << pattern;
  }
}

TEST(Collectives, AnAllToAllCountsEachRanksWholeBuffer) {
  const study::Result result = simulate(kEight, {"workloads.w.pattern=all_to_all", "workloads.w.size=2MB"});
  EXPECT_DOUBLE_EQ(metric(result, Metric::kBusBandwidth), 7 * 2e6 / metric(result, Metric::kDuration));
}

// A hop is two cables of 1 us.
TEST(Collectives, SmallOnesTakeTheirCountOfHops) {
  for (const auto& [algorithm, hops] :
       std::map<std::string, double>{{"ring", 2 * 7}, {"tree", 2 * 3}, {"switch", 1}}) {
    const study::Result result =
        simulate(kEight, {"workloads.w.size=8", "workloads.w.algorithm=" + algorithm});
    EXPECT_NEAR(metric(result, Metric::kDuration), 2000 * hops, 20 * hops) << algorithm;
  }
}

TEST(Collectives, SwitchesThatAddSendEachByteOnce) {
  const study::Result result = simulate(kEight, {"workloads.w.algorithm=switch", "workloads.w.size=8MiB"});
  EXPECT_EQ(bytes_from(result, 3), 8 << 20);
  EXPECT_NEAR(metric(result, Metric::kAlgorithmBandwidth), kLinkGigabytes, 0.03 * kLinkGigabytes);
  EXPECT_THROW(simulate(kEight, {"workloads.w.algorithm=switch", "fabric.reduction=false"}),
               study::InputError);
}

// 450 GB/s, less 32 bytes for each 256. A NIC's rate of messages would allow a sixtieth of that.
TEST(Collectives, NvlinksSwitchesAddAtTheRateOfItsLinks) {
  const study::Result result = simulate(kEight, {"fabric={kind: nvlink, topology: {kind: star, hosts: 4}}",
                                                 "nic.profile=connectx7", "workloads.w.algorithm=switch"});
  EXPECT_NEAR(metric(result, Metric::kAlgorithmBandwidth), 400, 20);
}

TEST(Collectives, UseEveryNicOfAHostAndStayOnTheirRails) {
  const study::Result result =
      simulate(kEight, {"host={gpus: 4, nics: 4}", "fabric.topology={kind: rail, hosts: 2, spines: 1}",
                        "workloads.w.size=16MiB"});
  EXPECT_GT(metric(result, Metric::kBusBandwidth), 0.8 * 4 * kLinkGigabytes);
  EXPECT_GT(metric(result, Metric::kNvlinkHops), 0);
  for (const study::FlowResult& flow : result.flows) EXPECT_LE(flow.path.size(), 1U);
}

TEST(Collectives, GroupsRunSideBySide) {
  for (const std::string placement : {"packed", "strided"}) {
    for (const study::FlowResult& flow : simulate(kEight, {"workloads.w.groups=2", "workloads.w.size=1KB",
                                                           "workloads.w.placement=" + placement})
                                             .flows) {
      const auto group = [&](std::uint32_t rank) { return placement == "packed" ? rank / 4 : rank % 2; };
      EXPECT_EQ(group(flow.source), group(flow.destination.value_or(99)));
    }
  }
}

TEST(Collectives, ALostRankFailsTheRunAndLeavesNoFigure) {
  const study::Result result =
      simulate(kEight, {"faults=[{at: 50us, host_down: host3}]", "nic.ack_timeout=4"});
  EXPECT_EQ(result.status, study::kFail);
  EXPECT_EQ(metric(result, Metric::kBusBandwidth), -1);
}

class RealCollectives : public CommandTest, public ::testing::WithParamInterface<const char*> {
 protected:
  void verify(const std::string& keys, double bytes, const std::string& flags = "") const {
    const Outcome outcome = run(fmt::format("fabric: {{topology: {{kind: star, hosts: 3}}, reduction: "
                                            "true}}\nworkloads: [{{run_on: {}, {}}}]",
                                            GetParam(), keys),
                                flags);
    ASSERT_EQ(outcome.status, 0) << keys << outcome;
    EXPECT_EQ(outcome.metric("bytes_verified"), bytes) << keys;
    EXPECT_EQ(outcome.result["findings"].size(), 0U) << keys << outcome;
  }
};

TEST_P(RealCollectives, GiveTheRightBytes) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  for (const int size : {5, 70'001}) {
    const std::string sized = fmt::format("size: {}, pattern: ", size);
    verify(sized + "all_reduce, repeat: 2", 2 * 3 * size);
    verify(sized + "all_reduce, algorithm: tree", 3 * size);
    verify(sized + "all_gather", 3 * size);
    verify(sized + "reduce_scatter, channels: 2", size);
    verify(sized + "broadcast, ranks: [2, 0, 1]", 2 * size);
  }
}

TEST_P(RealCollectives, GiveThemThroughSwitchesAndNvlinkAndLoss) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  for (const std::string kind : {"roce", "infiniband", "nvlink"})
    verify("pattern: all_reduce, algorithm: switch, size: 40004, window: 4, repeat: 2", 2 * 3 * 40'004,
           "--set fabric.kind=" + kind);
  for (const std::string algorithm : {"ring", "tree"})
    verify("pattern: all_reduce, size: 40001, algorithm: " + algorithm, 6 * 40'001,
           "--set host.gpus=2 --set host.nics=2");
  verify(
      "pattern: all_reduce, size: 200KB", 3 * 200e3,
      "--set schedule=hostile --set nic.ack_timeout=6 --set 'faults=[{link: [host1, switch0], loss: 2%}]'");
}

TEST_P(RealCollectives, SoDoTheJobsThatAreMadeOfThem) {
  if (GetParam() == std::string("gpu")) REQUIRE_CUDA();
  // 12 tokens go to 2 experts each as 16 + 256 + 8 bytes, and come back as one sum of 512.
  verify("pattern: expert_parallel, tokens: 4, top_k: 2, hidden: 256, skew: 1", 12 * (2 * 280 + 512));
  verify(
      "pattern: kv_cache, prefill: [0], decode: 1..2, requests: 3, layers: 2, tokens: 5, token_size: 101, "
      "compute: 2us",
      3 * 2 * 505);
  verify(
      "pattern: training_step, layers: 2, forward: 4us, gradients: 999, tensor_parallel: 2, activations: 100",
      4 * 2 * (999 + 4 * 100), "--set fabric.topology.hosts=4");
}

INSTANTIATE_TEST_SUITE_P(On, RealCollectives, ::testing::Values("cpu", "gpu"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace verbatim::test
