// scenarios/fabrics.yaml, on each kind of fabric.
#include "tests/support/command.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

struct Choice {
  std::string title;
  std::string kind;
  std::string routing;
};

const std::vector<Choice> kChoices{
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
  Outcome run_on(const Choice& choice, const std::string& flags) const {
    Outcome outcome = run_file(
        source_path("scenarios/fabrics.yaml"),
        fmt::format("--set fabric.kind={} --set fabric.routing={} {}", choice.kind, choice.routing, flags));
    EXPECT_EQ(outcome.status, 0) << choice.title << outcome;
    return outcome;
  }
  static double first_workloads_us(const Outcome& outcome) {
    return outcome.result.at("workloads").at(0).at("metrics").at("fct_max_ns").get<double>() / 1e3;
  }
};

TEST_F(ValidationOfFabrics, OnlySchedulingSparesAVictimAndOnlySpreadingFillsAPermutation) {
  Sheet sheet("fabrics", {"Fabric", "Victim alone, µs", "Beside the incast", "Slowdown",
                          "Permutation, share of line rate"});
  for (const Choice& choice : kChoices) {
    const double alone = first_workloads_us(run_on(choice, "--set variant=alone"));
    const double beside = first_workloads_us(run_on(choice, ""));
    const double share = 20e6 * 8 / 400e3 / first_workloads_us(run_on(choice, "--set variant=permutation"));
    const bool scheduled = choice.kind == "voq";
    EXPECT_TRUE(scheduled ? beside < 1.1 * alone : beside > 3 * alone)
        << choice.title << ": " << beside / alone;
    if (scheduled || choice.title == "RoCE, spraying") {
      EXPECT_GT(share, 0.9) << choice.title;
    } else if (choice.routing == "ecmp") {
      EXPECT_LT(share, 0.6) << choice.title;
    }
    sheet.row({choice.title, figure(alone), figure(beside), fmt::format("{:.2f}", beside / alone),
               fmt::format("{:.0f}%", 100 * share)});
    sheet.point(choice.title, 0, beside / alone, 100 * share);
  }
}

TEST_F(ValidationOfFabrics, KernelsSeeTheSameFabricAsTheModel) {
  REQUIRE_CUDA();
  Sheet sheet("fabrics-gpu", {"Fabric", "Last flow under `model`, µs", "Under `gpu`", "Difference"});
  const std::string smaller = "--set workloads.incast.size=1MB --set workloads.victim.flows.0.size=1MB ";
  for (const Choice& choice : {kChoices[0], kChoices[3], kChoices[5], kChoices[6]}) {
    const Outcome gpu =
        run_on(choice, smaller + "--set workloads.incast.run_on=gpu --set workloads.victim.run_on=gpu");
    EXPECT_EQ(gpu.metric("bytes_verified"), 9e6);
    sheet.row(Sheet::held({choice.title}, run_on(choice, smaller).metric("fct_max_ns") / 1e3,
                          gpu.metric("fct_max_ns") / 1e3, 0.02));
  }
}

}  // namespace
}  // namespace verbatim::test
