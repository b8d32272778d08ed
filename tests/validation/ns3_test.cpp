// Compares incasts under PFC and DCQCN with the results of an ns-3 model of the same network.
#include "tests/support/simulate.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

enum class Ns3Control : std::uint8_t { kPfc, kDcqcn };
// This value of Ns3Case::senders stands for another topology: an incast of ten senders across two switches,
// beside a victim flow that shares only the link between the switches.
constexpr int kDumbbell = 0;

// The times are completion times: the mean over all flows, that of the slowest flow, and that of the
// dumbbell's victim.
struct Ns3Results {
  double mean_us = 0;
  double last_us = 0;
  double victim_us = 0;
  double peak_queue_bytes = 0;
};

struct Ns3Case {
  Ns3Control control;
  int senders;
  int megabytes;
  int buffer_mib;
  Ns3Results ns3;
};

// The results come from HPCC's ns-3 model (alibaba-edu/High-Precision-Congestion-Control at 9f4be2a) with
// payloads of 4096 bytes. With DCQCN they are means of ten seeds.
const std::vector<Ns3Case> kNs3Cases{
    {Ns3Control::kPfc, 1, 2, 32, {166.0, 166.0, 0.0, 4144}},
    {Ns3Control::kPfc, 2, 2, 32, {327.5, 327.6, 0.0, 2026416}},
    {Ns3Control::kPfc, 8, 2, 32, {1297.0, 1297.3, 0.0, 14165504}},
    {Ns3Control::kPfc, 32, 2, 32, {5153.0, 5176.3, 0.0, 26886272}},
    {Ns3Control::kPfc, 1, 20, 32, {1620.6, 1620.6, 0.0, 4144}},
    {Ns3Control::kPfc, 2, 20, 32, {3236.6, 3236.8, 0.0, 6472928}},
    {Ns3Control::kPfc, 8, 20, 32, {12925.1, 12934.0, 0.0, 16348080}},
    {Ns3Control::kPfc, 32, 20, 32, {51675.6, 51723.1, 0.0, 26886272}},
    {Ns3Control::kPfc, kDumbbell, 20, 32, {15074.7, 16546.0, 16545.8, 17802624}},
    {Ns3Control::kPfc, kDumbbell, 20, 4, {15164.2, 16969.6, 16963.1, 2279200}},
    {Ns3Control::kDcqcn, 1, 2, 32, {166.0, 166.0, 0.0, 4144}},
    {Ns3Control::kDcqcn, 2, 2, 32, {531.2, 559.2, 0.0, 744677}},
    {Ns3Control::kDcqcn, 8, 2, 32, {1833.3, 1996.7, 0.0, 2802587}},
    {Ns3Control::kDcqcn, 32, 2, 32, {5007.1, 5458.0, 0.0, 25669125}},
    {Ns3Control::kDcqcn, 1, 20, 32, {1620.6, 1620.6, 0.0, 4144}},
    {Ns3Control::kDcqcn, 2, 20, 32, {3695.7, 3853.4, 0.0, 1056720}},
    {Ns3Control::kDcqcn, 8, 20, 32, {13790.9, 14501.1, 0.0, 2802587}},
    {Ns3Control::kDcqcn, 32, 20, 32, {52282.5, 55436.7, 0.0, 25671666}},
    {Ns3Control::kDcqcn, kDumbbell, 20, 32, {15521.7, 17998.7, 3047.5, 3599893}},
    {Ns3Control::kDcqcn, kDumbbell, 20, 4, {15187.0, 18077.1, 4736.6, 2198392}},
};

const std::string kNs3Scenario = R"(
fabric:
  topology: {kind: star, hosts: 33}
  link: {rate: 100Gbps, delay: 1us}
  switch: {latency: 0ns}
  ecn: {kmin: 400KB, kmax: 1600KB, pmax: 0.2}
nic: {profile: ideal, ack_every: 1, congestion_control: {kind: dcqcn, preset: hpcc}}
workloads: [{name: w, run_on: model, size: 1MB, flows: []}]
expect: [drops == 0]
)";

