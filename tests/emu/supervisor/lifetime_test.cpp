// Tests that the simulator still answers a process that has closed its file descriptors or changed its user,
// and that a run leaves nothing behind however it ends.
#include <unistd.h>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using Lifetime = CommandTest;

TEST_F(Lifetime, AProgramMayCloseAllItsDescriptors) {
  for (const char* name : {" closes_all", " closes_all_but_its_device"}) {
    const Outcome outcome = exec(program("process_cases") + name, "--timeout 60s");
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

// The umask makes both TMPDIR and the copy of the installation unreadable for the other user.
TEST_F(Lifetime, AProgramMayDropItsPrivileges) {
  if (geteuid() != 0) GTEST_SKIP() << "only root has privileges to drop";
  const Outcome outcome =
      shell("umask 077; export TMPDIR=$PWD; cp -r '" + build_path("bin") + "' '" + build_path("lib") +
            "' .\n" + "bin/verbatim exec -- " + program("process_cases") +
            " drops_privileges &&\n"
            "bin/verbatim exec -- setpriv --reuid=65534 --regid=65534 --clear-groups ibv_devinfo");
  if (outcome.err.find("CAP_SYS_PTRACE") != std::string::npos)
    GTEST_SKIP() << "this container lacks CAP_SYS_PTRACE";
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("mlx5_0"));
}

TEST_F(Lifetime, AnotherUsersProcessIsServedOnlyIfItBelongsToTheRun) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const Outcome outcome = shell(R"sh(
verbatim exec --allow-idle -- sh -c 'echo "$VERBATIM_DIRECTORY $LD_PRELOAD" >part; mv part found; until [ -e done ]; do sleep 0.01; done' &
until [ -e found ]; do sleep 0.01; done; read -r folder preload <found
nobody="setpriv --reuid=65534 --regid=65534 --clear-groups"
$nobody ls $folder; $nobody env VERBATIM_DIRECTORY=$folder LD_PRELOAD=$preload ibv_devinfo
touch done; wait)sh");
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Permission denied"), HasSubstr("has lost the simulator")));
}

TEST_F(Lifetime, AfterSigkillNoDescendantSurvivesAndTheNextRunRemovesTheFolder) {
  const Outcome outcome = shell(R"sh(mkdir t; export TMPDIR=$PWD/t
verbatim exec -- sh -c 'sleep 100 & echo $! >pids; (env -i setsid sleep 100 & echo $! >>pids); touch ready; wait' & run=$!
until [ -e ready ]; do sleep 0.01; done
verbatim exec --allow-idle -- true; echo "in use: $(ls t/*/socket | wc -l)"
kill -KILL $run; wait $run
is_alive() { grep -qs '^State:.[^Z]' /proc/$1/status; }
for pid in $(cat pids); do
  for attempt in $(seq 1000); do is_alive $pid || break; sleep 0.01; done
  is_alive $pid && kill $pid && echo "survived"
done
verbatim exec --allow-idle -- true; echo "left: $(ls t | wc -l)")sh");
  EXPECT_EQ(outcome.out, "in use: 1\nleft: 0\n");
}

TEST_F(Lifetime, AnySignalThatCanBeCaughtLeavesAPartialResultAndNoFolder) {
  for (const std::string signal : {"USR1", "ALRM", "XCPU", "RTMIN"}) {
    const Outcome outcome =
        shell("mkdir -p t; ulimit -c 0; TMPDIR=$PWD/t verbatim exec --json result.json -- sh -c 'kill -s " +
              signal + " $PPID; sleep 100'; kill -l $?; ls t");
    EXPECT_EQ(outcome.out, signal + "\n");
    EXPECT_EQ(outcome.result.at("partial"), true);
  }
}

// The checker needs 8 KiB for each live QP with the queue depth that the program uses. After a QP is
// destroyed, only the record of its flow may remain, since the result lists that. The test turns off
// AddressSanitizer's quarantine, which would keep freed memory and so raise the peak.
TEST_F(Lifetime, MemoryDoesNotGrowWithDestroyedQps) {
  const auto peak_memory_bytes = [&](int qp_count) {
    const Outcome outcome =
        shell("ASAN_OPTIONS=quarantine_size_mb=0 COUNT=" + std::to_string(qp_count) +
              " verbatim exec --json result.json -- " + program("process_cases") + " makes_and_destroys_qps");
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.result.at("cost").at("peak_memory_bytes").get<double>();
  };
  const double bytes_per_qp = (peak_memory_bytes(2500) - peak_memory_bytes(500)) / 2000;
  EXPECT_LT(bytes_per_qp, 2048);
}

}  // namespace
}  // namespace verbatim::test
