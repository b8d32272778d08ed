// Tests expert parallelism, Poisson background traffic, the `after` key and the training step.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

std::string on_sixteen_hosts(const std::string& workloads) {
  return "fabric: {topology: {kind: star, hosts: 16}, link: {delay: 1us}, switch: {latency: 0ns}}\n"
         "nic: {profile: ideal, congestion_control: none}\nworkloads: [" +
         workloads + "]";
}

// Sorted from most to least.
std::vector<double> bytes_received_by_rank(const study::Result& result) {
  std::vector<double> bytes(16);
  for (const study::FlowResult& flow : result.flows)
    bytes[flow.destination.value_or(0)] += static_cast<double>(flow.bytes);
  std::ranges::sort(bytes, std::greater{});
  return bytes;
}

// A token has 7168 values by default. DeepEP's message for them in FP8 has 7408 bytes: 16 of header, 7168 of
// values and 224 of scales. A combine returns 2 bytes for each value. Each of a rank's 3 tokens goes to all
// 16 experts, and 15 of those are on other ranks.
TEST(ExpertsSpec, EachTokenGoesToTopKDifferentExperts) {
  const std::string to_all_experts = on_sixteen_hosts(
      "{name: w, run_on: model, pattern: dispatch, tokens: 3, experts: 16, top_k: 16, skew: 3}");
  for (const double bytes : bytes_received_by_rank(simulate(to_all_experts))) EXPECT_EQ(bytes, 15 * 3 * 7408);
  for (const double bytes : bytes_received_by_rank(simulate(to_all_experts, {"workloads.w.pattern=combine"})))
    EXPECT_EQ(bytes, 15 * 3 * 2 * 7168);
}

TEST(ExpertsSpec, SkewFollowsZipfsLaw) {
  const std::vector<double> bytes = bytes_received_by_rank(simulate(on_sixteen_hosts(
      "{run_on: model, pattern: dispatch, tokens: 2000, hidden: 128, experts: 16, top_k: 1, skew: 1}")));
  const double total = std::accumulate(bytes.begin(), bytes.end(), 0.0);
  constexpr double kHarmonic16 = 3.3807;  // 1 + 1/2 + ... + 1/16
  for (const int nth : {1, 2, 4}) EXPECT_NEAR(bytes[nth - 1] / total, 1 / (nth * kHarmonic16), 0.01);
}

using Background = CommandTest;

// Half of the sizes are uniform from 0 to 10 KB, and half from 10 KB to 30 KB, so the mean is 12.5 KB.
TEST_F(Background, PoissonTrafficHasTheGivenLoadAndSizesAndExponentialGaps) {
  write("sizes.txt", "0 0\n10000 50\n30000 100\n");
  const study::Scenario scenario = study::parse_scenario(
      on_sixteen_hosts("{pattern: poisson, sizes: sizes.txt, load: 25%, duration: 2ms}"), folder_ / "s.yaml");
  const std::vector<workloads::Flow>& flows = scenario.workloads[0].flows;
  const auto count = static_cast<double>(flows.size());
  double bytes = 0;
  double small_flows = 0;
  double long_gaps = 0;
  constexpr double kDurationNs = 2e6;
  const double mean_gap_ns = kDurationNs / count;
  std::uint64_t previous_start_ns = 0;
  for (const workloads::Flow& flow : flows) {
    bytes += static_cast<double>(flow.bytes);
    if (flow.bytes <= 5000) ++small_flows;
    if (static_cast<double>(flow.start_ns - previous_start_ns) > mean_gap_ns) ++long_gaps;
    previous_start_ns = flow.start_ns;
    ASSERT_NE(flow.source, flow.destination);
  }
  constexpr double kCapacityBytes = 16 * 50 * kDurationNs;  // 16 links of 50 bytes a nanosecond
  EXPECT_NEAR(bytes / kCapacityBytes, 0.25, 0.006);
  EXPECT_NEAR(small_flows / count, 0.25, 0.01);
  // An exponential variable exceeds its mean with the probability 1/e.
  EXPECT_NEAR(long_gaps / count, std::exp(-1), 0.012);
}

// A rank starts a workload once it has finished its own part of the workloads in `after`, and `start` then
// adds a delay. A message takes 2 us from one host to another.
TEST(After, EachRankWaitsOnlyForItsOwnPartOfTheEarlierWorkload) {
  const study::Result result = simulate(on_sixteen_hosts(
      "{name: a, run_on: model, pattern: compute, ranks: [0], time: 100us},"
      "{name: b, run_on: model, after: a, start: 7us, size: 8, flows: [{src: 0, dst: 1}, {src: 2, dst: 3}]},"
      "{name: c, run_on: model, after: [b], size: 8, flows: [{src: 1, dst: 4}]},"
      "{name: d, run_on: model, after: c, pattern: compute, ranks: [4], time: 1ms}"));
  EXPECT_EQ(result.status, study::kPass);
  EXPECT_EQ(result.flows[0].start, 107us);
  EXPECT_EQ(result.flows[1].start, 7us);
  EXPECT_NEAR(nanoseconds(result.flows[2].start.value_or(Time{})), 109'000, 20);
  EXPECT_NEAR(metric(result, Metric::kSimTime), 1'111'000, 40);
}

TEST(After, ADependencyThatNoRankCouldWaitForIsRefused) {
  const std::string text = on_sixteen_hosts(
      "{name: a, run_on: model, pattern: compute, ranks: [0], time: 1us}, {name: b, run_on: model, after: a, "
      "pattern: incast, size: 1}");
  EXPECT_EQ(simulate(text).status, study::kPass);
  for (const std::string setting :
       {"workloads.b.after=b", "workloads.b.run_on=cpu",
        "workloads.b={after: a, run_on: model, pattern: compute, time: 1us, ranks: [5]}"})
    EXPECT_THROW(simulate(text, {setting}), study::InputError) << setting;
}

// A hop takes 2 us. A small all-reduce needs 2 hops between two ranks, and 14 hops among eight.
TEST(TrainingStepSpec, GradientsOverlapWithComputeButActivationsDoNot) {
  const std::string text = on_sixteen_hosts(
      "{name: w, run_on: model, pattern: training_step, layers: 3, forward: 50us, optimizer: 10us, "
      "gradients: 64, tensor_parallel: 2, activations: 16}");
  constexpr double kComputePerLayerUs =
      50 + 100;  // the backward pass takes twice as long as the forward pass
  constexpr double kActivationsPerLayerUs = 4 * (2 * 2);  // four all-reduces between two ranks
  constexpr double kLastGradientsUs = 14 * 2;             // the gradients of the other layers are hidden
  constexpr double kOptimizerUs = 10;
  constexpr double kStepUs =
      3 * (kComputePerLayerUs + kActivationsPerLayerUs) + kLastGradientsUs + kOptimizerUs;
  EXPECT_NEAR(metric(simulate(text), Metric::kDuration), 1000 * kStepUs, 1000);
}

}  // namespace
}  // namespace verbatim::test
