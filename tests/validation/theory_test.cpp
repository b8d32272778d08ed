#include <cmath>
#include <set>

#include "tests/support/network.hpp"
#include "tests/support/simulate.hpp"
#include "tests/support/testbed.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

using namespace fabric;

constexpr double kTolerance = 0.02;

const std::string kOneFlow = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 1}}
nic: {profile: ideal, congestion_control: none}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 1GB}]}]
)";

// A full packet is 4124 bytes on the wire, and takes 65 credits.
TEST(Validation, CreditsLimitAFlowToBufferOverRoundTrip) {
  Sheet sheet("credits", {"Cable", "Buffer, packets", "Theory, Gb/s", "Verbatim", "Error"});
  for (const int delay_ns : {500, 5000}) {
    for (const int packets : {2, 8, 31, 256}) {
      const double round_trip_ns = 2 * delay_ns + 4124 * 8 / 400.0;
      const double theory = std::min(400.0 * 4096 / 4124, packets * 4096 * 8 / round_trip_ns);
      Testbed testbed(kOneFlow, {"fabric.kind=infiniband", "fabric.topology=back_to_back",
                                 fmt::format("fabric.link.delay={}ns", delay_ns),
                                 fmt::format("fabric.credits.buffer={}", packets * 65 * 64)});
      const std::string cable = fmt::format("{} ns", delay_ns);
      sheet.compare(cable, packets, {cable, std::to_string(packets)}, theory, testbed.rates(100us, 3ms)[0],
                    kTolerance);
    }
  }
}

// The receiver stops dead, so all that is on its way when the pause is decided must fit.
TEST(Validation, PfcLosesNothingAtTheComputedHeadroom) {
  Sheet sheet("headroom",
              {"Link", "Round trip, bytes", "Computed headroom", "Drops there", "At 3/4", "At 1/2"});
  for (const LinkSpec link : {LinkSpec{Rate::gbps(100), 2us}, LinkSpec{}, LinkSpec{Rate::gbps(800), 2us}}) {
    SwitchSpec spec;
    const std::uint64_t computed = spec.headroom(link);
    const double gbps = link.rate.bits_per_second() / 1e9;
    const double round_trip = gbps / 8 * nanoseconds(2 * link.delay + spec.latency);
    EXPECT_NEAR(static_cast<double>(computed), round_trip + 3 * kWire, kTolerance * round_trip);
    Cells cells{fmt::format("{} Gb/s, {} ns", gbps, nanoseconds(link.delay)), figure(round_trip),
                std::to_string(computed)};
    for (const std::uint64_t quarters : {4, 3, 2}) {
      spec.buffer = 9 * computed + 2'000'000;
      spec.pfc = PfcSpec{.headroom = computed * quarters / 4};
      Network network(star(9, link), spec);
      network.hosts[0].port.set_pausing(1U << 3, true);
      const std::uint64_t drops = network.incast(1000).drops;
      EXPECT_EQ(drops == 0, quarters == 4) << cells[0] << ": " << drops << " at " << quarters << "/4";
      cells.push_back(std::to_string(drops));
    }
    sheet.row(cells);
  }
}

// n balls leave m (1 - 1/m)^n bins empty.
TEST(Validation, EcmpCollidesAsBallsInBins) {
  Sheet sheet("ecmp", {"Flows", "Uplinks", "Theory, uplinks in use", "Verbatim", "Error"});
  constexpr int kDraws = 500;
  for (const int bins : {4, 8}) {
    for (const int balls : {2, 4, 8, 16}) {
      std::string text = fmt::format(
          "fabric: {{topology: {{kind: leaf_spine, leaves: 2, spines: {}, hosts_per_leaf: {}}}}}\n"
          "workloads: [{{name: w, run_on: model, size: 8, flows: [",
          bins, balls);
      for (int ball = 0; ball < balls; ++ball)
        text += fmt::format("{{src: {}, dst: {}}}, ", ball, balls + ball);
      study::Scenario scenario = study::parse_scenario(text + "]}]", "scenario.yaml");
      double used = 0;
      for (scenario.seed = 1; scenario.seed <= kDraws; ++scenario.seed) {
        std::set<std::uint32_t> spines;
        for (const study::FlowResult& flow : study::run(scenario).flows) spines.insert(flow.path.at(1));
        used += static_cast<double>(spines.size()) / kDraws;
      }
      sheet.compare(fmt::format("{} uplinks", bins), balls, {std::to_string(balls), std::to_string(bins)},
                    bins * (1 - std::pow(1 - 1.0 / bins, balls)), used, kTolerance);
    }
  }
}

