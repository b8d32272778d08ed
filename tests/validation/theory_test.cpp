// Compares the fabric with results that can be derived on paper: credit limits, PFC headroom, ECMP
// collisions, queueing theory and the round trip of a scheduled fabric. In a scheduled fabric (`voq`), a
// packet waits at its first switch, in a virtual output queue, until the switch port that leads to its
// destination has room for it. The first switch sends a request for that room, and the last answers with a
// grant.
#include <cmath>
#include <cstring>
#include <set>

#include "tests/support/network.hpp"
#include "tests/support/simulate.hpp"
#include "tests/support/testbed.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

using namespace fabric;

constexpr double kTolerance = 0.02;

const std::string kOneFlow = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 1}}
nic: {profile: ideal, congestion_control: none}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 1GB}]}]
)";

// A full InfiniBand packet is 4124 bytes on the wire, and takes 65 credits of 64 bytes.
TEST(Validation, CreditsLimitAFlowToOneBufferPerRoundTrip) {
  ValidationTable table("credits", {"Cable", "Buffer, packets", "Theory, Gb/s", "Verbatim", "Error"});
  for (const int delay_ns : {500, 5000}) {
    for (const int packets : {2, 8, 31, 256}) {
      const double round_trip_ns = 2 * delay_ns + 4124 * 8 / 400.0;
      const double theory_gbps = std::min(400.0 * 4096 / 4124, packets * 4096 * 8 / round_trip_ns);
      Testbed testbed(kOneFlow, {"fabric.kind=infiniband", "fabric.topology=back_to_back",
                                 fmt::format("fabric.link.delay={}ns", delay_ns),
                                 fmt::format("fabric.credits.buffer={}", packets * 65 * 64)});
      const std::string cable = fmt::format("{} ns", delay_ns);
      table.check_and_plot(cable, packets, {cable, std::to_string(packets)},
                           {.reference = theory_gbps,
                            .measured = testbed.measure_gbps(100us, 3ms)[0],
                            .tolerance = kTolerance});
    }
  }
}

// The receiver pauses its link for good. So everything that is in flight when the switch decides to pause a
// sender must fit in the headroom.
TEST(Validation, PfcLosesNothingAtTheComputedHeadroom) {
  ValidationTable table(
      "headroom", {"Link", "Round trip, bytes", "Computed headroom", "Drops there", "At 3/4", "At 1/2"});
  for (const LinkSpec link : {LinkSpec{Rate::gbps(100), 2us}, LinkSpec{}, LinkSpec{Rate::gbps(800), 2us}}) {
    SwitchSpec spec;
    const std::uint64_t headroom = spec.headroom(link);
    const double gbps = link.rate.bits_per_second() / 1e9;
    const double round_trip_bytes = gbps / 8 * nanoseconds(2 * link.delay + spec.latency);
    EXPECT_NEAR(static_cast<double>(headroom), round_trip_bytes + 3 * kFullWireBytes,
                kTolerance * round_trip_bytes);
    Cells cells{fmt::format("{} Gb/s, {} ns", gbps, nanoseconds(link.delay)), format_figure(round_trip_bytes),
                std::to_string(headroom)};
    for (const std::uint64_t quarters : {4, 3, 2}) {
      spec.buffer = 9 * headroom + 2'000'000;
      spec.pfc = PfcSpec{.headroom = headroom * quarters / 4};
      Network network(star(9, link), spec);
      network.hosts[0].port.flow_control().set_pausing(priority_bit(kTestPriority), /*pause=*/true);
      const std::uint64_t drops = network.run_incast(1000).drops;
      EXPECT_EQ(drops == 0, quarters == 4) << cells[0] << ": " << drops << " at " << quarters << "/4";
      cells.push_back(std::to_string(drops));
    }
    table.add_row(cells);
  }
}

// When n balls fall at random into m bins, m (1 - 1/m)^n bins stay empty on average.
TEST(Validation, EcmpFlowsCollideLikeBallsInBins) {
  ValidationTable table("ecmp", {"Flows", "Uplinks", "Theory, uplinks in use", "Verbatim", "Error"});
  constexpr int kSeeds = 500;
  for (const int uplinks : {4, 8}) {
    for (const int flow_count : {2, 4, 8, 16}) {
      std::string text = fmt::format(
          "fabric: {{topology: {{kind: leaf_spine, leaves: 2, spines: {}, hosts_per_leaf: {}}}}}\n"
          "workloads: [{{name: w, run_on: model, size: 8, flows: [",
          uplinks, flow_count);
      for (int source = 0; source < flow_count; ++source)
        text += fmt::format("{{src: {}, dst: {}}}, ", source, flow_count + source);
      study::Scenario scenario = study::parse_scenario(text + "]}]", "scenario.yaml");
      double mean_uplinks_in_use = 0;
      for (scenario.seed = 1; scenario.seed <= kSeeds; ++scenario.seed) {
        std::set<std::uint32_t> spines;
        for (const study::FlowResult& flow : study::run(scenario).flows) spines.insert(flow.path.at(1));
        mean_uplinks_in_use += static_cast<double>(spines.size()) / kSeeds;
      }
      const double theory = uplinks * (1 - std::pow(1 - 1.0 / uplinks, flow_count));
      table.check_and_plot(fmt::format("{} uplinks", uplinks), flow_count,
                           {std::to_string(flow_count), std::to_string(uplinks)},
                           {.reference = theory, .measured = mean_uplinks_in_use, .tolerance = kTolerance});
    }
  }
}

// Sends packets to host 0 at exponentially distributed intervals. Each packet's payload is the time at which
// it was made, from which the receiver adds up the delays.
struct PoissonHost final : Node {
  PoissonHost(Context& context, NodeId id) : Node(context, id, /*latency=*/0ns) {}

