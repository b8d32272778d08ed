// Tests the rules of the checker, which watches kernels and NICs for races and for misuse of queues.
// docs/rules.md describes each rule. Each case of tests/programs/gdaki/checker_cases.cu has a "faulty" and a
// "fixed" version.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using ::testing::IsEmpty;

class Checker : public CommandTest {
 protected:
  Outcome run_case(const std::string& name, const std::string& version, const std::string& flags = "") const {
    return run_on_two_ranks("checker_cases", version, "--set workloads.0.env.CASE=" + name + " " + flags);
  }
  // Returns the line at which the case must be reported. A comment in the program marks it.
  static int expected_line(const std::string& name) {
    return find_line_number("tests/programs/gdaki/checker_cases.cu", "// at " + name);
  }
};

struct Mistake {
  std::string name;
  std::string rule;
  std::string expected_text;  // must appear in the output
  std::string severity = "error";
  std::string flags{};
};

class Mistakes : public Checker, public ::testing::WithParamInterface<Mistake> {};

TEST_P(Mistakes, AreReportedAtTheirLineAndTheFixedVersionHasNoFinding) {
  REQUIRE_CUDA();
  const auto& [name, rule, expected_text, severity, flags] = GetParam();
  const Outcome faulty = run_case(name, "faulty", flags);
  const nlohmann::json finding = faulty.finding(rule);
  EXPECT_EQ(faulty.status, severity == "error" ? 1 : 0) << faulty;
  EXPECT_EQ(finding["severity"], severity);
  EXPECT_THAT(finding["file"], ::testing::EndsWith("checker_cases.cu"));
  EXPECT_EQ(finding["line"], expected_line(name)) << faulty;
  EXPECT_EQ(finding["block"], 0);
  EXPECT_EQ(finding["thread"], 0);
  EXPECT_THAT(faulty.out, HasSubstr(expected_text));
  const Outcome fixed = run_case(name, "fixed", flags);
  EXPECT_EQ(fixed.status, 0) << fixed;
  EXPECT_THAT(fixed.result["findings"], IsEmpty());
}
INSTANTIATE_TEST_SUITE_P(
    , Mistakes,
    ::testing::Values(
        Mistake{"source_changed", "source-changed", "that has not completed"},
        Mistake{"wrong_flush", "source-changed", "without having polled the transfer's completion"},
        Mistake{"lucky_read", "early-read", "happened to have arrived already"},
        Mistake{"early_get", "early-read", "has not fully arrived"},
        Mistake{"polled_last_word", "early-read", "polls a byte of a payload", "warning",
                "--set fabric.routing=spray"},
        Mistake{"polled_line", "early-read", "NCCL_PROTO=^LL128", "warning", "--set fabric.routing=spray"},
        Mistake{"polled_first_word", "early-read", "Poll the last", "warning"},
        Mistake{"counted_writes", "source-changed", "that has not completed", "warning"},
        Mistake{"reply", "source-changed", "flush the QP, before reusing the buffer"},
        Mistake{"unfenced_record", "unfenced-wqe", "before a fence has made the doorbell record visible"},
        Mistake{"block_fence", "unfenced-wqe", "a fence of block scope"},
        Mistake{"gpu_fence", "gpu-scope-fence", "at GPU scope only", "error",
                "--set rules.gpu-scope-fence=error"},
        Mistake{"empty_slot", "bad-wqe", "never been written"}),
    [](const auto& test) { return test.param.name; });

// These kernels poll words of the payload itself to learn that it has arrived. ECMP keeps a connection's
// packets in order, and spraying does not.
TEST_F(Checker, FlagsInsidePayloadAreNotReportedWhenTheyArriveInOrder) {
  REQUIRE_CUDA();
  for (const auto& [name, routing] : {std::pair{"polled_last_word", "ecmp"},
                                      {"polled_line", "ecmp"},
                                      {"polled_pairs", "ecmp"},
                                      {"polled_pairs", "spray"}}) {
    const Outcome outcome = run_case(name, "faulty", std::string("--set fabric.routing=") + routing);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.result["findings"], IsEmpty()) << name << " under " << routing;
  }
}

// The checker recognizes NVSHMEM by a library's name, so an empty library can take its place.
TEST_F(Checker, NvshmemsRelaxedOrderingGivesOneWarning) {
  REQUIRE_CUDA();
  ASSERT_EQ(shell("g++ -shared -x c++ /dev/null -o nvshmem_transport_ibgda.so").status, 0);
  const std::string scenario = "workloads: [{command: ['" + build_path("examples/bugs/11-relaxed-signal") +
                               "']}]\nfabric: {topology: {kind: star, hosts: 2}}\n";
  EXPECT_EQ(run(scenario).finding("early-read")["severity"], "error");
  const Outcome outcome = run(scenario, "--set workloads.0.env.LD_PRELOAD=$PWD/nvshmem_transport_ibgda.so");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["findings"].size(), 1U);
  EXPECT_THAT(outcome.out, HasSubstr("NVSHMEM_IB_ENABLE_RELAXED_ORDERING=0"));
}

