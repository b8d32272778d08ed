// Tests `verbatim sweep`: its grid of runs (one for each combination of the --vary values), its results.csv,
// resuming, and running under mpirun or srun.
//
// Verbatim exits with 0 if a run passes, 1 if it fails, 2 for bad input, and 3 if it cannot run. A sweep
// exits with the highest status of its runs. A shell reports 128 + N for a command that signal N killed.
#include <csignal>
#include <map>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kSweptScenario = R"(
fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 4}
  cost: {switch: 1000, port: 10, cable: 1}
  power: {switch: 1.5kW, nic: 20W}
workloads: [{name: w, run_on: model, pattern: permutation, size: 500KB}]
variants: {ib: {fabric.kind: infiniband}, "=1+1\"<b>": {}}
)";
const std::string kTwelveRunSweep =
    "verbatim sweep s.yaml --vary fabric.link.rate=100G,400G --vary fabric.routing=ecmp,spray --seeds 1..3 ";

class Sweep : public CommandTest {
 protected:
  Sweep() { write("s.yaml", kSweptScenario); }
  // Reads results.csv with Python's csv module, as an independent check of the format.
  nlohmann::json read_csv_rows(const std::string& folder = "out") const {
    return nlohmann::json::parse(
        shell("python3 -c 'import csv, json, sys; json.dump(list(csv.DictReader(sys.stdin)), sys.stdout)' <" +
              folder + "/results.csv")
            .out);
  }
};

TEST_F(Sweep, EachCombinationGivesTheSameResultAsASingleRun) {
  const Outcome sweep = shell(kTwelveRunSweep + "--out out");
  ASSERT_EQ(sweep.status, 0) << sweep;
  EXPECT_THAT(sweep.out, ::testing::ContainsRegex("1 +400G +spray .* 1.00x +3 of 3"));
  const nlohmann::json rows = read_csv_rows();
  ASSERT_EQ(rows.size(), 12U);
  const nlohmann::json& row = rows[4];  // 100G, spray, seed 2
  const Outcome single_run =
      run_file("s.yaml", "--set fabric.link.rate=100G --set fabric.routing=spray --seed 2");
  EXPECT_EQ(row["digest"], single_run.result["digest"]);
  EXPECT_EQ(std::stod(row["fct_max_ns"].get<std::string>()), single_run.metric("fct_max_ns"));
  EXPECT_EQ(run_file("out/" + row["result"].get<std::string>()).result["digest"], row["digest"]);
  // The fabric has 8 cables to hosts and 4 between switches. So it costs 4 * 1000 + 16 * 10 + 12 * 1, and its
  // 4 switches and 8 NICs draw 4 * 1500 W + 8 * 20 W.
  for (const auto& [column, value] : std::map<std::string, std::string>{{"switches", "4"},
                                                                        {"switch_ports", "16"},
                                                                        {"cables", "12"},
                                                                        {"cost", "4172"},
                                                                        {"power_w", "6160"},
                                                                        {"data_errors", ""}})
    EXPECT_EQ(row[column], value) << column;
  EXPECT_THAT(shell(kTwelveRunSweep + "--out out --rank-by w.goodput").out,
              ::testing::ContainsRegex("1 +400G +spray .*Gbps"));
}

TEST_F(Sweep, ContinuesPastRunsThatFailOrHaveAnInvalidScenario) {
  const Outcome sweep =
      shell("verbatim sweep s.yaml --vary 'expect=[drops > 0],[nonsense],[drops == 0, cnps >= 0]' --out out");
  EXPECT_EQ(sweep.status, 2);
  const nlohmann::json rows = read_csv_rows();
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_EQ(rows[0]["verdict"], "fail");
  EXPECT_THAT(rows[1]["reasons"].get<std::string>(), HasSubstr("is not a comparison"));
  EXPECT_EQ(rows[2]["verdict"], "pass");
  EXPECT_THAT(sweep.out, ::testing::ContainsRegex("1 +.drops == 0"));
  EXPECT_EQ(shell("verbatim sweep s.yaml --vary fabric.nonsense=1,2 --out none").status, 2);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "none"));
}

