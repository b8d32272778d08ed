// Tests that a result file holds everything needed to repeat its run, and that it holds no secrets. The value
// of a workload's environment variable may be a secret, so a result stores null in its place, unless the
// value is known to be harmless, like that of NCCL_ALGO.
//
// Verbatim exits with 0 if a run passes, 1 if it fails, 2 for bad input, and 3 if it cannot run.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

// Every secret value starts with "hush".
const std::string kScenarioWithSecrets = R"(
fabric: {}
rules: {idle: off}
workloads:
  - name: w
    ranks: [1]
    command: [sh, -c, 'echo $A_TOKEN $NCCL_ALGO $MY_RANK >seen; exit 1']
    env: {A_TOKEN: hush-file, NCCL_ALGO: ring, NCCL_APIKEY: hush-library, MY_RANK: "{rank}"}
  - {name: env, pattern: compute, time: 1us, run_on: model, env: {UNUSED: hush-unused}}
variants:
  a: {workloads.w.env.IN_KEY: hush-key}
  b: {workloads: [{command: ["true"], env: {IN_LIST: hush-list}}]}
)";
const std::string kSecretFlags =
    " --set workloads.w.env.B_TOKEN=hush-flag --set 'workloads.env.env={C: hush-map}' ";

using Repeat = CommandTest;

TEST_F(Repeat, NoOutputContainsASecret) {
  const Outcome outcome =
      run(kScenarioWithSecrets, kSecretFlags + "--junit o.xml --report o.html --trace o.trace");
  EXPECT_EQ(read_text(folder_ / "seen"), "hush-file ring 0\n");
  EXPECT_EQ(
      outcome.result["scenario"]["workloads"][0]["env"],
      nlohmann::json::parse(
          R"({"A_TOKEN": null, "NCCL_ALGO": "ring", "NCCL_APIKEY": null, "MY_RANK": "{rank}", "B_TOKEN": null})"));
  EXPECT_EQ(outcome.result["scenario"]["workloads"][1]["time"], "1us");
  EXPECT_THAT(outcome.out + outcome.result.dump(), Not(HasSubstr("hush")));
  const Outcome sweep = shell(
      "verbatim sweep scenario.yaml" + kSecretFlags +
      "--vary 'workloads.w.env.D=hush-1,hush-2,[hush-3]' --vary workloads.w.env.UCX_TLS=rc,ud --out out");
  EXPECT_THAT(sweep.out, AllOf(HasSubstr("value 2, ud, seed 1: fail"), Not(HasSubstr("hush"))));
  EXPECT_EQ(shell("grep -rl hush o.* out; find out -name '*hush*'").out, "");
}

TEST_F(Repeat, TakesSecretsFromTheEnvironmentAndNamesTheMissingOnes) {
  run(kScenarioWithSecrets);
  std::filesystem::rename(folder_ / "result.json", folder_ / "first.json");
  const Outcome without_variables = shell("verbatim run first.json");
  EXPECT_EQ(without_variables.status, 2);
  EXPECT_THAT(without_variables.err, HasSubstr("missing from the environment: A_TOKEN, NCCL_APIKEY"));
  EXPECT_THAT(shell("A_TOKEN=again NCCL_APIKEY= NCCL_ALGO=tree verbatim run first.json").out,
              HasSubstr("env.A_TOKEN: its value is taken from the environment"));
  EXPECT_EQ(read_text(folder_ / "seen"), "again ring 0\n");
}

TEST_F(Repeat, TheResultOfAnExecCanBeRepeatedFromAnyFolder) {
  write("job.sh", "echo ran >>log; " + program("process_cases") + " writes_to_itself");
  const Outcome first = exec("sh job.sh", "--hosts 3 --seed 5");
  std::filesystem::rename(folder_ / "result.json", folder_ / "first.json");
  const Outcome again = shell("mkdir other; cd other; verbatim run ../first.json --json ../result.json");
  EXPECT_EQ(again.status, 0) << again;
  EXPECT_EQ(read_text(folder_ / "log"), "ran\nran\n");
  for (const char* key : {"digest", "seed", "scenario", "options"})
    EXPECT_EQ(again.result.at(key), first.result.at(key));
}

TEST_F(Repeat, AResultRemembersItsPtxFolder) {
  REQUIRE_CUDA();
  shell("cp " + program("cuda_cases") + " k; cp -r " + program("cuda_cases.ptx") + " kept");
  const std::string scenario = "{fabric: {}, workloads: [{command: [./k, barriers], ranks: [0]}]}";
  EXPECT_EQ(run(scenario).status, 2);
  const Outcome again = shell(
      "verbatim run scenario.yaml --ptx kept --json first.json && cd kept && verbatim run ../first.json");
  EXPECT_EQ(again.status, 0) << again;
}

}  // namespace
}  // namespace verbatim::test
