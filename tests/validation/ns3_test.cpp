#include "tests/support/simulate.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

struct Case {
  bool dcqcn;
  int senders;  // 0 for the victim's dumbbell
  int megabytes;
  int buffer_mib;
  double mean_us;
  double last_us;
  double victim_us;
  double peak_queue_bytes;
};

// From HPCC's ns-3 model (alibaba-edu/High-Precision-Congestion-Control at 9f4be2a) with payloads of 4096
// bytes. With DCQCN they are means of ten seeds.
const std::vector<Case> kCases{
    {false, 1, 2, 32, 166.0, 166.0, 0.0, 4144},
    {false, 2, 2, 32, 327.5, 327.6, 0.0, 2026416},
    {false, 8, 2, 32, 1297.0, 1297.3, 0.0, 14165504},
    {false, 32, 2, 32, 5153.0, 5176.3, 0.0, 26886272},
    {false, 1, 20, 32, 1620.6, 1620.6, 0.0, 4144},
    {false, 2, 20, 32, 3236.6, 3236.8, 0.0, 6472928},
    {false, 8, 20, 32, 12925.1, 12934.0, 0.0, 16348080},
    {false, 32, 20, 32, 51675.6, 51723.1, 0.0, 26886272},
    {false, 0, 20, 32, 15074.7, 16546.0, 16545.8, 17802624},
    {false, 0, 20, 4, 15164.2, 16969.6, 16963.1, 2279200},
    {true, 1, 2, 32, 166.0, 166.0, 0.0, 4144},
    {true, 2, 2, 32, 531.2, 559.2, 0.0, 744677},
    {true, 8, 2, 32, 1833.3, 1996.7, 0.0, 2802587},
    {true, 32, 2, 32, 5007.1, 5458.0, 0.0, 25669125},
    {true, 1, 20, 32, 1620.6, 1620.6, 0.0, 4144},
    {true, 2, 20, 32, 3695.7, 3853.4, 0.0, 1056720},
    {true, 8, 20, 32, 13790.9, 14501.1, 0.0, 2802587},
    {true, 32, 20, 32, 52282.5, 55436.7, 0.0, 25671666},
    {true, 0, 20, 32, 15521.7, 17998.7, 3047.5, 3599893},
    {true, 0, 20, 4, 15187.0, 18077.1, 4736.6, 2198392},
};

const std::string kSettings = R"(
fabric:
  topology: {kind: star, hosts: 33}
  link: {rate: 100Gbps, delay: 1us}
  switch: {latency: 0ns}
  ecn: {kmin: 400KB, kmax: 1600KB, pmax: 0.2}
nic: {profile: ideal, ack_every: 1, congestion_control: {kind: dcqcn, preset: hpcc}}
workloads: [{name: w, run_on: model, size: 1MB, flows: []}]
expect: [drops == 0]
)";

Case simulate_like(const Case& theirs) {
  std::string flows = theirs.senders > 0 ? "" : "{src: 2, dst: 12}, {src: 0, dst: 11}, {src: 1, dst: 11}, ";
  for (int host = 1; host <= theirs.senders; ++host) flows += fmt::format("{{src: {}, dst: 0}}, ", host);
  for (int host = 3; theirs.senders == 0 && host <= 10; ++host)
    flows += fmt::format("{{src: {}, dst: 11}}, ", host);
  std::vector<std::string> settings{"workloads.w.flows=[" + flows + "]",
                                    fmt::format("workloads.w.size={}MB", theirs.megabytes),
                                    fmt::format("fabric.switch.buffer={}MiB", theirs.buffer_mib)};
  if (!theirs.dcqcn) settings.emplace_back("fabric.ecn=false");
  if (theirs.senders == 0)
    settings.emplace_back(
        "fabric.topology={kind: custom, links: [[host0..2, switch0], [host3..12, switch1], [switch0, "
        "switch1]]}");
  study::Scenario scenario = study::parse_scenario(kSettings, "scenario.yaml", {settings});
  Case ours{};
  const std::uint64_t seeds = theirs.dcqcn ? 10 : 1;
  const double weight = 1 / static_cast<double>(seeds);
  for (scenario.seed = 1; scenario.seed <= seeds; ++scenario.seed) {
    const study::Result result = study::run(scenario);
    EXPECT_EQ(result.status, study::kPass);
    for (const study::FlowResult& flow : result.flows)
      ours.mean_us += weight * completion_time_us(flow) / static_cast<double>(result.flows.size());
    ours.last_us += weight * metric(result, Metric::kFctMax) / 1e3;
    ours.victim_us += weight * completion_time_us(result.flows.front());
    ours.peak_queue_bytes += weight * metric(result, Metric::kQueuePeak);
  }
  return ours;
}

TEST(Validation, AgreesWithNs3) {
  Sheet sheet("ns3", {"Case", "Control", "ns-3, mean µs", "Verbatim", "Error", "ns-3, peak queue KB",
                      "Verbatim", "Error"});
  Sheet victims("ns3-victim", {"Buffer", "Control", "ns-3, victim's µs", "Verbatim", "Error"});
  for (const Case& theirs : kCases) {
    const Case ours = simulate_like(theirs);
    const std::string control = theirs.dcqcn ? "DCQCN" : "PFC";
    const std::string name = theirs.senders > 0
                                 ? fmt::format("{} to 1, {} MB", theirs.senders, theirs.megabytes)
                                 : fmt::format("Dumbbell, {} MiB", theirs.buffer_mib);
    const double with_dcqcn = theirs.megabytes == 2 ? 0.10 : 0.05;
    Cells cells =
        Sheet::held({name, control}, theirs.mean_us, ours.mean_us, theirs.dcqcn ? with_dcqcn : 0.02);
    if (!theirs.dcqcn) {
      EXPECT_NEAR(ours.last_us, theirs.last_us, 0.02 * theirs.last_us) << name;
    }
    sheet.row(Sheet::held(cells, theirs.peak_queue_bytes / 1e3, ours.peak_queue_bytes / 1e3, 0.2));
    sheet.point(control, 0, theirs.mean_us, ours.mean_us);
    if (theirs.senders == 0)
      victims.row(Sheet::held({fmt::format("{} MiB", theirs.buffer_mib), control}, theirs.victim_us,
                              ours.victim_us, 0.2));
  }
}

}  // namespace
}  // namespace verbatim::test
