// Tests --seeds, which repeats a run for a range of seeds in search of a failure.
//
// Verbatim exits with 0 if a run passes, 1 if it fails, 2 for bad input, and 3 if it cannot run.
#include <set>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// The seed decides whether ECMP puts the two flows on the same uplink. A flow takes 21 us on an uplink of its
// own, so the expectation fails exactly when they share one.
const std::string kEcmpCollision = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}}
workloads: [{name: w, run_on: model, size: 1MB, flows: [{src: 0, dst: 2}, {src: 1, dst: 3}]}]
expect: [fct_max < 40us]
)";

using Seeds = CommandTest;

TEST_F(Seeds, ASearchStopsAtTheFirstFailureAndPrintsHowToRepeatIt) {
  int failing_seed = 1;
  while (run(kEcmpCollision, "--seed " + std::to_string(failing_seed)).status == 0) {
    ++failing_seed;
    ASSERT_LE(failing_seed, 20);
  }
  const Outcome single_run = run(kEcmpCollision, "--seed " + std::to_string(failing_seed));
  for (const char* jobs : {"1", "8"}) {
    const Outcome search = run(kEcmpCollision, std::string("--seeds 1..40 --jobs ") + jobs);
    EXPECT_EQ(search.status, 1);
    EXPECT_EQ(search.result["seed"], failing_seed);
    EXPECT_THAT(search.out, Not(HasSubstr("seed " + std::to_string(failing_seed + 1) + ":")));
    std::string printed_command = search.out.substr(search.out.rfind("verbatim run"));
    printed_command.pop_back();  // the newline
    const Outcome replay = shell(printed_command + " --json result.json");
    EXPECT_EQ(replay.status, 1);
    EXPECT_EQ(replay.result["digest"], single_run.result["digest"]);
  }
  EXPECT_EQ(shell("ls | grep seed").out, "");  // no temporary file is left
}

TEST_F(Seeds, KeepGoingRunsEverySeedAndWritesEachResult) {
  write("scenario.yaml", kEcmpCollision);
  const Outcome search = shell("verbatim run scenario.yaml --seeds 1..20 --keep-going --json 'r{seed}.json'");
  int failures = 0;
  for (int seed = 1; seed <= 20; ++seed) {
    const auto result = nlohmann::json::parse(read_text(folder_ / ("r" + std::to_string(seed) + ".json")));
    EXPECT_EQ(result["seed"], seed);
    if (result["verdict"] == "fail") ++failures;
  }
  EXPECT_THAT(failures, AllOf(::testing::Gt(1), ::testing::Lt(19)));
  EXPECT_THAT(search.out, HasSubstr(std::to_string(failures) + " of 20 seeds fail"));
  EXPECT_EQ(search.status, 1);
}

TEST_F(Seeds, ABadRangeIsRefused) {
  for (const char* flags :
       {"--seeds 5", "--seeds 9..2", "--seeds a..b", "--seeds 1..2 --seed 1", "--keep-going"})
    EXPECT_EQ(run(kEcmpCollision, flags).status, 2) << flags;
}

// A hostile schedule adds random delays that hardware is allowed to have.
TEST_F(Seeds, AHostileScheduleDependsOnlyOnTheSeed) {
  const std::string scenario =
      "schedule: hostile\nfabric: {topology: {kind: star, hosts: 4}}\n"
      "workloads: [{name: w, pattern: incast, to: 0, size: 20KB, run_on: auto}]\n";
  std::set<double> times;
  for (const std::string seed : {"1", "2", "3", "4"}) {
    const Outcome outcome = run(scenario, "--seed " + seed);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(run(scenario, "--seed " + seed).result["digest"], outcome.result["digest"]);
    times.insert(outcome.metric("sim_time_ns"));
  }
  EXPECT_GE(times.size(), 3U);
}

}  // namespace
}  // namespace verbatim::test
