#include <set>

#include "study/run/observers/progress.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// The second flow would take hours.
class Endless : public CommandTest {
 protected:
  Endless() {
    write("scenario.yaml", R"(fabric: {topology: {kind: star, hosts: 3}, mtu: 256}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 1KB}, {src: 2, dst: 1, size: 1TB}]}]
)");
  }
};

TEST_F(Endless, ProgressShowsOnATerminalOnly) {
  const Outcome terminal =
      shell("script --quiet --command 'verbatim run scenario.yaml --timeout 4s' /dev/null");
  EXPECT_THAT(terminal.out, ::testing::ContainsRegex("% done, about [0-9]+ (s|min) to go; .* simulated in "));
  const Outcome piped = run_file("scenario.yaml", "--timeout 3s");
  EXPECT_EQ(piped.err, "");
  EXPECT_EQ(piped.result["partial"], true);
}

// The signal comes once the run has used some CPU time, which field 14 counts.
TEST_F(Endless, CtrlCWritesAPartialResult) {
  for (const std::string threads : {"1", "2"}) {
    const Outcome outcome =
        shell("set -m\nverbatim run scenario.yaml --json result.json --threads " + threads + R"sh( &
until [ "$(cut -d' ' -f14 /proc/$!/stat)" -gt 30 ]; do sleep 0.05; done
kill -INT $!; wait $!)sh");
    EXPECT_EQ(outcome.status, 130);
    EXPECT_EQ(outcome.result["partial"], true);
    EXPECT_EQ(outcome.result["verdict"], "fail");
    EXPECT_EQ(outcome.result["flows"][0]["status"], "ok");
    EXPECT_EQ(outcome.result["flows"][1]["status"], "unfinished");
    EXPECT_THAT(outcome.out, HasSubstr("this result is partial"));
  }
  EXPECT_EQ(run_file("scenario.yaml", "--set workloads.w.flows.1.size=1KB").result["partial"], false);
}

TEST(Progress, EstimatesInProportion) {
  EXPECT_EQ(study::describe_progress(10s, 2ms, 0.25), "25% done, about 30 s to go; 2 ms simulated in 10 s");
  EXPECT_EQ(study::describe_progress(180s, 2ms, std::nullopt), "2 ms simulated in 3 min");
}

using AllToAll = CommandTest;

TEST_F(AllToAll, JoinsEachPairOnce) {
  const std::string scenario =
      "fabric: {topology: {kind: star, hosts: 6}}\n"
      "workloads: [{name: w, pattern: all_to_all, ranks: [1, 2, 3, 5], size: 10KB, run_on: auto}]";
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::set<std::pair<int, int>> pairs;
  for (const auto& flow : outcome.result["flows"]) pairs.emplace(flow["src"], flow["dst"]);
  EXPECT_EQ(pairs.size(), 12U);
  EXPECT_EQ(outcome.metric("bytes_verified"), 120'000);
  EXPECT_THAT(
      run(scenario, "--set workloads.w.ranks=all --set 'fabric.topology={kind: fat_tree, k: 24}'").err,
      HasSubstr("11940480 flows in all"));
}

}  // namespace
}  // namespace verbatim::test
