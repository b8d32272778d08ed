// Runs scenarios/incast.yaml and a few similar scenarios through the command line, in every `run_on` mode.
// `gpu` and `cpu` ranks are processes that send actual bytes, from a kernel or from a host thread. A `model`
// rank runs inside the simulator, and sends only sizes. `auto` means `gpu`, or `cpu` in a build without CUDA.
//
// Verbatim exits with 0 if a run passes, 1 if it fails, 2 for bad input, and 3 if it cannot run.
#include <fmt/core.h>

#include <set>
#include <thread>

#include "tests/support/command.hpp"
#include "tests/support/ideal_write_time.hpp"

namespace verbatim::test {
namespace {

// In scenarios/incast.yaml, eight ranks send 2 MB each.
constexpr double kIncastBytes = 8 * 2e6;

// Matches a set that holds exactly one digest. A digest is a hash of what the emulated hardware did in a run,
// and has 16 hexadecimal digits.
auto is_one_digest() { return ::testing::ElementsAre(::testing::SizeIs(16)); }

// Loads the machine's CPUs, to show that a run does not depend on wall time. The threads spin until they are
// destroyed.
std::vector<std::jthread> start_busy_threads() {
  std::vector<std::jthread> threads(std::min(std::thread::hardware_concurrency(), 4U));
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  return threads;
}

class Incast : public CommandTest {
 protected:
  Outcome run_incast(const std::string& flags = "") const {
    return run_file(source_path("scenarios/incast.yaml"), flags);
  }

  // Returns the different digests of `run_count` runs. The second half of the runs has a busy machine. A run
  // that fails or is not reproducible contributes its output instead, so that the test's failure shows it.
  std::set<std::string> distinct_digests(const std::string& mode, int run_count) const {
    std::vector<std::jthread> busy_threads;
    std::set<std::string> digests;
    for (int run = 0; run < run_count; ++run) {
      if (run == run_count / 2) busy_threads = start_busy_threads();
      const Outcome outcome = run_incast("--set workloads.gather.run_on=" + mode);
      const bool has_digest = outcome.status == 0 && outcome.result["reproducible"] == true;
      digests.insert(has_digest ? outcome.result["digest"].get<std::string>() : outcome.out);
    }
    return digests;
  }
};

TEST_F(Incast, PassesOnTheGpuAndTriggersEcnAndCnps) {
  REQUIRE_CUDA();
  const Outcome outcome = run_incast();
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("gather on gpu"), HasSubstr("verdict: pass")));
  EXPECT_GT(outcome.metric("ecn_marks"), 0);
  EXPECT_GT(outcome.metric("cnps"), 0);
  EXPECT_GT(outcome.metric("gpu_instructions"), kIncastBytes / 8);  // at least one for each word
  EXPECT_EQ(outcome.metric("bytes_verified"), kIncastBytes);
}

TEST_F(Incast, WithoutPfcOrEcnPacketsAreDroppedButEveryByteArrives) {
  const Outcome outcome = run_incast("--set fabric.pfc=false --set fabric.ecn=false");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_GT(outcome.metric("drops"), 0);
  EXPECT_GT(outcome.metric("retransmits"), 0);
  EXPECT_EQ(outcome.metric("bytes_verified"), kIncastBytes);
  EXPECT_EQ(outcome.metric("data_errors"), 0);
  EXPECT_EQ(outcome.result["reasons"], nlohmann::json::array({"`drops == 0` does not hold"}));
}

TEST_F(Incast, GpuRunsGiveTheSameDigestUnlessTheSeedChanges) {
  REQUIRE_CUDA();
  const std::set<std::string> digests = distinct_digests("gpu", 10);
  ASSERT_THAT(digests, is_one_digest());
  EXPECT_NE(run_incast("--seed 2").result["digest"], *digests.begin());
}

TEST_F(Incast, CpuRunsGiveTheSameDigest) { EXPECT_THAT(distinct_digests("cpu", 6), is_one_digest()); }

using LongIncast = Incast;
TEST_F(LongIncast, TwoHundredRunsGiveTheSameDigest) {
  EXPECT_THAT(distinct_digests("auto", 200), is_one_digest());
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

// Each mode must be within 1% of the same calculated time, so the modes are within 2% of each other.
TEST_P(EveryMode, WithPfcAloneTheBottleneckNeverIdles) {
  const Outcome outcome = run_incast("--set fabric.ecn=false --set workloads.gather.run_on=" + GetParam());
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("pfc_pauses"), 0);
  EXPECT_EQ(outcome.metric("drops"), 0);
  constexpr double kRoundTripNs = 5000;
  // A flow has 489 packets with 82 bytes of overhead each, and one RETH of 16 bytes.
  constexpr double kWireBytesPerFlow = 2e6 + 489 * 82 + 16;
  constexpr double kSenders = 8;
  constexpr double kLinkGbps = 400;
  constexpr double kExpectedNs = kSenders * kWireBytesPerFlow * 8 / kLinkGbps + kRoundTripNs;
  EXPECT_NEAR(outcome.metric("fct_max_ns") / kExpectedNs, 1, 0.01);
}

TEST_P(EveryMode, OneFlowTakesTheCalculatedTime) {
  for (const std::uint64_t size : {0, 1, 4097, 1'000'003}) {
    const Outcome outcome = run(fmt::format(
        "fabric: {{link: {{rate: 25Gbps, delay: 1us}}, mtu: 2048, switch: {{latency: 0ns}}}}\n"
        "nic: {{profile: ideal}}\nworkloads: [{{flows: [{{src: 1, dst: 0, size: {}}}], run_on: {}}}]",
        size, GetParam()));
    ASSERT_EQ(outcome.status, 0) << outcome;
    const double expected_ns =
        ideal_write_time_ns({.gbps = 25, .delay_ns = 1000, .links = 2, .mtu = 2048}, size);
    EXPECT_NEAR(outcome.metric("fct_max_ns") / expected_ns, 1, 1e-3) << size;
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
  EXPECT_EQ(outcome.metric("flows_completed"), 6 + 2 + 5);  // ring, late and background
  EXPECT_NEAR(outcome.result["flows"][6]["start_ns"].get<double>(), 2.5e6, 10e3);
  EXPECT_NEAR(outcome.result["flows"][7]["start_ns"].get<double>(), 50e3, 10e3);
  EXPECT_EQ(outcome.result["metrics"]["bytes_verified"],
            GetParam() == "model" ? nlohmann::json() : nlohmann::json(6 * 300001 + 2000));
}

TEST_P(EveryMode, ADisconnectedSenderDoesNotStopTheOtherFlows) {
  const Outcome outcome = run_incast(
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
