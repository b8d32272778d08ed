#include <set>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// Two flows, on one uplink or on two as the seed's hash has it. 1 MB takes 21 us alone.
const std::string kCollision = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}}
workloads: [{name: w, run_on: model, size: 1MB, flows: [{src: 0, dst: 2}, {src: 1, dst: 3}]}]
expect: [fct_max < 40us]
)";

using Seeds = CommandTest;

TEST_F(Seeds, ASearchStopsAtTheFirstFailureAndReplaysIt) {
  int first = 0;
  while (run(kCollision, "--seed " + std::to_string(first + 1)).status == 0) ASSERT_LT(++first, 20);
  const Outcome alone = run(kCollision, "--seed " + std::to_string(++first));
  for (const char* jobs : {"1", "8"}) {
    const Outcome search = run(kCollision, std::string("--seeds 1..40 --jobs ") + jobs);
    EXPECT_EQ(search.status, 1);
    EXPECT_EQ(search.result["seed"], first);
    EXPECT_THAT(search.out, Not(HasSubstr("seed " + std::to_string(first + 1) + ":")));
    const std::string command = search.out.substr(search.out.rfind("verbatim run"));
    const Outcome replay = shell(command.substr(0, command.size() - 1) + " --json result.json");
    EXPECT_EQ(replay.status, 1);
    EXPECT_EQ(replay.result["digest"], alone.result["digest"]);
  }
  EXPECT_EQ(shell("ls | grep seed").out, "");
}

TEST_F(Seeds, ItCanGoOnAndKeepEachResult) {
  write("scenario.yaml", kCollision);
  const Outcome search = shell("verbatim run scenario.yaml --seeds 1..20 --keep-going --json 'r{seed}.json'");
  int failures = 0;
  for (int seed = 1; seed <= 20; ++seed) {
    const auto result = nlohmann::json::parse(read_text(folder_ / ("r" + std::to_string(seed) + ".json")));
    EXPECT_EQ(result["seed"], seed);
    failures += static_cast<int>(result["verdict"] == "fail");
  }
  EXPECT_THAT(failures, AllOf(::testing::Gt(1), ::testing::Lt(19)));
  EXPECT_THAT(search.out, HasSubstr(std::to_string(failures) + " of 20 seeds fail"));
  EXPECT_EQ(search.status, 1);
}

TEST_F(Seeds, ABadRangeIsRefused) {
  for (const char* flags :
       {"--seeds 5", "--seeds 9..2", "--seeds a..b", "--seeds 1..2 --seed 1", "--keep-going"})
    EXPECT_EQ(run(kCollision, flags).status, 2) << flags;
}

TEST_F(Seeds, AHostileScheduleDependsOnTheSeedAlone) {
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
