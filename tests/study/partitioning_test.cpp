// A run that is split into partitions, with or without --threads, must give the same result as an
// unpartitioned run. A partition is a share of the hosts and switches, with a scheduler of its own. The
// partitions run independently for one window of simulated time after another (see emu/sim/partitions.hpp).
#include "study/run/setup/partitioning.hpp"
#include "study/output/output_file.hpp"
#include "study/report/report.hpp"
#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"
#include "tests/validation/random_scenario.hpp"

namespace verbatim::test {
namespace {

// Runs the scenario and returns its result file, without the parts that may differ. A partitioned run reads
// paths and queue states only at the end of a window, so paths that can change and the text of findings are
// removed.
nlohmann::json comparable_result(const study::Scenario& scenario, const study::RunOptions& options) {
  const study::Result result = study::run(scenario, options);
  auto json = nlohmann::json::parse(
      study::to_json({.scenario = scenario, .result = result, .title = "", .repeat_command = ""}));
  for (const char* key : {"cost", "notes"}) json.erase(key);
  for (auto& flow : json["flows"]) {
    // The routing policy is null for ECMP. Under any other policy, a flow's path can change.
    if (scenario.cluster.switches.routing) flow.erase("path");
  }
  for (auto& finding : json["findings"]) finding = finding["rule"];
  std::sort(json["findings"].begin(), json["findings"].end());
  return json;
}

std::uint32_t count_partitions(const study::Scenario& scenario, const study::RunOptions& options) {
  std::vector<std::string> notes;
  return study::choose_partitioning(scenario, options, notes).count;
}

// Runs the random scenario of each seed with and without partitions, and expects equal results.
void compare_seeds(std::uint64_t first, std::uint64_t last) {
  std::uint64_t partitioned_runs = 0;
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    const std::string text = RandomScenario(seed, "model").text();
    const study::Scenario scenario = study::parse_scenario(text, "drawn.yaml");
    const study::RunOptions options{.threads = static_cast<unsigned>(2 + seed % 3)};
    if (count_partitions(scenario, options) == 0) continue;
    ++partitioned_runs;
    ASSERT_EQ(
        nlohmann::json::diff(comparable_result(scenario, {}), comparable_result(scenario, options)).dump(),
        "[]")
        << text;
  }
  // More than a third of the scenarios must have been partitioned, or the comparison shows little.
  EXPECT_GT(3 * partitioned_runs, last - first);
}

TEST(Threads, RandomScenariosGiveTheSameResultOnSeveralThreads) { compare_seeds(1, 150); }
TEST(LongThreads, ManyMoreScenariosGiveTheSameResultOnSeveralThreads) { compare_seeds(151, 3000); }

TEST(Threads, ALargeRunIsPartitionedOnOneThreadWithTheSameResult) {
  const std::string text =
      "fabric: {topology: {kind: fat_tree, k: 12}}\n"
      "workloads: [{name: w, pattern: permutation, size: 40KB, run_on: model}]\n"
      "faults: [{at: 4us, link_down: [leaf0, spine0]}]";
  const study::Scenario scenario = study::parse_scenario(text, "large.yaml");
  EXPECT_EQ(count_partitions(scenario, {}), 3U);
  // Writing a capture prevents partitioning, which gives the run to compare with.
  study::OutputFile discarded_capture("/dev/null");
  EXPECT_EQ(comparable_result(scenario, {}), comparable_result(scenario, {.capture = &discarded_capture}));
}

// With sixteen or more partitions, the scheduler prefetches the state of upcoming events. With the 7 us
// links, a window is longer than the span of the event queue's timing wheel.
TEST(Threads, ManyPartitionsGiveTheSameResult) {
  for (const std::string fabric : {"link: {delay: 1us}", "link: {delay: 7us}", "kind: infiniband"}) {
    const study::Scenario scenario = study::parse_scenario(
        "fabric: {topology: {kind: fat_tree, k: 8}, " + fabric +
            "}\nworkloads: [{name: w, pattern: permutation, size: 200KB, run_on: model}]\n"
            "faults: [{at: 12us, link_down: [leaf0, spine0]}]",
        "many.yaml");
    EXPECT_EQ(count_partitions(scenario, {.threads = 16}), 16U);
    EXPECT_EQ(comparable_result(scenario, {}), comparable_result(scenario, {.threads = 16})) << fabric;
  }
}

TEST(Threads, ANoteExplainsWhyThreadsCannotBeUsed) {
  const std::string text =
      "fabric: {topology: {kind: star, hosts: 8}, link: {delay: 0ns}}\n"
      "workloads: [{name: w, pattern: incast, size: 4KB, run_on: model}]";
  EXPECT_THAT(study::run(study::parse_scenario(text, "s.yaml"), {.threads = 2}).notes,
              ::testing::ElementsAre(HasSubstr("--threads is unused, because a link has no delay")));
}

TEST(Partitioning, AFatTreeIsSplitEvenlyAndOnlyAtItsCore) {
  const fabric::Topology tree = fabric::fat_tree(8, {Rate::gbps(100), 1us});
  const fabric::Partitioning partitioning = partition_topology(tree, 4);
  ASSERT_EQ(partitioning.count, 4U);
  // The lookahead is the shortest time in which one partition can affect another.
  EXPECT_EQ(partitioning.lookahead, 1us);
  for (std::uint32_t index = 0; index < 4; ++index)
    EXPECT_EQ(std::ranges::count(partitioning.of_node, index), tree.node_count() / 4);
  for (const auto& [lower, upper, link] : tree.links)
    EXPECT_TRUE(partitioning.of_node[lower] == partitioning.of_node[upper] ||
                tree.name(upper).starts_with("core"));
}

}  // namespace
}  // namespace verbatim::test
