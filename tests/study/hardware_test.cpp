// Tests `verbatim run --on hardware` and `verbatim compare`. Most tests start the run inside `verbatim exec`,
// so that emulated NICs stand in for the hardware. Two use soft-RoCE and soft-iWARP in a virtual machine.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kOneFlow = R"(fabric: {topology: {kind: star, hosts: 2}}
workloads: [{name: copy, pattern: flows, flows: [{src: 0, dst: 1, size: 1MB}], run_on: cpu}]
expect: [bytes_verified == 1MB, data_errors == 0, flows_failed == 0]
)";
const std::string kRunOnHardware = "verbatim run scenario.yaml --on hardware --json result.json ";
const std::string kAllowMpiAsRoot = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1\n";

class OnHardware : public CommandTest {
 protected:
  OnHardware() { write("scenario.yaml", kOneFlow); }
  // `flags` go to the inner `verbatim run`, and `emulator_flags` to the outer `verbatim exec`.
  Outcome run_in_emulator(const std::string& flags = "", const std::string& emulator_flags = "",
                          const std::string& shell_prefix = "") const {
    return shell(shell_prefix + "verbatim exec --timeout 60s " + emulator_flags + " -- " + kRunOnHardware +
                 flags);
  }
  // Adds up a counter over all NICs.
  static double counter_sum(const Outcome& outcome, const std::string& name) {
    double sum = 0;
    for (const auto& nic : outcome.result.at("nics")) sum += nic.at("counters").at(name).get<double>();
    return sum;
  }
  static void expect_pass(const Outcome& outcome, const std::string& transport) {
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.result["on"], "hardware");
    EXPECT_EQ(outcome.result["reproducible"], false);
    EXPECT_EQ(outcome.metric("bytes_verified"), 1e6);
    EXPECT_GE(outcome.metric("fct_max_ns"), 1e6 * 8 / 400);  // no link here is faster than 400 Gb/s
    // `way` says how the rank sent: its transport, its NIC and its kind of doorbell.
    EXPECT_THAT(outcome.result["ranks"][0]["way"].get<std::string>(), HasSubstr(transport));
  }
};

TEST_F(OnHardware, OneScenarioPassesSimulatedAndOnMlx5) {
  for (const std::string mode : {"cpu", "gpu"}) {
    if (mode == "gpu") REQUIRE_CUDA();
    const std::string flags = "--set workloads.copy.run_on=" + mode;
    EXPECT_EQ(run(kOneFlow, flags).status, 0);
    const Outcome outcome = run_in_emulator(flags);
    expect_pass(outcome, "rc on mlx5_0, direct doorbell");
    EXPECT_EQ(outcome.result["workloads"][0]["run_on"], mode);
    EXPECT_EQ(outcome.result["nics"].size(), 2U);
    EXPECT_EQ(counter_sum(outcome, "port_xmit_packets"), counter_sum(outcome, "port_rcv_packets"));
    EXPECT_GE(counter_sum(outcome, "port_xmit_data") * 4, 1e6);  // this counter is in units of 4 bytes
    EXPECT_EQ(counter_sum(outcome, "rx_atomic_requests"), 1);
  }
}

// The virtual machine mounts the test's folder on /mnt, which would hide a build under /mnt. So the binaries
// are copied into the folder.
TEST_F(OnHardware, TheSameBinaryPassesOnSoftRoce) {
  REQUIRE_IN_BUILD("guest/initrd");
  const Outcome outcome =
      shell("cp -r '" + build_path("bin") + "' '" + build_path("lib") + "' .\n'" +
            source_path("scripts/guest") + "' 'bin/verbatim info; bin/" + kRunOnHardware + "'");
  expect_pass(outcome, "verbs on rxe0");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("rc         no: rxe0: it is not mlx5"), HasSubstr("verbs      yes: on rxe0")));
  EXPECT_GE(counter_sum(outcome, "sent_pkts"), 1e6 / 4096);
  EXPECT_GE(counter_sum(outcome, "rcvd_pkts"), 1e6 / 4096);
  EXPECT_TRUE(outcome.result["metrics"]["cnps"].is_null());
}

TEST_F(OnHardware, TheSameBinaryPassesOnSoftIwarp) {
  REQUIRE_SOFT_IWARP();
  REQUIRE_IN_BUILD("guest/initrd");
  const Outcome outcome = shell("cp -r '" + build_path("bin") + "' '" + build_path("lib") + "' .\n'" +
                                source_path("scripts/guest") +
                                "' --iwarp $VERBATIM_SIW 'bin/verbatim info; bin/" + kRunOnHardware + "'");
  expect_pass(outcome, "verbs on siw0");
  EXPECT_THAT(outcome.out, HasSubstr("iWARP at ::ffff:198.18.0.1"));
}

