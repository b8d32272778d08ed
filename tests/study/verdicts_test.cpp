// A verdict is true of the program, whatever stands between it and Verbatim.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class Verdicts : public CommandTest {
 protected:
  static std::string cases(const std::string& name) { return program("process_cases") + " " + name; }
  Outcome script(const std::string& text, const std::string& flags = "") const {
    write("job.sh", "ulimit -c 0\n" + text + "\n");
    return exec("sh job.sh", flags);
  }
};

TEST_F(Verdicts, ACrashFailsTheRunWhateverItsParentReturns) {
  for (const std::string& text : {
           cases("segfaults") + "; true",
           cases("segfaults") + " | cat",
           "(" + cases("segfaults") + " & echo $! >pid); while kill -0 $(cat pid); do sleep 0.05; done; true",
           "python3 -c \"import subprocess; subprocess.run([" + program("process_cases") +
               ", 'segfaults'])\"",
       }) {
    const Outcome outcome = script(text);
    EXPECT_EQ(outcome.status, 1) << text;
    EXPECT_EQ(outcome.finding("rank-failed")["message"],
              "rank 0 (process_cases) was killed by signal 11 (SIGSEGV)");
  }
  EXPECT_EQ(script("exec env VERBATIM_HOST=1 " + cases("aborts")).finding("rank-failed")["message"],
            "rank 1 (process_cases) was killed by signal 6 (SIGABRT)");
  write("job.sh", "ulimit -c 0; " + cases("aborts") + "; true");
  EXPECT_EQ(run("{fabric: {}, workloads: [{name: w, command: [sh, job.sh], ranks: [1]}]}")
                .finding("rank-failed")["message"],
            "rank 1 (w: process_cases) was killed by signal 6 (SIGABRT)");
}

TEST_F(Verdicts, AServerThatItsScriptEndsHasNotCrashed) {
  const Outcome outcome =
      script(cases("is_terminated") + "; " + cases("is_killed") + "; sh -c 'kill -SEGV $$'; true");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Verdicts, ACommandOfRunThatUsesNoHardwareFails) {
  const std::string idle = "fabric: {}\nworkloads:\n- {name: w, command: ['true']}\n";
  EXPECT_EQ(run(idle).status, 1);
  EXPECT_EQ(run(idle, "--allow-idle").status, 0);
  EXPECT_EQ(run(idle + "- {pattern: incast, size: 1KB, run_on: cpu}").finding("idle")["severity"], "error");
  const Outcome helper = run(idle + "- {command: [ibv_devinfo], ranks: [0]}");
  EXPECT_EQ(helper.status, 0) << helper;
  EXPECT_THAT(helper.finding("idle")["message"], ::testing::StartsWith("w: no process used"));
}

TEST_F(Verdicts, AJobOfSeveralHostsThatLeavesTheFabricUnusedIsWarnedOf) {
  const std::string local = cases("writes_to_itself");
  const Outcome outcome = script(local + " && VERBATIM_HOST=1 " + local);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.finding("unused-fabric")["severity"], "warning");
  EXPECT_EQ(run_pair("process_cases", "writes_to_itself").finding("unused-fabric")["severity"], "warning");
  // As when MPI looks at the NICs, and its ranks then use shared memory.
  EXPECT_EQ(script("ibv_devices; OMPI_COMM_WORLD_RANK=1 ls").finding("unused-fabric")["severity"], "warning");
  EXPECT_THAT(script(local).result["findings"], ::testing::IsEmpty());
  EXPECT_THAT(run_pair("host_cases", "unseen_spin").result["findings"], ::testing::IsEmpty());
}

TEST_F(Verdicts, AHealthyProgramThatRunsOutOfTimeIsGivenNoCause) {
  for (const char* name : {"sends_for_ever", "queries_for_ever", "posts_and_sleeps"}) {
    for (const char* timeout : {"400ms", "500ms", "1s"}) {
      const Outcome outcome = exec(cases(name), std::string("--timeout ") + timeout);
      EXPECT_THAT(outcome.err, AllOf(HasSubstr("[timeout]"), Not(HasSubstr("first cause")),
                                     Not(HasSubstr("GPU")), Not(HasSubstr("will not come"))))
          << name;
    }
  }
}

TEST_F(Verdicts, AHangNamesTheProgramAndThePeerThatWasKilled) {
  const Outcome outcome =
      script("VERBATIM_HOST=1 " + cases("is_killed") + "; env " + cases("polls_for_ever"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("these wait: rank 0 (process_cases)"),
                                 HasSubstr("rank 1 (process_cases) was killed by signal 9")));
}

TEST_F(Verdicts, TheKernelOfAKilledProcessHasNotFaulted) {
  REQUIRE_CUDA();
  const Outcome outcome =
      script("for turn in 1 2 3 4 5; do " + program("cuda_cases") + " killed_during_a_kernel; done; true");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("gpu_instructions"), 5000);
}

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