  void generate(std::uint64_t later_packets) {
    Packet* packet = packets().acquire();
    packet->route = {.source = id(), .destination = 0};
    packet->wire_bytes = kFullWireBytes;
    const std::int64_t created_ps = now().count();
    packet->payload_bytes = sizeof created_ps;
    std::memcpy(packets().payload_of(*packet).data(), &created_ps, sizeof created_ps);
    unsent.push(packet);
    port.offer(packet->route.priority);
    // A double holds 53 bits, so the top 53 of the random bits are used.
    const double uniform =
        static_cast<double>((random().next() >> 11) + 1) * 0x1p-53;  // above 0, and up to 1
    const Time gap(std::llround(-std::log(uniform) * mean_gap_ps));
    if (later_packets > 0) schedule(now() + gap, generate_next, later_packets - 1);
  }
  Packet* dequeue(Port& /*port*/, unsigned /*priority*/) override {
    return unsent.empty() ? nullptr : unsent.pop();
  }
  void receive(Port& /*port*/, Packet* packet) override {
    std::int64_t created_ps = 0;
    std::memcpy(&created_ps, packet->payload->data(), sizeof created_ps);
    total_delay_ns += nanoseconds(now() - Time(created_ps));
    ++received_packets;
    packets().release(packet);
  }

  Port port{*this, 0};
  PacketQueue unsent;
  double mean_gap_ps = 0;
  double total_delay_ns = 0;
  double received_packets = 0;
  sim::Callback<PoissonHost, &PoissonHost::generate> generate_next{*this};
};

// By the Pollaczek-Khinchine formula, the mean wait at the load rho is rho / (2 (1 - rho)) service times.
TEST(Validation, PoissonArrivalsWaitAsInAnMD1Queue) {
  constexpr std::uint32_t kSenders = 4;
  constexpr NodeId kSwitch = kSenders + 1;
  ValidationTable table("md1", {"Load", "Theory, mean wait in ns", "Verbatim", "Error"});
  const LinkSpec sender_link{.rate = Rate::gbps(1600)};
  const LinkSpec receiver_link{.rate = Rate::gbps(100)};
  const double service_ns = kFullWireBytes * 8 / 100.0;
  // Two cables of 500 ns, the switch's 400 ns, and the packet's time on each of the two links.
  const double unloaded_delay_ns = 2 * 500 + 400 + service_ns / 16 + service_ns;
  for (const double load : {0.2, 0.4, 0.6, 0.7, 0.8}) {
    Topology topology = star(kSenders + 1, sender_link);
    topology.links[topology.links_between(0, kSwitch).at(0)].spec = receiver_link;
    Network<PoissonHost> network(topology, {.pfc = std::nullopt});
    for (std::size_t sender = 1; sender <= kSenders; ++sender) {
      network.hosts[sender].mean_gap_ps = kSenders * 1000 * service_ns / load;
      network.hosts[sender].generate(500'000);
    }
    network.scheduler.run();
    const PoissonHost& receiver = network.hosts[0];
    table.check_and_plot("wait", load, {fmt::format("{}", load)},
                         {.reference = service_ns * load / (2 * (1 - load)),
                          .measured = receiver.total_delay_ns / receiver.received_packets - unloaded_delay_ns,
                          .tolerance = kTolerance});
  }
}

// A request crosses two cables and two switches of 400 ns, and so does its grant.
double request_and_grant_ns(int delay_ns) { return 2 * 2 * (delay_ns + 400); }

TEST(Validation, VoqAddsOneRoundTripOfRequestAndGrant) {
  ValidationTable table("voq-latency", {"Cable", "Theory, ns more than Ethernet", "Verbatim", "Error"});
  for (const int delay_ns : {100, 500, 2000}) {
    const auto arrival_ns = [&](std::string_view kind) {
      Network network(leaf_spine(/*leaves=*/2, /*spines=*/1, /*hosts_per_leaf=*/1, {.delay = delay_ns * 1ns}),
                      {.kind = &kind_named(kind)});
      network.hosts[0].wire_bytes = 256;
      network.hosts[0].send({.destination = 1, .packets = 1});
      network.scheduler.run();
      return nanoseconds(network.hosts[1].last_arrival);
    };
    table.add_row(check_and_append({fmt::format("{} ns", delay_ns)},
                                   {.reference = request_and_grant_ns(delay_ns),
                                    .measured = arrival_ns("voq") - arrival_ns("roce"),
                                    .tolerance = kTolerance}));
  }
}

// A packet reserves egress buffer from its grant until it begins to leave. That takes a round trip, plus the
// time to cross between the switches. The packet crosses as 17 cells of 272 bytes, on a link that is 1.15
// times as fast as a host's.
TEST(Validation, VoqNeedsARoundTripOfEgressBufferForFullRate) {
  ValidationTable table("voq-buffer", {"Egress buffer, packets", "Theory, Gb/s", "Verbatim", "Error"});
  const double reserved_ns = request_and_grant_ns(500) + 17 * 272 * 8 / (400 * 1.15);
  for (const int packets : {4, 12, 22, 34, 48, 64}) {
    Testbed testbed(kOneFlow, {"fabric.kind=voq", "fabric.voq.deep_latency=0ns",
                               fmt::format("fabric.voq.egress_buffer={}", packets * kFullFrameBytes)});
    const double theory_gbps = std::min(400.0 * 4096 / kFullWireBytes, packets * 4096 * 8 / reserved_ns);
    table.check_and_plot(
        "rate", packets, {std::to_string(packets)},
        {.reference = theory_gbps, .measured = testbed.measure_gbps(100us, 1ms)[0], .tolerance = kTolerance});
  }
}

}  // namespace
}  // namespace verbatim::test
