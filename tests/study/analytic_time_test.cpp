// Compares simulated transfer times and goodput with formulas, for ideal NICs on an otherwise empty fabric.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/support/ideal_write_time.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

// What RoCEv2 over IPv4 adds to a payload on the wire, including Ethernet's preamble and gap.
constexpr double kPacketOverheadBytes = 82;

struct TestTopology {
  const char* yaml;
  int destination;
  int links;  // The number of links between host 0 and `destination`.
};
constexpr std::array<TestTopology, 4> kTopologies{{
    {.yaml = "{kind: back_to_back}", .destination = 1, .links = 1},
    {.yaml = "{kind: star, hosts: 2}", .destination = 1, .links = 2},
    {.yaml = "{kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 1}", .destination = 1, .links = 4},
    {.yaml = "{kind: fat_tree, k: 4}", .destination = 15, .links = 6},
}};
constexpr std::array kRatesGbps{1.0, 10.0, 25.0, 56.0, 100.0, 137.3, 400.0, 1600.0};
constexpr std::array kDelaysNs{0.0, 5.0, 500.0, 3000.0};
constexpr std::array kMtus{256U, 512U, 1024U, 2048U, 4096U};

template <class Array>
const auto& pick(const Array& choices, std::mt19937_64& random) {
  return choices[random() % choices.size()];
}

// Returns a size that fills up to three packets exactly, or has one byte more.
std::uint64_t draw_boundary_size(std::uint32_t mtu, std::mt19937_64& random) {
  const std::uint64_t full_packets = random() % 4;
  return full_packets * mtu + random() % 2;
}

// Returns a size below 4 MiB. Each order of magnitude is about equally likely.
std::uint64_t draw_any_size(std::mt19937_64& random) {
  constexpr unsigned kMaxBits = 22;
  const std::uint64_t bits = random();
  return bits >> (64 - kMaxBits + random() % kMaxBits);
}

TEST(AnalyticTime, OneFlowTakesItsWireTimeAtAnyRateMtuAndSize) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 400; ++round) {
    const TestTopology& topology = pick(kTopologies, random);
    const IdealPath path{.gbps = pick(kRatesGbps, random),
                         .delay_ns = pick(kDelaysNs, random),
                         .links = topology.links,
                         .mtu = pick(kMtus, random)};
    const std::uint64_t size = round % 5 == 0 ? draw_boundary_size(path.mtu, random) : draw_any_size(random);
    const study::Result result =
        simulate(fmt::format("fabric: {{topology: {}, link: {{rate: {}Gbps, delay: {}ns}}, mtu: {}, switch: "
                             "{{latency: 0ns}}}}\nnic: {{profile: ideal}}\n"
                             "workloads: [{{flows: [{{src: 0, dst: {}, size: {}}}], run_on: model}}]",
                             topology.yaml, path.gbps, path.delay_ns, path.mtu, topology.destination, size));
    ASSERT_NEAR(metric(result, Metric::kFctMax) / ideal_write_time_ns(path, size), 1, 1e-3)
        << topology.yaml << ", " << path.gbps << " Gb/s, " << path.delay_ns << " ns, MTU " << path.mtu << ", "
        << size << " B";
  }
}

TEST(AnalyticTime, GoodputIsTheLinkRateLessThePacketOverhead) {
  const std::string scenario =
      "fabric: {link: {rate: 100Gbps}}\nnic: {profile: ideal}\n"
      "workloads: [{flows: [{src: 0, dst: 1, size: 1.5GB}], run_on: model}]";
  const auto expected_gbps = [](double mtu) { return 100 * mtu / (mtu + kPacketOverheadBytes); };
  EXPECT_NEAR(metric(simulate(scenario), Metric::kGoodput), expected_gbps(4096), 0.005);
  EXPECT_NEAR(metric(simulate(scenario, {"fabric.mtu=1024"}), Metric::kGoodput), expected_gbps(1024), 0.005);
  // A connection uses the smaller MTU of its two hosts.
  EXPECT_NEAR(metric(simulate(scenario, {"overrides=[{hosts: [1], mtu: 1024}]"}), Metric::kGoodput),
              expected_gbps(1024), 0.005);
}

}  // namespace
}  // namespace verbatim::test
