// A partitioned run gives what one scheduler gives.
#include "study/output/output_file.hpp"
#include "study/report/report.hpp"
#include "study/run/setup/division.hpp"
#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"
#include "tests/validation/random_scenario.hpp"

namespace verbatim::test {
namespace {

// Without what a partitioned run reads at the end of a window: paths that may change, and the state of
// queues.
nlohmann::json outcome_of(const study::Scenario& scenario, const study::RunOptions& options) {
  const study::Result result = study::run(scenario, options);
  auto json = nlohmann::json::parse(study::to_json({scenario, result, "", ""}));
  for (const char* key : {"cost", "notes"}) json.erase(key);
  for (auto& flow : json["flows"]) {
    if (scenario.cluster.switches.routing) flow.erase("path");
  }
  for (auto& finding : json["findings"]) finding = finding["rule"];
  std::sort(json["findings"].begin(), json["findings"].end());
  return json;
}

void compare_seeds(std::uint64_t first, std::uint64_t last) {
  std::uint64_t divided = 0;
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    const std::string text = RandomScenario(seed, "model").text();
    const study::Scenario scenario = study::parse_scenario(text, "drawn.yaml");
    const study::RunOptions options{.threads = static_cast<unsigned>(2 + seed % 3)};
    if (std::vector<std::string> notes; divide(scenario, options, notes).count == 0) continue;
    ++divided;
    ASSERT_EQ(nlohmann::json::diff(outcome_of(scenario, {}), outcome_of(scenario, options)).dump(), "[]")
        << text;
  }
  EXPECT_GT(3 * divided, last - first);
}

TEST(Threads, ChangeNoResultInRandomScenarios) { compare_seeds(1, 150); }
TEST(LongThreads, ChangeNoResultInManyMore) { compare_seeds(151, 3000); }

// A capture keeps a run whole.
TEST(Threads, ALargeRunIsPartitionedAnywayWithTheSameResult) {
  const std::string text =
      "fabric: {topology: {kind: fat_tree, k: 12}}\n"
      "workloads: [{name: w, pattern: permutation, size: 40KB, run_on: model}]\n"
      "faults: [{at: 4us, link_down: [leaf0, spine0]}]";
  const study::Scenario scenario = study::parse_scenario(text, "large.yaml");
  std::vector<std::string> notes;
  EXPECT_EQ(divide(scenario, {}, notes).count, 3U);
  study::OutputFile nowhere("/dev/null");
  EXPECT_EQ(outcome_of(scenario, {}), outcome_of(scenario, {.capture = &nowhere}));
}

// From sixteen partitions on, events are anticipated. The longer links make a window outlast the queue's
// wheel.
TEST(Threads, ManyPartitionsGiveTheSameResult) {
  for (const std::string fabric : {"link: {delay: 1us}", "link: {delay: 7us}", "kind: infiniband"}) {
    const study::Scenario scenario = study::parse_scenario(
        "fabric: {topology: {kind: fat_tree, k: 8}, " + fabric +
            "}\nworkloads: [{name: w, pattern: permutation, size: 200KB, run_on: model}]\n"
            "faults: [{at: 12us, link_down: [leaf0, spine0]}]",
        "many.yaml");
    std::vector<std::string> notes;
    EXPECT_EQ(divide(scenario, {.threads = 16}, notes).count, 16U);
    EXPECT_EQ(outcome_of(scenario, {}), outcome_of(scenario, {.threads = 16})) << fabric;
  }
}

TEST(Threads, ThatCannotBeUsedAreNoted) {
  const std::string text =
      "fabric: {topology: {kind: star, hosts: 8}, link: {delay: 0ns}}\n"
      "workloads: [{name: w, pattern: incast, size: 4KB, run_on: model}]";
  EXPECT_THAT(study::run(study::parse_scenario(text, "s.yaml"), {.threads = 2}).notes,
              ::testing::ElementsAre(HasSubstr("--threads is unused, because a link has no delay")));
}

TEST(Division, KeepsPodsWholeAndLoadsEven) {
  const fabric::Topology tree = fabric::fat_tree(8, {Rate::gbps(100), 1us});
  const fabric::Partitioning division = divide(tree, 4);
  ASSERT_EQ(division.count, 4U);
  EXPECT_EQ(division.lookahead, 1us);
  for (std::uint32_t index = 0; index < 4; ++index)
    EXPECT_EQ(std::ranges::count(division.of_node, index), tree.nodes() / 4);
  for (const auto& [a, b, link] : tree.links)
    EXPECT_TRUE(division.of_node[a] == division.of_node[b] || tree.name(b).starts_with("core"));
}

}  // namespace
}  // namespace verbatim::test
