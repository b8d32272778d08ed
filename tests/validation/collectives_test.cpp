// Collectives and expert parallelism on `model` ranks, beside what nccl-tests and DeepEP have published.
// Nothing is fitted to these figures, and the aim is 10%. DeepEP's are all held to 15%, which keeps the
// misses that docs/validation.md states from growing. No one tolerance suits those of nccl-tests, so none is
// held to any.
#include "tests/support/simulate.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

std::string cluster(int hosts, int nics, const std::string& gbps, const std::string& workload) {
  return fmt::format(
      "fabric: {{kind: infiniband, topology: {{kind: rail, hosts: {}, spines: {}}}, link: {{rate: "
      "{}Gbps}}}}\n"
      "host: {{gpus: 8, nics: {}, nvlink: {{rate: 2400Gbps}}}}\nnic: {{profile: {}}}\nworkloads: [{{run_on: "
      "model, {}}}]",
      hosts, std::max(hosts, 2), gbps, nics, gbps == "200" ? "connectx6" : "connectx7", workload);
}

double expert_time_us(const std::string& pattern, int ranks) {
  return metric(simulate(cluster(ranks / 8, 8, "400", "pattern: " + pattern)), Metric::kDuration) / 1e3;
}

TEST(Validation, ADispatchOn32GpusTakesDeepEpsTime) {
  EXPECT_NEAR(expert_time_us("dispatch", 32), 182, 18.2);
}

TEST(LongValidation, DeepEp) {
  Sheet sheet("deepep", {"Kernel", "GPUs", "Published, µs", "Ours", "Error"});
  for (const auto& [pattern, times] : {std::pair("dispatch", std::array{163, 173, 182, 186, 192, 194}),
                                       {"combine", {318, 329, 350, 353, 369, 360}}}) {
    for (int ranks = 8; const int published : times) {
      sheet.row(
          Sheet::held({pattern, std::to_string(ranks)}, published, expert_time_us(pattern, ranks), 0.15));
      ranks *= 2;
    }
  }
}

TEST(LongValidation, NoRealAllReduceIsFasterThanOurs) {
  Sheet sheet("nccl", {"Cluster", "Our run", "Published", "Ours", "Error"});
  const auto compare = [&](const std::string& title, const std::string& scenario, const std::string& size,
                           const std::string& algorithm, double published) {
    const study::Result result =
        simulate(scenario, {"workloads.0.size=" + size, "workloads.0.algorithm=" + algorithm});
    const bool small = size == "8B";
    const double ours =
        small ? metric(result, Metric::kDuration) / 1e3 : metric(result, Metric::kBusBandwidth);
    EXPECT_TRUE(small ? ours > 0 && ours < published : ours > published)
        << title << ", " << size << ": " << ours;
    sheet.row({title, fmt::format("{}, {}; {}", size, algorithm, small ? "µs" : "GB/s"), figure(published),
               figure(ours), error_of(ours, published)});
  };
  const std::string azure = cluster(2, 8, "200", "pattern: all_reduce");
  compare("16 A100, 16 NICs of 200G", azure, "8B", "tree", 37);
  compare("The same", azure, "8MiB", "ring", 79.05);
  compare("The same", azure, "128MiB", "ring", 144.81);
  compare("The same, published for 8 GiB", azure, "512MiB", "ring", 187.22);
  compare("24 A100, 12 NICs of 200G, at its peak", cluster(3, 4, "200", "pattern: all_reduce"), "128MiB",
          "ring", 96);
  compare("One NIC of 400G for each H100, at its peak",
          "fabric: {kind: infiniband, topology: {kind: star, hosts: 4}}\nworkloads: [{run_on: model, "
          "pattern: all_reduce}]",
          "256MiB", "ring", 47);
  compare("8 H100 on NVLink, at its peak",
          "fabric: {kind: nvlink, topology: {kind: star, hosts: 8}}\nworkloads: [{run_on: model, pattern: "
          "all_reduce}]",
          "64MiB", "switch", 476);
}

}  // namespace
}  // namespace verbatim::test
