// Repeats two experiments of Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM
// 2015). The paper's ToRs, leaves and spines are called leaves, spines and cores here.
#include <algorithm>

#include "tests/support/testbed.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

const std::string kTestbed = R"(
fabric:
  topology:
    kind: custom
    links: [[host0..4, leaf0], [host5..9, leaf1], [host10..14, leaf2], [host15..19, leaf3],
            [leaf0..1, spine0..1], [leaf2..3, spine2..3], [spine0..3, core0..1]]
  link: {rate: 40Gbps}
  mtu: 1024
  switch: {buffer: 12MB}
  pfc: {alpha: 1}
  ecn: {kmin: 5KB, kmax: 200KB, pmax: 1%}
nic: {profile: ideal, congestion_control: {kind: dcqcn, preset: paper}}
workloads: [{name: w, run_on: model, size: 1GB, flows: []}]
)";

struct HostPair {
  int source;
  int destination;
};
enum class Control : std::uint8_t { kPfcOnly, kDcqcn };
// One flow's rates on the wire in Gb/s, one for each seed, in rising order.
using SortedRates = std::vector<double>;

// Each seed gives ECMP other choices.
std::vector<SortedRates> measure_flows(const std::vector<HostPair>& flows, Control control) {
  constexpr int kSeeds = 15;
  constexpr double kWireBytesPerPayloadByte = (1024 + 82) / 1024.0;
  std::string flow_list;
  for (const HostPair& flow : flows)
    flow_list += fmt::format("{{src: {}, dst: {}}}, ", flow.source, flow.destination);
  std::vector<SortedRates> rates_by_flow(flows.size());
  for (int seed = 1; seed <= kSeeds; ++seed) {
    std::vector<std::string> settings{"workloads.w.flows=[" + flow_list + "]", fmt::format("seed={}", seed)};
    if (control == Control::kPfcOnly) settings.emplace_back("fabric.ecn=false");
    const std::vector<double> gbps_by_host = Testbed(kTestbed, settings).measure_gbps(25ms, 45ms);
    for (std::size_t flow = 0; flow < flows.size(); ++flow)
      rates_by_flow[flow].push_back(gbps_by_host[flows[flow].source] * kWireBytesPerPayloadByte);
  }
  for (SortedRates& rates : rates_by_flow) std::ranges::sort(rates);
  return rates_by_flow;
}

double median(const SortedRates& rates) { return rates[rates.size() / 2]; }
std::string format_median_and_range(const SortedRates& rates) {
  return fmt::format("{:.1f} ({:.1f} to {:.1f})", median(rates), rates.front(), rates.back());
}

TEST(Validation, PfcFavoursTheNearestSenderAndDcqcnSharesEqually) {
  constexpr std::size_t kNearest = 3;  // this sender is on the receiver's leaf
  ValidationTable table("unfairness", {"Sender", "PFC alone, Gb/s", "With DCQCN"});
  const std::vector<HostPair> flows{{0, 19}, {5, 19}, {10, 19}, {15, 19}};
  const std::vector<SortedRates> pfc = measure_flows(flows, Control::kPfcOnly);
  const std::vector<SortedRates> dcqcn = measure_flows(flows, Control::kDcqcn);
  EXPECT_NEAR(pfc[kNearest].back(), 20, 0.5);
  for (std::size_t sender = 0; sender < flows.size(); ++sender) {
    if (sender != kNearest) {
      EXPECT_GT(pfc[kNearest].front(), 0.98 * pfc[sender].back());
      EXPECT_GT(median(pfc[kNearest]), 1.3 * median(pfc[sender]));
    }
    EXPECT_NEAR(median(dcqcn[sender]), 10, 1);
    const std::string name = fmt::format("H{}", sender + 1);
    table.add_row({name, format_median_and_range(pfc[sender]), format_median_and_range(dcqcn[sender])});
    table.add_point(name, static_cast<double>(sender), median(pfc[sender]), median(dcqcn[sender]));
  }
}

// The first flow is the victim: it does not go to the congested host, but shares links with flows that do.
// The others are an incast to host 19.
TEST(Validation, PfcSlowsAVictimFlowAndDcqcnDoesNot) {
  ValidationTable table("victim",
                        {"Senders under the third ToR", "Paper, PFC alone, Gb/s", "Verbatim", "With DCQCN"});
  for (const auto& [extra_senders, paper_gbps] : {std::pair{0, 10.0}, {2, 4.5}}) {
    std::vector<HostPair> flows{{4, 5}, {0, 19}, {1, 19}, {2, 19}, {3, 19}};
    for (int sender = 0; sender < extra_senders; ++sender)
      flows.push_back({.source = 10 + sender, .destination = 19});
    const SortedRates pfc = measure_flows(flows, Control::kPfcOnly).front();
    const SortedRates dcqcn = measure_flows(flows, Control::kDcqcn).front();
    EXPECT_NEAR(median(pfc), paper_gbps, 0.2 * paper_gbps);
    EXPECT_GT(median(dcqcn), 18);
    table.add_row({std::to_string(extra_senders), fmt::format("{}", paper_gbps), format_median_and_range(pfc),
                   format_median_and_range(dcqcn)});
  }
}

}  // namespace
}  // namespace verbatim::test
