// Runs scenarios/fabrics.yaml on each kind of fabric. Its first workload is a victim flow beside an incast,
// the same flow alone, or a permutation, depending on the variant. A victim is a flow that congestion slows
// although it does not use the congested link. In a scheduled fabric (`voq`), a packet waits at its first
// switch, in a virtual output queue, until the switch port that leads to its destination has room for it.
#include <set>

#include "tests/support/command.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

struct FabricChoice {
  std::string title;
  std::string kind;
  std::string routing;
};

const std::vector<FabricChoice> kFabricChoices{
    {"RoCE, ECMP", "roce", "ecmp"},
    {"RoCE, adaptive", "roce", "adaptive"},
    {"RoCE, spraying", "roce", "spray"},
    {"InfiniBand", "infiniband", "ecmp"},
    {"InfiniBand, adaptive", "infiniband", "adaptive"},
    {"Scheduled", "voq", "ecmp"},
    {"NVLink", "nvlink", "spray"},
};

class ValidationOfFabrics : public CommandTest {
 protected:
  Outcome run_on(const FabricChoice& choice, const std::string& flags) const {
    Outcome outcome = run_file(
        source_path("scenarios/fabrics.yaml"),
        fmt::format("--set fabric.kind={} --set fabric.routing={} {}", choice.kind, choice.routing, flags));
    EXPECT_EQ(outcome.status, 0) << choice.title << outcome;
    return outcome;
  }
  static double first_workload_time_us(const Outcome& outcome) {
    return outcome.result.at("workloads").at(0).at("metrics").at("fct_max_ns").get<double>() / 1e3;
  }
};

TEST_F(ValidationOfFabrics, OnlyVoqsProtectAVictimAndAPermutationNeedsSprayingForFullRate) {
  ValidationTable table("fabrics", {"Fabric", "Victim alone, µs", "Beside the incast", "Slowdown",
                                    "Permutation, share of line rate"});
  for (const FabricChoice& choice : kFabricChoices) {
    constexpr double kLineRateUs = 20e6 * 8 / 400e3;  // 20 MB at 400 Gb/s
    const double alone_us = first_workload_time_us(run_on(choice, "--set variant=alone"));
    const double beside_incast_us = first_workload_time_us(run_on(choice, ""));
    const double slowdown = beside_incast_us / alone_us;
    const double share = kLineRateUs / first_workload_time_us(run_on(choice, "--set variant=permutation"));
    const bool is_scheduled = choice.kind == "voq";
    if (is_scheduled) {
      EXPECT_LT(slowdown, 1.1) << choice.title;
    } else {
      EXPECT_GT(slowdown, 3) << choice.title;
    }
    if (is_scheduled || choice.title == "RoCE, spraying") {
      EXPECT_GT(share, 0.9) << choice.title;
    } else if (choice.routing == "ecmp") {
      EXPECT_LT(share, 0.6) << choice.title;
    }
    table.add_row({choice.title, format_figure(alone_us), format_figure(beside_incast_us),
                   fmt::format("{:.2f}", slowdown), fmt::format("{:.0f}%", 100 * share)});
    table.add_point(choice.title, /*x_value=*/0, slowdown, 100 * share);
  }
}

// A `gpu` rank is a process whose kernel sends actual bytes. A `model` rank runs inside the simulator, and
// sends sizes without data.
TEST_F(ValidationOfFabrics, GpuRanksAndModelRanksTakeTheSameTime) {
  REQUIRE_CUDA();
  ValidationTable table("fabrics-gpu",
                        {"Fabric", "Last flow under `model`, µs", "Under `gpu`", "Difference"});
  const std::string smaller = "--set workloads.incast.size=1MB --set workloads.victim.flows.0.size=1MB ";
  std::set<std::string> kinds_seen;
  for (const FabricChoice& choice : kFabricChoices) {
    if (const bool is_first_of_its_kind = kinds_seen.insert(choice.kind).second; !is_first_of_its_kind)
      continue;
    const Outcome gpu =
        run_on(choice, smaller + "--set workloads.incast.run_on=gpu --set workloads.victim.run_on=gpu");
    EXPECT_EQ(gpu.metric("bytes_verified"), 9e6);
    const Outcome model = run_on(choice, smaller);
    table.add_row(check_and_append({choice.title}, {.reference = model.metric("fct_max_ns") / 1e3,
                                                    .measured = gpu.metric("fct_max_ns") / 1e3,
                                                    .tolerance = 0.02}));
  }
}

}  // namespace
}  // namespace verbatim::test