// The command of seed 2 kills the sweep, but only the first time that it runs.
TEST_F(Sweep, ResumesAfterAKillAndProducesTheSameTable) {
  write("s.yaml",
        "fabric: {}\nworkloads: [{name: w, ranks: [0], command: [sh, -c, 'echo {seed} >>ran; "
        "if [ {seed} = 2 ] && mkdir killed; then until [ -s pid ]; do sleep 0.1; done; kill -9 $(cat pid); "
        "sleep 60; fi']}]");
  const std::string command = "verbatim sweep s.yaml --seeds 1..3 --jobs 1 --out ";
  EXPECT_EQ(shell(command + "out & echo $! >pid; wait $!").status, 128 + SIGKILL);
  EXPECT_EQ(read_csv_rows().size(), 1U);
  EXPECT_THAT(shell(command + "out").out, HasSubstr("of which 1 are done already"));
  EXPECT_EQ(read_text(folder_ / "ran"), "1\n2\n2\n3\n");
  EXPECT_EQ(shell(command + "whole").status, 0);
  EXPECT_EQ(read_csv_rows(), read_csv_rows("whole"));
}

TEST_F(Sweep, RepeatsOnlyTheRunsWhoseInputsHaveChanged) {
  write("flows.csv", "src,dst,size\n0,1,1MB\n");
  const std::string command =
      "verbatim sweep s.yaml --set 'workloads=[{run_on: model, file: flows.csv}]' --out out --vary "
      "fabric.mtu=1024";
  shell(command);
  const nlohmann::json before = read_csv_rows();
  EXPECT_THAT(shell(command + ",2048").out, HasSubstr("2 runs, of which 1 are done"));
  write("flows.csv", "src,dst,size\n0,1,2MB\n");
  EXPECT_THAT(shell(command).out, Not(HasSubstr("done already")));
  EXPECT_NE(read_csv_rows()[0]["digest"], before[0]["digest"]);
}

TEST_F(Sweep, SpreadsOverMpiRanksWithTheSameResults) {
  REQUIRE_PROGRAM("/usr/bin/mpirun");
  const Outcome spread =
      shell("mpirun --allow-run-as-root --oversubscribe -n 3 --mca oob_tcp_if_include lo " + kTwelveRunSweep +
            "--out spread");
  ASSERT_EQ(spread.status, 0) << spread;
  EXPECT_EQ(shell(kTwelveRunSweep + "--out out").status, 0);
  EXPECT_EQ(read_text(folder_ / "spread/results.csv"), read_text(folder_ / "out/results.csv"));
}

TEST_F(Sweep, EachSrunTaskRunsItsShareAndTaskZeroCoversForAMissingTask) {
  const auto count_runs_of_task = [&](int rank) {
    const std::string out = shell("SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=" + std::to_string(rank) + " " +
                                  kTwelveRunSweep + "--out out | grep -c ', seed '")
                                .out;
    return std::stoi(out);
  };
  // Task 1 has 4 runs of its own. On a slow machine it may also take over some runs of the other tasks.
  const int runs_of_task_1 = count_runs_of_task(1);
  EXPECT_GE(runs_of_task_1, 4);
  // Task 2 is never started.
  EXPECT_EQ(count_runs_of_task(0), 12 - runs_of_task_1);
  EXPECT_EQ(read_csv_rows().size(), 12U);
}

// A spreadsheet treats a cell that starts with "=" as a formula, unless an apostrophe comes first.
TEST_F(Sweep, AValueIsNeverInterpretedAsAFormulaOrAsHtml) {
  ASSERT_EQ(shell(R"(verbatim sweep s.yaml --vary 'variant==1+1"<b>,ib' --out out)").status, 0);
  EXPECT_EQ(read_csv_rows()[0]["variant"], "'=1+1\"<b>");
  EXPECT_THAT(read_text(folder_ / "out/report.html"), AllOf(HasSubstr("&lt;b&gt;"), Not(HasSubstr("<b>"))));
}

}  // namespace
}  // namespace verbatim::test