std::vector<std::string> settings_for(const Ns3Case& setup) {
  std::vector<std::string> settings{fmt::format("workloads.w.size={}MB", setup.megabytes),
                                    fmt::format("fabric.switch.buffer={}MiB", setup.buffer_mib)};
  if (setup.control == Ns3Control::kPfc) settings.emplace_back("fabric.ecn=false");
  std::string flows;
  if (setup.senders == kDumbbell) {
    settings.emplace_back(
        "fabric.topology={kind: custom, links: [[host0..2, switch0], [host3..12, switch1], [switch0, "
        "switch1]]}");
    flows = "{src: 2, dst: 12}, ";  // the victim
    for (const int host : {0, 1, 3, 4, 5, 6, 7, 8, 9, 10})
      flows += fmt::format("{{src: {}, dst: 11}}, ", host);
  } else {
    for (int host = 1; host <= setup.senders; ++host) flows += fmt::format("{{src: {}, dst: 0}}, ", host);
  }
  settings.push_back("workloads.w.flows=[" + flows + "]");
  return settings;
}

Ns3Results simulate_case(const Ns3Case& setup) {
  study::Scenario scenario = study::parse_scenario(kNs3Scenario, "scenario.yaml", {settings_for(setup)});
  const std::uint64_t seeds = setup.control == Ns3Control::kDcqcn ? 10 : 1;
  const double weight = 1 / static_cast<double>(seeds);
  Ns3Results mean;
  for (scenario.seed = 1; scenario.seed <= seeds; ++scenario.seed) {
    const study::Result result = study::run(scenario);
    EXPECT_EQ(result.status, study::kPass);
    for (const study::FlowResult& flow : result.flows)
      mean.mean_us += weight * completion_time_us(flow) / static_cast<double>(result.flows.size());
    mean.last_us += weight * metric(result, Metric::kFctMax) / 1e3;
    mean.victim_us += weight * completion_time_us(result.flows.front());
    mean.peak_queue_bytes += weight * metric(result, Metric::kQueuePeak);
  }
  return mean;
}

double mean_time_tolerance(const Ns3Case& setup) {
  if (setup.control == Ns3Control::kPfc) return 0.02;
  return setup.megabytes == 2 ? 0.10 : 0.05;
}

TEST(Validation, CompletionTimesAndQueuesAgreeWithNs3) {
  ValidationTable table("ns3", {"Case", "Control", "ns-3, mean µs", "Verbatim", "Error",
                                "ns-3, peak queue KB", "Verbatim", "Error"});
  ValidationTable victim_table("ns3-victim", {"Buffer", "Control", "ns-3, victim's µs", "Verbatim", "Error"});
  for (const Ns3Case& setup : kNs3Cases) {
    const Ns3Results& ns3 = setup.ns3;
    const Ns3Results measured = simulate_case(setup);
    const std::string control = setup.control == Ns3Control::kDcqcn ? "DCQCN" : "PFC";
    const std::string name = setup.senders == kDumbbell
                                 ? fmt::format("Dumbbell, {} MiB", setup.buffer_mib)
                                 : fmt::format("{} to 1, {} MB", setup.senders, setup.megabytes);
    if (setup.control == Ns3Control::kPfc) {
      EXPECT_NEAR(measured.last_us, ns3.last_us, 0.02 * ns3.last_us) << name;
    }
    const Cells time_cells = check_and_append(
        {name, control},
        {.reference = ns3.mean_us, .measured = measured.mean_us, .tolerance = mean_time_tolerance(setup)});
    table.add_row(check_and_append(time_cells, {.reference = ns3.peak_queue_bytes / 1e3,
                                                .measured = measured.peak_queue_bytes / 1e3,
                                                .tolerance = 0.2}));
    table.add_point(control, /*x_value=*/0, ns3.mean_us, measured.mean_us);
    if (setup.senders == kDumbbell) {
      victim_table.add_row(
          check_and_append({fmt::format("{} MiB", setup.buffer_mib), control},
                           {.reference = ns3.victim_us, .measured = measured.victim_us, .tolerance = 0.2}));
    }
  }
}

}  // namespace
}  // namespace verbatim::test
