// A run's verdict must describe the program under test, even if a shell script or another wrapper starts it.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Verdicts : public CommandTest {
 protected:
  // Returns the command line for one case of the test program process_cases.
  static std::string process_case(const std::string& name) { return program("process_cases") + " " + name; }
  // Runs a shell script under `verbatim exec`, with core dumps off.
  Outcome run_script(const std::string& text, const std::string& flags = "") const {
    write("job.sh", "ulimit -c 0\n" + text + "\n");
    return exec("sh job.sh", flags);
  }
};

TEST_F(Verdicts, ACrashFailsTheRunWhateverItsParentReturns) {
  for (const std::string& text : {
           process_case("segfaults") + "; true",
           process_case("segfaults") + " | cat",
           "(" + process_case("segfaults") +
               " & echo $! >pid); while kill -0 $(cat pid); do sleep 0.05; done; true",
           "python3 -c \"import subprocess; subprocess.run([" + program("process_cases") +
               ", 'segfaults'])\"",
       }) {
    const Outcome outcome = run_script(text);
    EXPECT_EQ(outcome.status, 1) << text;
    EXPECT_EQ(outcome.finding("rank-failed")["message"],
              "rank 0 (process_cases) was killed by signal 11 (SIGSEGV)");
  }
  EXPECT_EQ(
      run_script("exec env VERBATIM_HOST=1 " + process_case("aborts")).finding("rank-failed")["message"],
      "rank 1 (process_cases) was killed by signal 6 (SIGABRT)");
  write("job.sh", "ulimit -c 0; " + process_case("aborts") + "; true");
  EXPECT_EQ(run("{fabric: {}, workloads: [{name: w, command: [sh, job.sh], ranks: [1]}]}")
                .finding("rank-failed")["message"],
            "rank 1 (w: process_cases) was killed by signal 6 (SIGABRT)");
}

TEST_F(Verdicts, AServerThatItsScriptKillsIsNotReportedAsACrash) {
  const Outcome outcome = run_script(process_case("is_terminated") + "; " + process_case("is_killed") +
                                     "; sh -c 'kill -SEGV $$'; true");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Verdicts, ACommandWorkloadThatUsesNoHardwareFails) {
  const std::string idle = "fabric: {}\nworkloads:\n- {name: w, command: ['true']}\n";
  EXPECT_EQ(run(idle).status, 1);
  EXPECT_EQ(run(idle, "--allow-idle").status, 0);
  EXPECT_EQ(run(idle + "- {pattern: incast, size: 1KB, run_on: cpu}").finding("idle")["severity"], "error");
  const Outcome helper = run(idle + "- {command: [ibv_devinfo], ranks: [0]}");
  EXPECT_EQ(helper.status, 0) << helper;
  EXPECT_THAT(helper.finding("idle")["message"], ::testing::StartsWith("w: no process used"));
}

TEST_F(Verdicts, AJobOnSeveralHostsThatNeverUsesTheFabricGetsAWarning) {
  const std::string local = process_case("writes_to_itself");
  const Outcome outcome = run_script(local + " && VERBATIM_HOST=1 " + local);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.finding("unused-fabric")["severity"], "warning");
  EXPECT_EQ(run_on_two_ranks("process_cases", "writes_to_itself").finding("unused-fabric")["severity"],
            "warning");
  // This imitates an MPI job that lists the NICs, and whose ranks then use shared memory.
  EXPECT_EQ(run_script("ibv_devices; OMPI_COMM_WORLD_RANK=1 ls").finding("unused-fabric")["severity"],
            "warning");
  EXPECT_THAT(run_script(local).result["findings"], ::testing::IsEmpty());
  EXPECT_THAT(run_on_two_ranks("host_cases", "unseen_spin").result["findings"], ::testing::IsEmpty());
}

TEST_F(Verdicts, TheTimeoutOfAHealthyProgramBlamesNoCause) {
  for (const char* name : {"sends_for_ever", "queries_for_ever", "posts_and_sleeps"}) {
    for (const char* timeout : {"400ms", "500ms", "1s"}) {
      const Outcome outcome = exec(process_case(name), std::string("--timeout ") + timeout);
      EXPECT_THAT(outcome.err, AllOf(HasSubstr("[timeout]"), Not(HasSubstr("first cause")),
                                     Not(HasSubstr("GPU")), Not(HasSubstr("will not come"))))
          << name;
    }
  }
}

TEST_F(Verdicts, AHangNamesTheProgramAndThePeerThatWasKilled) {
  const Outcome outcome =
      run_script("VERBATIM_HOST=1 " + process_case("is_killed") + "; env " + process_case("polls_for_ever"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("these wait: rank 0 (process_cases)"),
                                 HasSubstr("rank 1 (process_cases) was killed by signal 9")));
}

TEST_F(Verdicts, KillingAProcessDuringAKernelIsNotReportedAsAGpuFault) {
  REQUIRE_CUDA();
  const Outcome outcome = run_script("for turn in 1 2 3 4 5; do " + program("cuda_cases") +
                                     " killed_during_a_kernel; done; true");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("gpu_instructions"), 5000);
}

// A program reaches the emulated hardware only through a library that Verbatim loads with LD_PRELOAD.
TEST_F(Verdicts, AProgramThatBypassesThePreloadIsNamed) {
  for (const auto& [command, message] : std::vector<std::pair<std::string, std::string>>{
           {program("static_program"), "static_program bypasses .* statically linked"},
           {"env " + program("static_program"), "static_program bypasses .* statically linked"},
           {"env -i /bin/true", "true bypasses .* `env -i`"},
           {"sh -c 'unset LD_PRELOAD; ls'", "ls bypasses .* without LD_PRELOAD"},
       })
    EXPECT_THAT(exec(command).err, ::testing::ContainsRegex(message));
  EXPECT_THAT(exec("sh -c 'env ls | cat'").err, Not(HasSubstr("bypasses")));
}

}  // namespace
}  // namespace verbatim::test