// As with every access flag, ibv_rereg_mr(3) changes relaxed ordering only when it is asked to change the
// access. The library below registers each relaxed region again. `access & 15` keeps the rights to read,
// write and do atomics, and so drops relaxed ordering.
TEST_F(Checker, ReregistrationKeepsRelaxedOrderingUnlessItChangesTheAccess) {
  REQUIRE_CUDA();
  write("rereg.cpp", R"(#include <dlfcn.h>
#include <infiniband/verbs.h>
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  ibv_mr* mr = ((decltype(&ibv_reg_mr_iova2))dlsym(RTLD_NEXT, __func__))(pd, address, length, iova, access);
  if (access & IBV_ACCESS_RELAXED_ORDERING &&
      ibv_rereg_mr(mr, CHANGE, pd, address, length, CHANGE == IBV_REREG_MR_CHANGE_ACCESS ? access & 15 : 0))
    __builtin_trap();
  return mr;
})");
  const auto run_with_change = [&](const std::string& change) {
    EXPECT_EQ(shell("g++ -shared -fPIC -DCHANGE=" + change + " rereg.cpp -o rereg.so").status, 0);
    return run("fabric: {topology: {kind: star, hosts: 2}}\nworkloads: [{command: ['" +
                   build_path("examples/bugs/11-relaxed-signal") + "']}]\n",
               "--set workloads.0.env.LD_PRELOAD=$PWD/rereg.so");
  };
  EXPECT_EQ(run_with_change("IBV_REREG_MR_CHANGE_TRANSLATION").finding("early-read")["severity"], "error");
  const Outcome ordered = run_with_change("IBV_REREG_MR_CHANGE_ACCESS");
  EXPECT_EQ(ordered.status, 0) << ordered;
}

TEST_F(Checker, AScenarioLowersSuppressesOrExpectsARule) {
  REQUIRE_CUDA();
  const Outcome lowered = run_case("source_changed", "faulty", "--set rules.source-changed=warn");
  EXPECT_EQ(lowered.status, 0) << lowered;
  EXPECT_EQ(lowered.finding("source-changed")["severity"], "warning");
  const Outcome suppressed = run_case("source_changed", "faulty", "--set rules.source-changed=off");
  EXPECT_EQ(suppressed.status, 0) << suppressed;
  EXPECT_THAT(suppressed.result["findings"], IsEmpty());
  const std::string expect = "--set 'expect=[findings.source-changed == 1]'";
  EXPECT_EQ(run_case("source_changed", "faulty", expect).status, 0);
  EXPECT_EQ(run_case("source_changed", "fixed", expect).status, 1);
}

TEST_F(Checker, AnExpectationOnACheckerRuleFailsWhenTheCheckerIsOff) {
  REQUIRE_CUDA();
  const Outcome outcome = run_case("source_changed", "faulty",
                                   "--set checker=false --set 'expect=[findings.source-changed == 0]'");
  EXPECT_THAT(outcome.result["findings"], IsEmpty());
  EXPECT_EQ(outcome.result["expectations"][0]["actual"], nullptr);
  EXPECT_EQ(outcome.status, 1) << outcome;
}

// A run's digest is a hash of what the emulated hardware did, so equal digests show that two runs were the
// same.
TEST_F(Checker, DoesNotChangeTheDigest) {
  REQUIRE_CUDA();
  for (const std::string flags : {"", "--set schedule=hostile", "--set workloads.gather.run_on=cpu"}) {
    const std::string scenario = source_path("scenarios/incast.yaml");
    EXPECT_EQ(run_file(scenario, flags).result.at("digest"),
              run_file(scenario, flags + " --set checker=false").result.at("digest"))
        << flags;
  }
  for (const char* name : {"lucky_read", "block_fence", "empty_slot"})
    EXPECT_EQ(run_case(name, "faulty").result.at("digest"),
              run_case(name, "faulty", "--set checker=false").result.at("digest"));
}

TEST_F(Checker, APollingLoopThatCountsOrReadsAClockIsExplained) {
  REQUIRE_CUDA();
  for (const auto& [name, rule] : {std::pair{"counting_loop", "hang"}, {"timing_loop", "timeout"}}) {
    const Outcome outcome = run_case(name, "faulty", "--timeout 4s");
    const nlohmann::json finding = outcome.finding(rule);
    EXPECT_EQ(finding["rank"], 3);
    EXPECT_EQ(finding["line"], expected_line(name));
    EXPECT_THAT(outcome.out,
                AllOf(HasSubstr("which holds 0x1; the loop waits until it is"),
                      HasSubstr("a signal, last written by"), HasSubstr("rank 3 waits for rank 2")));
  }
}

// The examples of NCCL's GPU-initiated networking (GIN) have this bug: they do not flush their last barrier
// before they exit.
TEST_F(Checker, ASignalThatWasLostBeforeItsQpWasDestroyedIsTheFirstCause) {
  REQUIRE_CUDA();
  EXPECT_EQ(run_case("early_teardown", "faulty").status, 0);
  const Outcome outcome =
      run_case("early_teardown", "faulty", "--set 'faults=[{link: [host3, switch0], loss: 1, for: 20us}]'");
  EXPECT_THAT(outcome.finding("hang")["related"][0],
              AllOf(HasSubstr("first cause, at rank 2"), HasSubstr("when its QP was destroyed")));
}

TEST_F(Checker, AHostThreadThatSpinsIsExplainedAtTheTimeout) {
  const Outcome outcome = exec(program("verbs_cases") + " spin_after_error", "--timeout 4s");
  EXPECT_THAT(outcome.finding("timeout")["related"][0],
              AllOf(HasSubstr("first cause, at rank 0"), HasSubstr("loc_prot_err")));
  EXPECT_THAT(outcome.err, HasSubstr("the access is 16 bytes at offset 65528"));
}

TEST_F(Checker, APsnMismatchIsReportedWithBothPsns) {
  const Outcome outcome = exec(program("verbs_cases") + " wrong_psn");
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.finding("psn-mismatch")["message"], AllOf(HasSubstr("1000"), HasSubstr("16777214")));
}

}  // namespace
}  // namespace verbatim::test