TEST_F(OnHardware, AMachineWithNoRdmaDeviceIsReported) {
  const bool has_device = shell("ls /sys/class/infiniband/*").status == 0;
  const Outcome outcome = shell((has_device ? "GDAKI_NET_DEVICES=none " : "") + kRunOnHardware);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("no RDMA device"));
}

TEST_F(OnHardware, AnExpectationThatCannotBeMeasuredFails) {
  const Outcome outcome = run_in_emulator("--set 'expect=[drops == 0, findings.hang == 0, cnps == 0]'");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("drops == 0 +not measured"));
  for (const int index : {0, 1}) {
    EXPECT_TRUE(outcome.result["expectations"][index]["actual"].is_null());
    EXPECT_EQ(outcome.result["expectations"][index]["holds"], false);
  }
  EXPECT_EQ(outcome.result["expectations"][2]["holds"], true);
}

TEST_F(OnHardware, CongestionIsReadFromTheCounters) {
  write("scenario.yaml",
        "fabric: {topology: {kind: star, hosts: 5}}\nworkloads: [{pattern: incast, size: 4MB, run_on: cpu}]");
  const Outcome outcome =
      run_in_emulator("", "--hosts 5 --json outer.json --set 'fabric.ecn={kmin: 1KB, kmax: 2KB}'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const auto outer = nlohmann::json::parse(read_text(folder_ / "outer.json"))["metrics"];
  for (const char* name : {"cnps", "ecn_marks"}) EXPECT_EQ(outcome.metric(name), outer[name]);
}

TEST_F(OnHardware, CollectivesAndCommandsRun) {
  write("scenario.yaml",
        "fabric: {topology: {kind: star, hosts: 4}}\n"
        "workloads:\n"
        "- {name: sum, pattern: all_reduce, size: 64KB, run_on: cpu}\n"
        "- {name: mine, ranks: [1, 3], command: [" +
            program("host_cases") + ", one_thread]}\n");
  const Outcome outcome = run_in_emulator("", "--hosts 4");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("one_thread passed"));
  EXPECT_GT(outcome.result["workloads"][0]["metrics"]["busbw_gbytes_per_s"], 0);
  EXPECT_TRUE(outcome.result["metrics"]["flows_failed"].is_null());

  const Outcome failed = run_in_emulator(
      "--set 'workloads.mine.command=[sh, -c, \"[ {rank} = 0 ] || exit 7; sleep 100\"]'", "--hosts 4");
  EXPECT_EQ(failed.status, 1) << failed;
  EXPECT_THAT(failed.finding("rank-failed")["message"].get<std::string>(),
              AllOf(HasSubstr("rank 3 (mine)"), HasSubstr("status 7")));
}

TEST_F(OnHardware, AFlowThatFailsEndsTheRun) {
  const Outcome outcome =
      run_in_emulator("--set nic.ack_timeout=4", "--set 'faults=[{at: 1us, link_down: [host1, switch0]}]'");
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_EQ(outcome.result["flows"][0]["status"], "retry_exc_err");
}

TEST_F(OnHardware, ATimeoutKeepsTheResultsOfFinishedFlows) {
  const Outcome outcome = run_in_emulator(
      "--timeout 4s --set fabric.topology.hosts=4 "
      "--set 'workloads.copy.flows=[{src: 0, dst: 1, size: 1KB}, {src: 2, dst: 3, size: 1KB, start: 50s}]'");
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_EQ(outcome.result["partial"], true);
  EXPECT_EQ(outcome.result["flows"][0]["status"], "ok");
  EXPECT_EQ(outcome.result["flows"][1]["status"], "unfinished");
}

TEST_F(OnHardware, RunsThroughMpirun) {
  REQUIRE_PROGRAM("/usr/bin/mpirun");
  for (const char* flags : {"--hosts localhost,localhost", "--launcher 'mpirun --tag-output'"})
    expect_pass(run_in_emulator(flags, "", kAllowMpiAsRoot + "unset SLURM_JOB_ID\n"), "rc on mlx5_0");
}

