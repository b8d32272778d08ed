// Experts, background traffic, and workloads that wait for each other.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

std::string on_sixteen(const std::string& workloads) {
  return "fabric: {topology: {kind: star, hosts: 16}, link: {delay: 1us}, switch: {latency: 0ns}}\n"
         "nic: {profile: ideal, congestion_control: none}\nworkloads: [" +
         workloads + "]";
}

// Most first.
std::vector<double> received(const study::Result& result) {
  std::vector<double> bytes(16);
  for (const study::FlowResult& flow : result.flows)
    bytes[flow.destination.value_or(0)] += static_cast<double>(flow.bytes);
  std::ranges::sort(bytes, std::greater{});
  return bytes;
}

// DeepEP's message for 7168 values is 7408 bytes in FP8. One expert in sixteen is the sender's own.
TEST(Experts, EachTokenGoesToSoManyDifferentExperts) {
  const std::string all =
      on_sixteen("{name: w, run_on: model, pattern: dispatch, tokens: 3, experts: 16, top_k: 16, skew: 3}");
  for (const double bytes : received(simulate(all))) EXPECT_EQ(bytes, 15 * 3 * 7408);
  for (const double bytes : received(simulate(all, {"workloads.w.pattern=combine"})))
    EXPECT_EQ(bytes, 15 * 3 * 2 * 7168);
}

TEST(Experts, SkewFollowsZipfsLaw) {
  const std::vector<double> bytes = received(simulate(on_sixteen(
      "{run_on: model, pattern: dispatch, tokens: 2000, hidden: 128, experts: 16, top_k: 1, skew: 1}")));
  const double total = std::accumulate(bytes.begin(), bytes.end(), 0.0);
  constexpr double kHarmonic16 = 3.3807;
  for (const int place : {1, 2, 4}) EXPECT_NEAR(bytes[place - 1] / total, 1 / (place * kHarmonic16), 0.01);
}

using Background = CommandTest;

// Half of the flows are uniform up to 10 KB, and half from there to 30 KB, so the mean is 12.5 KB.
TEST_F(Background, OffersItsLoadWithItsSizesAtExponentialGaps) {
  write("sizes.txt", "0 0\n10000 50\n30000 100\n");
  const study::Scenario scenario = study::parse_scenario(
      on_sixteen("{pattern: poisson, sizes: sizes.txt, load: 25%, duration: 2ms}"), folder_ / "s.yaml");
  const std::vector<workloads::Flow>& flows = scenario.workloads[0].flows;
  const auto count = static_cast<double>(flows.size());
  double bytes = 0;
  double small = 0;
  double long_gaps = 0;
  for (std::uint64_t before = 0; const workloads::Flow& flow : flows) {
    bytes += static_cast<double>(flow.bytes);
    small += flow.bytes <= 5000 ? 1 : 0;
    long_gaps +=
        static_cast<double>(flow.start_ns - std::exchange(before, flow.start_ns)) > 2e6 / count ? 1 : 0;
    ASSERT_NE(flow.source, flow.destination);
  }
  EXPECT_NEAR(bytes / (16 * 50e9 * 2e-3), 0.25, 0.006);
  EXPECT_NEAR(small / count, 0.25, 0.01);
  EXPECT_NEAR(long_gaps / count, std::exp(-1), 0.012);
}

TEST(After, EachRankWaitsForItsOwnPart) {
  const study::Result result = simulate(on_sixteen(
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

TEST(After, RefusesWhatNoRankCouldWaitFor) {
  const std::string text = on_sixteen(
      "{name: a, run_on: model, pattern: compute, ranks: [0], time: 1us}, {name: b, run_on: model, after: a, "
      "pattern: incast, size: 1}");
  EXPECT_EQ(simulate(text).status, study::kPass);
  for (const std::string setting :
       {"workloads.b.after=b", "workloads.b.run_on=cpu",
        "workloads.b={after: a, run_on: model, pattern: compute, time: 1us, ranks: [5]}"})
    EXPECT_THROW(simulate(text, {setting}), study::InputError) << setting;
}

// A small all-reduce takes 2 hops of 2 us between two ranks, and 14 among eight.
TEST(TrainingStep, HidesGradientsBehindComputeButNotActivations) {
  const std::string text = on_sixteen(
      "{name: w, run_on: model, pattern: training_step, layers: 3, forward: 50us, optimizer: 10us, "
      "gradients: 64, tensor_parallel: 2, activations: 16}");
  EXPECT_NEAR(metric(simulate(text), Metric::kDuration), 1000 * (3 * (150 + 4 * 4) + 28 + 10), 1000);
}

}  // namespace
}  // namespace verbatim::test
