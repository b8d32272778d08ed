#include <gtest/gtest.h>

#include <set>

#include "tests/support/network.hpp"

namespace verbatim::fabric {
namespace {

TEST(Switch, PfcLosesNothingAndKeepsTheBottleneckBusy) {
  for (const LinkSpec link : {LinkSpec{}, LinkSpec{Rate::gbps(25), 10ns}, LinkSpec{Rate::gbps(800), 2us}}) {
    SwitchSpec spec;
    spec.buffer = 9 * spec.headroom(link) + 2'000'000;
    Network network(star(9, link), spec);
    const Counters counters = network.incast(1000);
    EXPECT_EQ(counters.drops, 0U);
    EXPECT_GT(counters.pfc_pauses, 0U);
    EXPECT_EQ(network.hosts[0].last_arrival,
              8001 * link.rate.time_for(kWire) + 2 * link.delay + spec.latency);
  }
}

TEST(Switch, HalfTheHeadroomLosesPackets) {
  SwitchSpec spec{.buffer = 2'000'000};
  spec.pfc = PfcSpec{.headroom = spec.headroom({}) / 2};
  EXPECT_GT(Network(star(9, {}), spec).incast(1000).drops, 0U);
}

// A queue under a dynamic threshold settles at alpha / (1 + alpha) of the buffer.
TEST(Switch, ALossyQueueStopsAtItsDynamicThreshold) {
  for (const double alpha : {0.5, 1.0, 4.0}) {
    Network network(star(5, {}), {.buffer = 3'000'000, .lossy_alpha = alpha, .pfc = std::nullopt});
    const Counters counters = network.incast(2000);
    EXPECT_NEAR(static_cast<double>(counters.queue_peak_bytes), 3e6 * alpha / (1 + alpha), kFrame);
    EXPECT_EQ(counters.drops + static_cast<std::uint64_t>(network.hosts[0].received), 8000U);
  }
}

// Two senders fill the queue to 1000 packets at a steady pace, and it drains at the same pace.
TEST(Switch, RedMarksInProportionToTheQueue) {
  const auto marks = [](EcnSpec ecn) {
    Network network(star(3, {}), {.pfc = std::nullopt, .ecn = ecn});
    network.incast(1000);
    return network.hosts[0].marked;
  };
  constexpr std::uint64_t kPacket = kFrame;
  EXPECT_EQ(marks({1000 * kPacket, 2000 * kPacket, 1}), 0);
  EXPECT_NEAR(marks({600 * kPacket, 600 * kPacket, 0}), 800, 3);
  EXPECT_NEAR(marks({200 * kPacket, 1000 * kPacket, 0.5}), 1600 * 0.25, 60);
}

TEST(Switch, APauseStopsOnlyItsOwnPriority) {
  const auto victim_time = [](std::uint8_t priority) {
    Network network(leaf_spine(2, 1, 5, {}), {.buffer = 1'500'000});
    for (const HostId sender : {0, 6, 7, 8}) network.hosts[sender].send(5, 3, 3000);
    network.hosts[1].send(9, priority, 2000);
    network.scheduler.run();
    return nanoseconds(network.hosts[9].last_arrival) / nanoseconds(2000 * LinkSpec{}.rate.time_for(kWire));
  };
  // Host 0 gets a quarter of its destination's link. A victim on its priority is held to the same on the
  // trunk.
  EXPECT_GT(victim_time(3), 3);
  EXPECT_LT(victim_time(4), 1.6);
}

TEST(Routing, EcmpHashesTheSourcePortOverAllShortestPaths) {
  const Topology topology = fat_tree(4, {});
  Network network(topology);
  const auto paths = [&](HostId to) {
    std::set<std::vector<NodeId>> seen;
    for (std::uint16_t port = 0xc000; port < 0xc100; ++port) seen.insert(network.fabric.path({0, to, port}));
    return seen;
  };
  EXPECT_EQ(topology.hosts, 16U);
  EXPECT_EQ(paths(1).size(), 1U);
  EXPECT_EQ(paths(2).size(), 2U);
  EXPECT_EQ(paths(15).size(), 4U);
  EXPECT_EQ(paths(15).begin()->size(), 5U);

  const std::size_t link =
      topology.links_between(topology.find("spine6").at(0), topology.find("leaf7").at(0)).at(0);
  network.fabric.begin_outage(link);
  EXPECT_EQ(paths(15).size(), 2U);
  network.fabric.end_outage(link);
  EXPECT_EQ(paths(15).size(), 4U);
}

TEST(Link, LosesItsShareOfPackets) {
  Network network(back_to_back({.loss = 0.1}));
  EXPECT_NEAR(static_cast<double>(network.incast(10'000).drops), 1000, 120);
}

}  // namespace
}  // namespace verbatim::fabric
