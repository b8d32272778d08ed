// Tests what long and large runs need: a progress line, partial results, and limits on the number of flows.
#include <csignal>
#include <set>

#include "study/run/observers/progress.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// The first flow ends at once, and the second would take hours to simulate.
class EndlessRun : public CommandTest {
 protected:
  EndlessRun() {
    write("scenario.yaml", R"(fabric: {topology: {kind: star, hosts: 3}, mtu: 256}
workloads: [{name: w, run_on: model, flows: [{src: 0, dst: 1, size: 1KB}, {src: 2, dst: 1, size: 1TB}]}]
)");
  }
};

TEST_F(EndlessRun, ProgressIsShownOnlyOnATerminal) {
  const Outcome terminal =
      shell("script --quiet --command 'verbatim run scenario.yaml --timeout 4s' /dev/null");
  EXPECT_THAT(terminal.out, ::testing::ContainsRegex("% done, about [0-9]+ (s|min) to go; .* simulated in "));
  const Outcome piped = run_file("scenario.yaml", "--timeout 3s");
  EXPECT_EQ(piped.err, "");
  EXPECT_EQ(piped.result["partial"], true);
}

// The script sends SIGINT once the run has used 30 ticks (0.3 s) of CPU time, which is field 14 of
// /proc/PID/stat. By then the first flow has ended.
TEST_F(EndlessRun, CtrlCWritesAPartialResult) {
  for (const std::string threads : {"1", "2"}) {
    const Outcome outcome =
        shell("set -m\nverbatim run scenario.yaml --json result.json --threads " + threads + R"sh( &
until [ "$(cut -d' ' -f14 /proc/$!/stat)" -gt 30 ]; do sleep 0.05; done
kill -INT $!; wait $!)sh");
    EXPECT_EQ(outcome.status, 128 + SIGINT);
    EXPECT_EQ(outcome.result["partial"], true);
    EXPECT_EQ(outcome.result["verdict"], "fail");
    EXPECT_EQ(outcome.result["flows"][0]["status"], "ok");
    EXPECT_EQ(outcome.result["flows"][1]["status"], "unfinished");
    EXPECT_THAT(outcome.out, HasSubstr("this result is partial"));
  }
  EXPECT_EQ(run_file("scenario.yaml", "--set workloads.w.flows.1.size=1KB").result["partial"], false);
}

TEST(Progress, EstimatesTheRemainingTimeFromTheShareDone) {
  EXPECT_EQ(study::describe_progress(10s, 2ms, 0.25), "25% done, about 30 s to go; 2 ms simulated in 10 s");
  EXPECT_EQ(study::describe_progress(180s, 2ms, std::nullopt), "2 ms simulated in 3 min");
}

using AllToAll = CommandTest;

TEST_F(AllToAll, HasOneFlowForEachOrderedPairOfRanks) {
  const std::string scenario =
      "fabric: {topology: {kind: star, hosts: 6}}\n"
      "workloads: [{name: w, pattern: all_to_all, ranks: [1, 2, 3, 5], size: 10KB, run_on: auto}]";
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::set<std::pair<int, int>> pairs;
  for (const auto& flow : outcome.result["flows"]) pairs.emplace(flow["src"], flow["dst"]);
  EXPECT_EQ(pairs.size(), 4U * 3U);
  EXPECT_EQ(outcome.metric("bytes_verified"), 120'000);
  // The same pattern on 3456 hosts is refused as too large.
  EXPECT_THAT(
      run(scenario, "--set workloads.w.ranks=all --set 'fabric.topology={kind: fat_tree, k: 24}'").err,
      HasSubstr("11940480 flows in all"));
}

}  // namespace
}  // namespace verbatim::test