// Sends packets to host 0 with exponential gaps, and adds up the age of those that it gets.
struct Poisson final : Node {
  Poisson(Context& context, NodeId id) : Node(context, id, 0ns) {}
  void generate(std::uint64_t left) {
    Packet* packet = packets().acquire();
    packet->route = {id(), 0};
    packet->wire_bytes = kWire;
    packet->virtual_address = static_cast<std::uint64_t>(now().count());
    waiting.push(packet);
    port.offer(0);
    const double gap = -std::log(static_cast<double>((random().next() >> 11) + 1) * 0x1p-53) * mean_gap_ps;
    if (left > 0) schedule(now() + Time(std::llround(gap)), next, left - 1);
  }
  Packet* dequeue(Port& /*port*/, unsigned /*priority*/) override {
    return waiting.empty() ? nullptr : waiting.pop();
  }
  void receive(Port& /*port*/, Packet* packet) override {
    total_age_ns += nanoseconds(now() - Time(packet->virtual_address));
    ++received;
    packets().release(packet);
  }

  Port port{*this, 0};
  PacketQueue waiting;
  double mean_gap_ps = 0;
  double total_age_ns = 0;
  double received = 0;
  sim::Callback<Poisson, &Poisson::generate> next{*this};
};

// Pollaczek and Khinchine: the mean wait is rho / 2 (1 - rho) service times.
TEST(Validation, PoissonArrivalsWaitAsMD1) {
  Sheet sheet("md1", {"Load", "Theory, mean wait in ns", "Verbatim", "Error"});
  const LinkSpec fast{Rate::gbps(1600)};
  const LinkSpec slow{Rate::gbps(100)};
  const double service_ns = kWire * 8 / 100.0;
  for (const double load : {0.2, 0.4, 0.6, 0.7, 0.8}) {
    Topology topology = star(5, fast);
    topology.links[topology.links_between(0, 5).at(0)].spec = slow;
    Network<Poisson> network(topology, {.pfc = std::nullopt});
    for (std::size_t sender = 1; sender < 5; ++sender) {
      network.hosts[sender].mean_gap_ps = 4 * 1000 * service_ns / load;
      network.hosts[sender].generate(500'000);
    }
    network.scheduler.run();
    const double unloaded_ns = 2 * 500 + 400 + service_ns / 16 + service_ns;
    sheet.compare("wait", load, {fmt::format("{}", load)}, service_ns * load / (2 * (1 - load)),
                  network.hosts[0].total_age_ns / network.hosts[0].received - unloaded_ns, kTolerance);
  }
}

// A request crosses two cables and two switches, and so does its grant.
double request_and_grant_ns(int delay_ns) { return 2 * 2 * (delay_ns + 400); }

TEST(Validation, VoqAddsOneRoundTripOfRequestAndGrant) {
  Sheet sheet("voq-latency", {"Cable", "Theory, ns more than Ethernet", "Verbatim", "Error"});
  for (const int delay_ns : {100, 500, 2000}) {
    const auto arrival = [&](Kind kind) {
      Network network(leaf_spine(2, 1, 1, {Rate::gbps(400), delay_ns * 1ns}), {.kind = kind});
      network.hosts[0].wire_bytes = 256;
      network.hosts[0].send(1, 3, 1);
      network.scheduler.run();
      return nanoseconds(network.hosts[1].last_arrival);
    };
    sheet.row(Sheet::held({fmt::format("{} ns", delay_ns)}, request_and_grant_ns(delay_ns),
                          arrival(Kind::kVoq) - arrival(Kind::kRoce), kTolerance));
  }
}

// Room is taken from a grant until its packet begins to leave: a round trip, and the time of its 17 cells.
TEST(Validation, VoqFillsAPortOnlyWithARoundTripOfEgressBuffer) {
  Sheet sheet("voq-buffer", {"Egress buffer, packets", "Theory, Gb/s", "Verbatim", "Error"});
  const double held_ns = request_and_grant_ns(500) + 17 * 272 * 8 / (400 * 1.15);
  for (const int packets : {4, 12, 22, 34, 48, 64}) {
    Testbed testbed(kOneFlow, {"fabric.kind=voq", "fabric.voq.deep_latency=0ns",
                               fmt::format("fabric.voq.egress_buffer={}", packets * kFrame)});
    sheet.compare("rate", packets, {std::to_string(packets)},
                  std::min(400.0 * 4096 / kWire, packets * 4096 * 8 / held_ns), testbed.rates(100us, 1ms)[0],
                  kTolerance);
  }
}

}  // namespace
}  // namespace verbatim::test
