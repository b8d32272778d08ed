// The product's main job, through the command line.
#include <fmt/core.h>

#include <atomic>
#include <set>
#include <thread>

#include "tests/support/command.hpp"
#include "tests/support/pencil.hpp"

namespace verbatim::test {
namespace {

class Incast : public CommandTest {
 protected:
  Outcome incast(const std::string& flags = "") const {
    return run_file(source_path("scenarios/incast.yaml"), flags);
  }

  std::set<std::string> digests(const std::string& mode, int runs) const {
    std::atomic<bool> stop = false;
    std::vector<std::jthread> load;
    std::set<std::string> seen;
    for (int turn = 0; turn < runs; ++turn) {
      // The second half runs on a busy machine.
      while (turn == runs / 2 && load.size() < std::min(std::thread::hardware_concurrency(), 4U)) {
        load.emplace_back([&] {
          while (!stop) {
          }
        });
      }
      const Outcome outcome = incast("--set workloads.gather.run_on=" + mode);
      seen.insert(outcome.status == 0 && outcome.result["reproducible"] == true
                      ? outcome.result["digest"].get<std::string>()
                      : outcome.out);
    }
    stop = true;
    return seen;
  }
};

TEST_F(Incast, PassesOnTheGpuWithMarks) {
  REQUIRE_CUDA();
  const Outcome outcome = incast();
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("gather on gpu"), HasSubstr("verdict: pass")));
  EXPECT_GT(outcome.metric("ecn_marks"), 0);
  EXPECT_GT(outcome.metric("cnps"), 0);
  EXPECT_GT(outcome.metric("gpu_instructions"), 16e6 / 8);
  EXPECT_EQ(outcome.metric("bytes_verified"), 16e6);
}

TEST_F(Incast, WithoutPfcOrEcnItDropsYetDeliversEveryByte) {
  const Outcome outcome = incast("--set fabric.pfc=false --set fabric.ecn=false");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_GT(outcome.metric("drops"), 0);
  EXPECT_GT(outcome.metric("retransmits"), 0);
  EXPECT_EQ(outcome.metric("bytes_verified"), 16e6);
  EXPECT_EQ(outcome.metric("data_errors"), 0);
  EXPECT_EQ(outcome.result["reasons"], nlohmann::json::array({"`drops == 0` does not hold"}));
}

TEST_F(Incast, TenGpuRunsGiveOneDigestAndAnotherSeedAnother) {
  REQUIRE_CUDA();
  const std::set<std::string> seen = digests("gpu", 10);
  ASSERT_THAT(seen, ::testing::ElementsAre(::testing::SizeIs(16)));
  EXPECT_NE(incast("--seed 2").result["digest"], *seen.begin());
}

TEST_F(Incast, CpuRunsGiveOneDigest) {
  EXPECT_THAT(digests("cpu", 6), ::testing::ElementsAre(::testing::SizeIs(16)));
}

using LongIncast = Incast;
TEST_F(LongIncast, TwoHundredRunsGiveOneDigest) {
  EXPECT_THAT(digests("auto", 200), ::testing::ElementsAre(::testing::SizeIs(16)));
}

TEST_F(Incast, WithoutCudaAutoRunsOnTheCpuAndSaysSo) {
  shell("cp -r '" + build_path("bin") + "' '" + build_path("lib") +
        "' . && rm -f lib/verbatim/libverbatim-cuda*");
  const std::string command = "bin/verbatim run '" + source_path("scenarios/incast.yaml") + "'";
  const Outcome outcome = shell(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("gather runs on cpu, because"));
  EXPECT_EQ(shell(command + " --set workloads.gather.run_on=gpu").status, 3);
}

class EveryMode : public Incast, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "gpu") return;
    REQUIRE_CUDA();
  }
};

// Within 1% of one figure, so within 2% of each other.
TEST_P(EveryMode, WithPfcAloneTheBottleneckNeverIdles) {
  const Outcome outcome = incast("--set fabric.ecn=false --set workloads.gather.run_on=" + GetParam());
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("pfc_pauses"), 0);
  EXPECT_EQ(outcome.metric("drops"), 0);
  constexpr double kRoundTripNs = 5000;
  EXPECT_NEAR(outcome.metric("fct_max_ns") / (8 * (2e6 + 489 * 82 + 16) * 8 / 400 + kRoundTripNs), 1, 0.01);
}

TEST_P(EveryMode, OneFlowMeetsThePencil) {
  for (const std::uint64_t size : {0, 1, 4097, 1'000'003}) {
    const Outcome outcome = run(fmt::format(
        "fabric: {{link: {{rate: 25Gbps, delay: 1us}}, mtu: 2048, switch: {{latency: 0ns}}}}\n"
        "nic: {{profile: ideal}}\nworkloads: [{{flows: [{{src: 1, dst: 0, size: {}}}], run_on: {}}}]",
        size, GetParam()));
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_NEAR(outcome.metric("fct_max_ns") / pencil_ns({25, 1000, 2, 2048}, size), 1, 1e-3) << size;
  }
}

TEST_P(EveryMode, WorkloadsShareRanksAndStartOnTime) {
  const Outcome outcome = run(fmt::format(R"(
fabric: {{topology: {{kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 3}}}}
workloads:
  - {{name: ring, pattern: permutation, size: 300001, run_on: {0}}}
  - {{name: late, flows: [{{src: 1, dst: 4, size: 1KB, start: 2.5ms}}, {{src: 1, dst: 0, size: 1KB, start: 50us}}], run_on: {0}}}
  - {{name: background, pattern: incast, to: 2, size: 1MB, start: 20us, run_on: model}})",
                                          GetParam()));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.metric("flows_completed"), 6 + 2 + 5);
  EXPECT_NEAR(outcome.result["flows"][6]["start_ns"].get<double>(), 2.5e6, 10e3);
  EXPECT_NEAR(outcome.result["flows"][7]["start_ns"].get<double>(), 50e3, 10e3);
  EXPECT_EQ(outcome.result["metrics"]["bytes_verified"],
            GetParam() == "model" ? nlohmann::json() : nlohmann::json(6 * 300001 + 2000));
}

TEST_P(EveryMode, ADeadSenderLeavesTheOtherFlowsWhole) {
  const Outcome outcome = incast(
      "--set 'faults=[{at: 10us, link_down: [host1, switch0]}]' --set expect=[] --set "
      "workloads.gather.run_on=" +
      GetParam());
  EXPECT_EQ(outcome.result["reasons"], nlohmann::json::array({"1 flow(s) of gather did not complete"}))
      << outcome;
  EXPECT_EQ(outcome.result["flows"][0]["status"], "retry_exc_err");
  EXPECT_EQ(outcome.metric("flows_completed"), 7);
}

INSTANTIATE_TEST_SUITE_P(, EveryMode, ::testing::Values("gpu", "cpu", "model"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace verbatim::test
