// Tests how a run whose ranks are processes ends: hangs, killed ranks, interrupts and timeouts. It also tests
// the environment that each command is given.
#include <csignal>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Supervision : public CommandTest {
 protected:
  // Starts a long run, and runs the shell command `action` once all ranks have started. In `action`, $run is
  // the simulator's process ID and $ranks lists its children. Anything that the run leaves behind is printed
  // after "left:".
  Outcome disturb_long_run(const std::string& action) const {
    write("long.yaml",
          "fabric: {topology: {kind: star, hosts: 3}, mtu: 256}\nfaults: [{link: [host0, switch0], loss: "
          "0.05}]\n"
          "workloads: [{name: slow, pattern: incast, size: 200MB, run_on: cpu}]\n");
    return shell(R"sh(mkdir private; set -m
TMPDIR=$PWD/private verbatim run long.yaml --json result.json & run=$!
until ranks=$(cat /proc/$run/task/$run/children); [ $(wc -w <<<$ranks) = 3 ] && ls private/*/host2 &>/dev/null; do
  kill -0 $run || exit 99
  sleep 0.01
done
)sh" + action + R"sh(
wait $run; status=$?
for rank in $ranks; do [ -e /proc/$rank ] && echo "left: process $rank"; done
[ -z "$(ls private)" ] || echo "left: files"
exit $status)sh");
  }

  // Runs scenarios/incast.yaml on a copy of the ranks' PTX, which the sed script `edit` has changed. These
  // are built-in ranks: they run Verbatim's own rank program, and not a user's.
  Outcome run_with_edited_ptx(const std::string& edit) const {
    shell("mkdir edited && sed -E '" + edit + "' '" +
          build_path("lib/verbatim/libverbatim-rank-gpu.so.ptx/gpu_runner.ptx") + "' > edited/k.ptx");
    return run_file(source_path("scenarios/incast.yaml"), "--ptx edited --set workloads.gather.size=100KB");
  }
};

TEST_F(Supervision, AKernelThatNeverRingsIsAHangThatNamesTheWaiter) {
  REQUIRE_CUDA();
  const Outcome outcome = run_on_two_ranks("kernel_cases", "no_doorbell");
  EXPECT_EQ(outcome.status, 1);
  const nlohmann::json hang = outcome.finding("hang");
  EXPECT_EQ(hang["rank"], 3);
  EXPECT_EQ(hang["line"], find_line_number("tests/programs/gdaki/kernel_cases.cu", "the line of the hang"));
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("these wait: rank 3 (pair)"), HasSubstr("rank 2: the doorbell record of QP")));
}

TEST_F(Supervision, BuiltInRanksHangWithoutTheirDoorbell) {
  REQUIRE_CUDA();
  // The edit removes the stores that ring the doorbell.
  const Outcome outcome = run_with_edited_ptx("s/st\\.mmio[^;]*;//");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("first cause, at rank 1: the doorbell record"));
  EXPECT_EQ(outcome.metric("wqes"), 0);
}

TEST_F(Supervision, TheReceivingKernelReportsWrongBytes) {
  REQUIRE_CUDA();
  // The edit makes each of the 8 senders fill only half of each 64-bit word in its 100 KB.
  const Outcome outcome =
      run_with_edited_ptx("/\\.entry .*fill_source/,/^\\}/s/(st(\\.global)?)\\.u64/\\1.u32/");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.metric("data_errors"), 8 * 50'000);
  EXPECT_EQ(outcome.metric("bytes_verified"), 8 * 50'000);
  EXPECT_EQ(outcome.finding("wrong-data")["rank"], 0);
}

TEST_F(Supervision, AHostThreadThatPollsForEverIsAHangThatAScenarioMayExpect) {
  const Outcome outcome =
      run_on_two_ranks("host_cases", "never_signalled", "--set 'expect=[findings.hang == 1]'");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.finding("hang")["rank"], 3);
}

TEST_F(Supervision, PollingAStreamThatCannotEndIsAHang) {
  REQUIRE_CUDA();
  EXPECT_THAT(exec(program("cuda_cases") + " query_for_ever").err,
              AllOf(HasSubstr("[hang]"), HasSubstr("wait_for_flag")));
}

TEST_F(Supervision, AYieldingThreadSeesAnotherThreadsStores) {
  const Outcome outcome = exec(program("host_cases") + " handshake", "--timeout 60s");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Supervision, AThreadThatSpinsWithoutYieldingRunsButIsNotReproducible) {
  const Outcome outcome = run_on_two_ranks("host_cases", "unseen_spin");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], false);
  EXPECT_THAT(outcome.out, HasSubstr("ran without waiting"));
}

TEST_F(Supervision, AKilledRankIsNamedWithItsSignal) {
  const Outcome user_program = run_on_two_ranks("host_cases", "killed");
  EXPECT_EQ(user_program.status, 1);
  EXPECT_EQ(user_program.finding("rank-failed")["message"], "rank 3 (pair) was killed by signal 9 (SIGKILL)");
  const Outcome built_in = disturb_long_run("kill -TERM $(cut -d' ' -f2 <<<$ranks)");
  EXPECT_EQ(built_in.status, 1);
  EXPECT_THAT(built_in.out,
              AllOf(HasSubstr("rank 1 (slow) was killed by signal 15 (SIGTERM)"), Not(HasSubstr("left:"))));
}

TEST_F(Supervision, CtrlCLeavesNothingBehind) {
  const Outcome outcome = disturb_long_run("kill -INT -- -$run");
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_THAT(outcome.out, Not(HasSubstr("left:")));
}

TEST_F(Supervision, ATimeoutAlsoKillsOrphanedProcesses) {
  const Outcome outcome = shell(
      R"(verbatim exec --timeout 1s --json result.json -- sh -c '(setsid sleep 1000 & echo $! > pid); sleep 1000'
status=$?; [ -e /proc/$(cat pid) ] && echo left; exit $status)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_EQ(outcome.finding("timeout")["severity"], "error");
}

TEST_F(Supervision, ACommandGetsItsRankAndEnvironment) {
  write("sub/scenario.yaml", R"yaml(seed: 7
fabric: {topology: {kind: star, hosts: 6}}
workloads:
  - command:
      - sh
      - -c
      - echo {rank}/{ranks} $RANK/$WORLD_SIZE $LOCAL_RANK $VERBATIM_HOST $MASTER_ADDR $MINE $((MASTER_PORT - {port})) > $RANK
    ranks: [5, 2]
    env: {MINE: "seed{seed}"}
)yaml");
  EXPECT_EQ(run_file("sub/scenario.yaml", "--allow-idle").status, 0);
  EXPECT_EQ(read_text(folder_ / "sub/0"), "0/2 0/2 0 5 127.0.0.1 seed7 0\n");
  EXPECT_EQ(read_text(folder_ / "sub/1"), "1/2 1/2 0 2 127.0.0.1 seed7 0\n");
}

}  // namespace
}  // namespace verbatim::test
