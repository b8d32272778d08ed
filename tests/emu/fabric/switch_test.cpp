// The Ethernet switch's shared buffer, PFC and ECN marking, between hosts that send at line rate.
#include <gtest/gtest.h>

#include "tests/support/network.hpp"

namespace verbatim::fabric {
namespace {

TEST(Switch, PfcLosesNothingAndKeepsTheBottleneckBusy) {
  for (const LinkSpec link : {LinkSpec{}, LinkSpec{.rate = Rate::gbps(25), .delay = 10ns},
                              LinkSpec{.rate = Rate::gbps(800), .delay = 2us}}) {
    SwitchSpec spec;
    // The headroom of each of the nine ports, and 2 MB for them to share.
    spec.buffer = 9 * spec.headroom(link) + 2'000'000;
    Network network(star(9, link), spec);
    const Counters counters = network.run_incast(1000);
    EXPECT_EQ(counters.drops, 0U);
    EXPECT_GT(counters.pfc_pauses, 0U);
    // The first packet reaches the switch, and then all 8000 leave it back to back.
    EXPECT_EQ(network.hosts[0].last_arrival,
              (1 + 8000) * link.rate.time_for(kFullWireBytes) + 2 * link.delay + spec.latency);
  }
}

TEST(Switch, PfcLosesPacketsWithHalfTheHeadroom) {
  const LinkSpec link;
  SwitchSpec spec{.buffer = 2'000'000};
  spec.pfc = PfcSpec{.headroom = spec.headroom(link) / 2};
  EXPECT_GT(Network(star(9, link), spec).run_incast(1000).drops, 0U);
}

// A queue under a dynamic threshold settles at alpha / (1 + alpha) of the buffer.
TEST(Switch, ALossyQueueStopsAtItsDynamicThreshold) {
  for (const double alpha : {0.5, 1.0, 4.0}) {
    Network network(star(5, LinkSpec{}), {.buffer = 3'000'000, .lossy_alpha = alpha, .pfc = std::nullopt});
    const Counters counters = network.run_incast(2000);
    EXPECT_NEAR(static_cast<double>(counters.queue_peak_bytes), 3e6 * alpha / (1 + alpha), kFullFrameBytes);
    EXPECT_EQ(counters.drops + static_cast<std::uint64_t>(network.hosts[0].received_packets), 8000U);
  }
}

// Two senders fill the queue to 1000 packets at a steady pace, and it drains at the same pace. So two packets
// leave at each queue length. RED marks none below kmin and all above kmax. Between the two, the probability
// rises from 0 to pmax.
TEST(Switch, RedMarksInProportionToTheQueueLength) {
  const auto count_marks = [](EcnSpec ecn) {
    Network network(star(3, LinkSpec{}), {.pfc = std::nullopt, .ecn = ecn});
    network.run_incast(1000);
    return network.hosts[0].marked_packets;
  };
  constexpr std::uint64_t kPacket = kFullFrameBytes;
  EXPECT_EQ(count_marks({.kmin = 1000 * kPacket, .kmax = 2000 * kPacket, .pmax = 1}), 0);
  EXPECT_NEAR(count_marks({.kmin = 600 * kPacket, .kmax = 600 * kPacket, .pmax = 0}), 800, 3);
  EXPECT_NEAR(count_marks({.kmin = 200 * kPacket, .kmax = 1000 * kPacket, .pmax = 0.5}), 1600 * 0.25, 60);
}

// Host 0 is one of four senders to host 5, so it gets a quarter of a link. The victim shares only the path
// between the leaves with host 0. On the same priority, PFC holds it to the same rate.
TEST(Switch, APauseStopsOnlyItsOwnPriority) {
  const auto victim_slowdown = [](std::uint8_t victim_priority) {
    constexpr int kVictimPackets = 2000;
    const LinkSpec link;
    Network network(leaf_spine(/*leaves=*/2, /*spines=*/1, /*hosts_per_leaf=*/5, link),
                    {.buffer = 1'500'000});
    for (const HostId sender : {0, 6, 7, 8}) network.hosts[sender].send({.destination = 5, .packets = 3000});
    network.hosts[1].send({.destination = 9, .packets = kVictimPackets, .priority = victim_priority});
    network.scheduler.run();
    return nanoseconds(network.hosts[9].last_arrival) /
           nanoseconds(kVictimPackets * link.rate.time_for(kFullWireBytes));
  };
  EXPECT_GT(victim_slowdown(kTestPriority), 3);
  EXPECT_LT(victim_slowdown(kTestPriority + 1), 1.6);
}

TEST(Link, LosesPacketsWithTheGivenProbability) {
  Network network(back_to_back({.loss = 0.1}));
  EXPECT_NEAR(static_cast<double>(network.run_incast(10'000).drops), 1000, 120);
}

}  // namespace
}  // namespace verbatim::fabric
