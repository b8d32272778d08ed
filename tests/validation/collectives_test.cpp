// Compares collectives and expert parallelism on `model` ranks, which live inside the simulator, with figures
// that nccl-tests and DeepEP have published. No parameter is fitted to these figures. The aim is an error
// under 10%, but docs/validation.md lists some larger errors. The tolerance for DeepEP's figures is 15%,
// which keeps those from growing. No single tolerance suits the figures of nccl-tests, so the test checks
// only that the model is never slower than they are.
#include "tests/support/simulate.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

struct RailCluster {
  int hosts;
  int nics_per_host = 8;
  int link_gbps;
};

// Each host has eight GPUs.
std::string scenario_on(const RailCluster& cluster, const std::string& pattern) {
  return fmt::format(R"(
fabric: {{kind: infiniband, topology: {{kind: rail, hosts: {}, spines: {}}}, link: {{rate: {}Gbps}}}}
host: {{gpus: 8, nics: {}, nvlink: {{rate: 2400Gbps}}}}
nic: {{profile: {}}}
workloads: [{{run_on: model, pattern: {}}}])",
                     cluster.hosts, std::max(cluster.hosts, 2), cluster.link_gbps, cluster.nics_per_host,
                     cluster.link_gbps == 200 ? "connectx6" : "connectx7", pattern);
}

double expert_time_us(const std::string& pattern, int gpus) {
  return metric(simulate(scenario_on({.hosts = gpus / 8, .link_gbps = 400}, pattern)), Metric::kDuration) /
         1e3;
}

TEST(Validation, ADispatchOn32GpusIsWithin10PercentOfDeepEp) {
  // DeepEP has published 182 us.
  EXPECT_NEAR(expert_time_us("dispatch", 32), 182, 18.2);
}

TEST(LongValidation, DispatchAndCombineAreWithin15PercentOfDeepEp) {
  ValidationTable table("deepep", {"Kernel", "GPUs", "Published, µs", "Ours", "Error"});
  for (const auto& [pattern, published_times] :
       {std::pair("dispatch", std::array{163, 173, 182, 186, 192, 194}),
        {"combine", {318, 329, 350, 353, 369, 360}}}) {
    for (int gpus = 8; const double published_us : published_times) {
      table.add_row(check_and_append(
          {pattern, std::to_string(gpus)},
          {.reference = published_us, .measured = expert_time_us(pattern, gpus), .tolerance = 0.15}));
      gpus *= 2;
    }
  }
}

TEST(LongValidation, NoPublishedAllReduceIsFasterThanTheModel) {
  ValidationTable table("nccl", {"Cluster", "Our run", "Published", "Ours", "Error"});
  // The published figure is a latency for the smallest size, and a bus bandwidth for the others.
  const auto compare = [&](const std::string& title, const std::string& scenario, const std::string& size,
                           const std::string& algorithm, double published) {
    SCOPED_TRACE(title + ", " + size);
    const study::Result result =
        simulate(scenario, {"workloads.0.size=" + size, "workloads.0.algorithm=" + algorithm});
    const bool is_latency = size == "8B";
    const double measured =
        is_latency ? metric(result, Metric::kDuration) / 1e3 : metric(result, Metric::kBusBandwidth);
    if (is_latency) {
      EXPECT_GT(measured, 0);
      EXPECT_LT(measured, published);
    } else {
      EXPECT_GT(measured, published);
    }
    table.add_row({title, fmt::format("{}, {}; {}", size, algorithm, is_latency ? "µs" : "GB/s"),
                   format_figure(published), format_figure(measured), format_error(measured / published)});
  };
  const std::string azure = scenario_on({.hosts = 2, .link_gbps = 200}, "all_reduce");
  const std::string workload = "\nworkloads: [{run_on: model, pattern: all_reduce}]";
  compare("16 A100, 16 NICs of 200G", azure, "8B", "tree", 37);
  compare("The same", azure, "8MiB", "ring", 79.05);
  compare("The same", azure, "128MiB", "ring", 144.81);
  compare("The same, published for 8 GiB", azure, "512MiB", "ring", 187.22);
  compare("24 A100, 12 NICs of 200G, at its peak",
          scenario_on({.hosts = 3, .nics_per_host = 4, .link_gbps = 200}, "all_reduce"), "128MiB", "ring",
          96);
  compare("One NIC of 400G for each H100, at its peak",
          "fabric: {kind: infiniband, topology: {kind: star, hosts: 4}}" + workload, "256MiB", "ring", 47);
  compare("8 H100 on NVLink, at its peak",
          "fabric: {kind: nvlink, topology: {kind: star, hosts: 8}}" + workload, "64MiB", "switch", 476);
}

}  // namespace
}  // namespace verbatim::test