// The script imitates how srun starts tasks, according to srun's manual.
TEST_F(OnHardware, RunsThroughSrun) {
  write("slurm/srun", R"(#!/bin/bash
echo "$*" >srun.txt
while [[ $1 != env ]]; do shift; done
export SLURM_NTASKS=2 SLURM_STEP_ID=$$
SLURM_PROCID=1 "$@" </dev/null &
SLURM_PROCID=0 "$@" && wait $!
)");
  expect_pass(run_in_emulator("--hosts a,localhost,b,127.0.0.1 --set fabric.topology.hosts=4 --set "
                              "'workloads.copy.flows=[{src: 1, dst: 3, size: 1MB}]'",
                              "", "chmod +x slurm/srun\nexport PATH=$PWD/slurm:$PATH SLURM_JOB_ID=7\n"),
              "rc on mlx5_0");
  EXPECT_THAT(
      read_text(folder_ / "srun.txt"),
      AllOf(HasSubstr("-n 2 "), HasSubstr("--distribution=arbitrary --nodelist=localhost,127.0.0.1 ")));
}

TEST_F(OnHardware, ReportsSurviveALauncherThatSplitsAndLabelsOutput) {
  write("mpirun", R"(#!/bin/bash
echo 'a word from the launcher'
while [[ $1 != env ]]; do shift; done
export OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_MCA_ess_base_jobid=$$
OMPI_COMM_WORLD_RANK=1 "$@" </dev/null &
OMPI_COMM_WORLD_RANK=0 "$@" | fold -b -w 37 | sed 's/^/[1,0]<stdout>:/'
wait $!
)");
  const Outcome outcome = run_in_emulator("--launcher ./mpirun", "", "chmod +x mpirun\n");
  expect_pass(outcome, "rc on mlx5_0");
  EXPECT_THAT(outcome.err, HasSubstr("a word from the launcher\n"));
}

TEST_F(OnHardware, OptionsThatHardwareCannotSupportAreRefused) {
  struct Case {
    std::string flags;
    int status;
    std::string message;
  };
  for (const auto& [flags, status, message] : std::vector<Case>{
           {"--set 'faults=[{link: [host0, switch0], loss: 0.1}]'", 2, "faults cannot be injected"},
           {"--set workloads.copy.run_on=model", 2, "only in the simulator"},
           {"--pcap x.pcap", 2, "this flag needs the emulator"},
           {"--hosts localhost", 2, "the workloads use 2 hosts"},
           {"--hosts a,,b", 2, "not a host's name"},
           {"--on emulator --hosts a,b", 2, "Add --on hardware"},
           {"--launcher ./absent", 3, "cannot run './absent'"},
           {"--launcher false", 3, "false exited with status 1"}}) {
    const Outcome outcome = shell(kRunOnHardware + flags);
    EXPECT_EQ(outcome.status, status) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

using Compare = OnHardware;

// On an ideal link with no latency, 1 MB takes four times as long at a quarter of the rate.
TEST_F(Compare, ShowsRatiosAndTheScenarioKeysThatDiffer) {
  const std::string run =
      "verbatim run scenario.yaml --set workloads.copy.run_on=model --set nic.profile=ideal "
      "--set fabric.link.delay=0ns --set fabric.switch.latency=0ns >/dev/null --json ";
  const Outcome outcome =
      shell(run + "a.json\n" + run + "b.json --set fabric.link.rate=100Gbps\nverbatim compare a.json b.json");
  ASSERT_EQ(outcome.status, 0) << outcome;
  for (const char* line :
       {"fct_max .* 4.000\n", "goodput .* 0.250\n", "copy 0 to 1 .* 4.000\n",
        "data_errors == 0 +not measured +not measured", "fabric.link.rate +400Gbps +100Gbps"})
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex(line));
}

TEST_F(Compare, ShowsASimulatedResultBesideAMeasuredOne) {
  ASSERT_EQ(run_in_emulator("--json b.json").status, 0);
  const Outcome outcome =
      shell("verbatim run scenario.yaml --json a.json >/dev/null\nverbatim compare a.json b.json");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("B: b.json: on hardware"), ::testing::ContainsRegex("drops +0 +not measured")));
}

TEST_F(Compare, RefusesAFileThatIsNotAResult) {
  ASSERT_EQ(shell("verbatim run scenario.yaml --json a.json").status, 0);
  write("later.json", R"({"version": 2})");
  write("incomplete.json", R"({"version": 1, "seed": 1, "verdict": "pass"})");
  write("deep.json", std::string(100000, '['));
  for (const auto& [file, message] : {std::pair{"absent", "cannot be read"},
                                      {".", "cannot be read"},
                                      {"scenario.yaml", "is not a result"},
                                      {"later.json", "version 2"},
                                      {"incomplete.json", "'metrics'"},
                                      {"deep.json", "too deeply"},
                                      {"", "RESULTS"}}) {
    const Outcome outcome = shell(std::string("verbatim compare a.json ") + file);
    EXPECT_EQ(outcome.status, 2) << file;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace verbatim::test
