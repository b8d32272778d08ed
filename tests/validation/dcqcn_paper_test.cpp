// The testbed of Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM 2015). Its ToRs
// are our leaves, its leaves our spines, and its spines our cores.
#include <algorithm>

#include "tests/support/testbed.hpp"
#include "tests/validation/sheet.hpp"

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

constexpr int kSeeds = 15;
constexpr double kOnTheWire = (1024 + 82) / 1024.0;

// Each sender's Gb/s on the wire, over the seeds and in rising order. A seed redraws ECMP's choices.
std::vector<std::vector<double>> rates(const std::vector<std::pair<int, int>>& flows, bool dcqcn) {
  std::string list;
  for (const auto& [source, destination] : flows)
    list += fmt::format("{{src: {}, dst: {}}}, ", source, destination);
  std::vector<std::vector<double>> all(flows.size());
  for (int seed = 1; seed <= kSeeds; ++seed) {
    Testbed testbed(kTestbed, {"workloads.w.flows=[" + list + "]", fmt::format("seed={}", seed),
                               dcqcn ? "fabric.ecn.kmin=5KB" : "fabric.ecn=false"});
    const std::vector<double> by_host = testbed.rates(25ms, 45ms);
    for (std::size_t flow = 0; flow < flows.size(); ++flow)
      all[flow].push_back(by_host[flows[flow].first] * kOnTheWire);
  }
  for (std::vector<double>& sender : all) std::ranges::sort(sender);
  return all;
}

double median(const std::vector<double>& sorted) { return sorted[sorted.size() / 2]; }
std::string spread(const std::vector<double>& sorted) {
  return fmt::format("{:.1f} ({:.1f} to {:.1f})", median(sorted), sorted.front(), sorted.back());
}

TEST(Validation, PfcIsUnfairAndDcqcnCuresIt) {
  Sheet sheet("unfairness", {"Sender", "PFC alone, Gb/s", "With DCQCN"});
  const std::vector<std::pair<int, int>> flows{{0, 19}, {5, 19}, {10, 19}, {15, 19}};
  const auto pfc = rates(flows, false);
  const auto dcqcn = rates(flows, true);
  EXPECT_NEAR(pfc[3].back(), 20, 0.5);
  for (std::size_t sender = 0; sender < 4; ++sender) {
    if (sender < 3) {
      EXPECT_GT(pfc[3].front(), 0.98 * pfc[sender].back());
      EXPECT_GT(median(pfc[3]), 1.3 * median(pfc[sender]));
    }
    EXPECT_NEAR(median(dcqcn[sender]), 10, 1);
    const std::string name = fmt::format("H{}", sender + 1);
    sheet.row({name, spread(pfc[sender]), spread(dcqcn[sender])});
    sheet.point(name, static_cast<double>(sender), median(pfc[sender]), median(dcqcn[sender]));
  }
}

TEST(Validation, PfcHasVictimsAndDcqcnCuresIt) {
  Sheet sheet("victim", {"Senders under the third ToR", "Paper, PFC alone, Gb/s", "Verbatim", "With DCQCN"});
  std::vector<std::pair<int, int>> flows{{4, 5}, {0, 19}, {1, 19}, {2, 19}, {3, 19}};
  for (const int more : {0, 2}) {
    for (int sender = 0; sender < more; ++sender) flows.emplace_back(10 + sender, 19);
    const double paper = more == 0 ? 10 : 4.5;
    const std::vector<double> pfc = rates(flows, false)[0];
    const std::vector<double> dcqcn = rates(flows, true)[0];
    EXPECT_NEAR(median(pfc), paper, 0.2 * paper);
    EXPECT_GT(median(dcqcn), 18);
    sheet.row({std::to_string(more), fmt::format("{}", paper), spread(pfc), spread(dcqcn)});
  }
}

}  // namespace
}  // namespace verbatim::test
