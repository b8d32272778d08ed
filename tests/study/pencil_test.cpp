#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/support/pencil.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

TEST(Pencil, OneFlowTakesItsWireTimeAtAnyRateMtuAndSize) {
  const std::vector<std::tuple<const char*, int, int>> topologies{
      {"{kind: back_to_back}", 1, 1},
      {"{kind: star, hosts: 2}", 1, 2},
      {"{kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 1}", 1, 4},
      {"{kind: fat_tree, k: 4}", 15, 6}};
  std::mt19937_64 random(1);
  for (int round = 0; round < 400; ++round) {
    const auto& [topology, destination, links] = topologies[random() % topologies.size()];
    const Path path{std::array{1.0, 10.0, 25.0, 56.0, 100.0, 137.3, 400.0, 1600.0}[random() % 8],
                    std::array{0.0, 5.0, 500.0, 3000.0}[random() % 4], links, 256U << random() % 5};
    const std::uint64_t size =
        round % 5 == 0 ? random() % 4 * path.mtu + random() % 2 : random() >> (42 + random() % 22);
    const study::Result result =
        simulate(fmt::format("fabric: {{topology: {}, link: {{rate: {}Gbps, delay: {}ns}}, mtu: {}, switch: "
                             "{{latency: 0ns}}}}\nnic: {{profile: ideal}}\n"
                             "workloads: [{{flows: [{{src: 0, dst: {}, size: {}}}], run_on: model}}]",
                             topology, path.gbps, path.delay_ns, path.mtu, destination, size));
    ASSERT_NEAR(metric(result, Metric::kFctMax) / pencil_ns(path, size), 1, 1e-3)
        << topology << ", " << path.gbps << " Gb/s, " << path.delay_ns << " ns, MTU " << path.mtu << ", "
        << size << " B";
  }
}

TEST(Pencil, GoodputIsWhatTheHeadersLeave) {
  const std::string scenario =
      "fabric: {link: {rate: 100Gbps}}\nnic: {profile: ideal}\n"
      "workloads: [{flows: [{src: 0, dst: 1, size: 1.5GB}], run_on: model}]";
  EXPECT_NEAR(metric(simulate(scenario), Metric::kGoodput), 100.0 * 4096 / (4096 + 82), 0.005);
  EXPECT_NEAR(metric(simulate(scenario, {"fabric.mtu=1024"}), Metric::kGoodput), 100.0 * 1024 / (1024 + 82),
              0.005);
  EXPECT_NEAR(metric(simulate(scenario, {"overrides=[{hosts: [1], mtu: 1024}]"}), Metric::kGoodput),
              100.0 * 1024 / (1024 + 82), 0.005);
}

}  // namespace
}  // namespace verbatim::test
