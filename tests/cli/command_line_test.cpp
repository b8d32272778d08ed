// Tests the exit statuses, messages and result files of `verbatim run`, `check` and `exec`. `run` exits with
// 0 if the run passes, 1 if it fails and 2 for bad input. `exec` passes on the status of its command, and so
// uses 125 for errors of its own.
#include <csignal>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using CommandLine = CommandTest;

// The first expectation holds, and the second does not.
const std::string kFailingIncast = R"(fabric: {topology: {kind: star, hosts: 3}}
workloads:
  - {name: gather, pattern: incast, size: 1MB, run_on: model}
expect: [drops == 0, fct_max < 1us]
)";

TEST_F(CommandLine, BadInputExitsWithStatus2AndAMessage) {
  write("good.yaml", kFailingIncast);
  write("bad.yaml", "fabric:\n  topolgy: star\n");
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"run bad.yaml", "bad.yaml:2: fabric.topolgy: unknown key"},
           {"check bad.yaml", "bad.yaml:2: fabric.topolgy: unknown key"},
           {"run absent.yaml", "cannot read absent.yaml"},
           {"run .", "Is a directory"},
           {"run good.yaml --seed -1", "--seed"},
           {"run good.yaml --timeout 5", "has no unit"},
           {"run good.yaml --set mtu", "KEY=VALUE"},
           {"run good.yaml --json good.yaml", "the scenario itself"},
           {"run good.yaml --json good.yaml/x.json", "cannot write"},
           {"run good.yaml --set 'workloads=[{command: [./absent]}]'", "cannot run"},
           {"run good.yaml --frobnicate", "--frobnicate"},
           {"", "run, check, exec, build, sweep, compare or info"}}) {
    const Outcome outcome = shell("verbatim " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(read_text(folder_ / "good.yaml"), kFailingIncast);
}

TEST_F(CommandLine, CheckPrintsDefaultsAndNodes) {
  write("s.yaml", kFailingIncast);
  const Outcome outcome = shell("verbatim check s.yaml --set fabric.mtu=1024 --seed 9");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("seed: 9"), HasSubstr("mtu: 1024"), HasSubstr("rate: 400Gbps"),
                                 HasSubstr("host0 to host2, switch0")));
}

TEST_F(CommandLine, AResultHasTheDocumentedFields) {
  const nlohmann::json result = run(kFailingIncast).result;
  EXPECT_EQ(result["version"], 1);
  EXPECT_EQ(result["verdict"], "fail");
  for (const char* name : {"sim_time_ns", "flows_completed", "flows_failed", "wqes", "gpu_instructions",
                           "data_packet_hops", "drops", "retransmits", "pfc_pauses", "ecn_marks", "cnps",
                           "queue_peak_bytes", "fct_p50_ns", "fct_p99_ns", "fct_max_ns", "goodput_gbps"}) {
    EXPECT_TRUE(result["metrics"].at(name).is_number()) << name;
  }
  EXPECT_TRUE(result["metrics"].at("data_errors").is_null());
  EXPECT_EQ(result["expectations"][0],
            nlohmann::json({{"text", "drops == 0"}, {"actual", 0}, {"holds", true}}));
  nlohmann::json flow = result["flows"][1];
  EXPECT_GE(flow["src_port"], 0xc000);  // the range of RoCEv2's UDP source ports
  for (const char* varying : {"fct_ns", "qp", "src_port"}) EXPECT_EQ(flow.erase(varying), 1U);
  EXPECT_EQ(flow, nlohmann::json::parse(
                      R"({"workload": "gather", "src": 2, "dst": 0, "bytes": 1000000, "start_ns": 0,
                                            "status": "ok", "class": 3, "path": ["switch0"]})"));
}

TEST_F(CommandLine, AResultIsEnoughToRepeatTheRun) {
  const nlohmann::json first =
      run(kFailingIncast, "--seed 18446744073709551615 --set 'fabric.link={rate: 100G}'").result;
  EXPECT_EQ(shell(first["replay"].get<std::string>() + " --json result.json").result["digest"],
            first["digest"]);
  write("elsewhere/first.json", first.dump());
  const nlohmann::json second = run_file("elsewhere/first.json").result;
  EXPECT_EQ(second["digest"], first["digest"]);
  EXPECT_EQ(second["scenario"], first["scenario"]);
}

TEST_F(CommandLine, JunitHasACaseForEachExpectation) {
  run(kFailingIncast, "--seed 4 --junit 'reports/{seed}.xml'");
  EXPECT_THAT(read_text(folder_ / "reports/4.xml"),
              AllOf(HasSubstr(R"(tests="3" failures="2" errors="0")"),
                    HasSubstr(R"(name="drops == 0" time="0.000"></testcase>)"),
                    HasSubstr(R"(name="fct_max &lt; 1us" time="0.000"><failure)")));
}

TEST_F(CommandLine, ATimeoutStopsAModelRun) {
  const Outcome outcome = run(kFailingIncast, "--set workloads.0.size=1TB --timeout 100ms");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.finding("timeout")["severity"], "error");
  EXPECT_EQ(outcome.result["flows"][0]["status"], "unfinished");
}

TEST_F(CommandLine, ExecPassesOnTheInputOutputAndStatusOfItsCommand) {
  const Outcome failing = exec("sh -c 'echo hello; exit 7'");
  EXPECT_EQ(failing.status, 7);
  EXPECT_EQ(failing.out, "hello\n");
  EXPECT_EQ(exec("sh -c 'kill -SEGV $$'").status, 128 + SIGSEGV);
  // 127 is the status that a shell gives to a command that is not found.
  EXPECT_EQ(exec("./absent").status, 127);
  EXPECT_EQ(shell("echo typed | verbatim exec --allow-idle -- cat").out, "typed\n");
}

TEST_F(CommandLine, ExecFailsACommandThatUsedNoNicOrGpu) {
  EXPECT_EQ(exec("true").finding("idle")["severity"], "error");
  EXPECT_EQ(exec("true").status, 1);
  EXPECT_EQ(exec("true", "--allow-idle").status, 0);
}

TEST_F(CommandLine, ExecExitsWith125ForItsOwnErrors) {
  EXPECT_EQ(exec("true", "--hosts many").status, 125);
  EXPECT_EQ(exec("true", "--scenario absent.yaml").status, 125);
  EXPECT_EQ(shell("verbatim exec").status, 125);
  const Outcome outcome = exec("sh -c 'VERBATIM_HOST=2 ibv_devices; true'");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("the hosts are 0 to 1"));
  EXPECT_EQ(exec("env VERBATIM_HOST=2 ibv_devinfo", "--hosts 3").status, 0);
}

}  // namespace
}  // namespace verbatim::test
