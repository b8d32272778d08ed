// Each run covers every operation in every scope and sharing mode: see tests/programs/gdaki/matrix.hpp.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// The case, the doorbell, and where the rings are.
using Setting = std::tuple<std::string, std::string, std::string>;

class Matrix : public CommandTest, public ::testing::WithParamInterface<Setting> {};

std::string name_of(const ::testing::TestParamInfo<Setting>& test) {
  return std::get<0>(test.param) + "_" + std::get<1>(test.param) + "_" + std::get<2>(test.param);
}

TEST_P(Matrix, Passes) {
  REQUIRE_CUDA();
  const auto& [which, doorbell, rings] = GetParam();
  const Outcome outcome = run_pair(
      "matrix_cases", which, "--set 'workloads.0.env={DOORBELL: " + doorbell + ", RINGS: " + rings + "}'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
  constexpr int kCombinations = 14 * 12;
  if (which == "failing_peer") {
    EXPECT_EQ(outcome.metric("flows_failed"), kCombinations);
    return;
  }
  EXPECT_THAT(outcome.out, HasSubstr("rc on mlx5_0 (" + doorbell + " doorbell"));
  EXPECT_GT(outcome.metric("wqes"), kCombinations * (which == "index_wrap" ? 65536 : 200));
}

// A proxy's doorbell, and each access to host memory, costs the simulator system calls.
std::vector<Setting> settings(bool slow) {
  std::vector<Setting> chosen;
  for (const std::string which : {"full_ring", "index_wrap", "failing_peer"}) {
    for (const std::string doorbell : {"direct", "blueflame", "proxy"}) {
      for (const std::string rings : {"gpu", "pinned"}) {
        const bool costly = rings == "pinned" ? doorbell != "direct" || which == "index_wrap"
                                              : doorbell == "proxy" && which == "index_wrap";
        // A proxy wakes for each store to host memory, which is too slow for 11 million WQEs.
        if (costly == slow && (which != "index_wrap" || doorbell != "proxy" || rings != "pinned"))
          chosen.emplace_back(which, doorbell, rings);
      }
    }
  }
  return chosen;
}

INSTANTIATE_TEST_SUITE_P(Usual, Matrix, ::testing::ValuesIn(settings(false)), name_of);
INSTANTIATE_TEST_SUITE_P(Long, Matrix, ::testing::ValuesIn(settings(true)), name_of);

using OtherMatrix = CommandTest;

TEST_F(OtherMatrix, PassesUnderLoss) {
  REQUIRE_CUDA();
  const Outcome outcome =
      run_pair("matrix_cases", "full_ring",
               "--set 'faults=[{link: [host2, switch0], loss: 0.01}]' --set workloads.0.env.IMPATIENT=yes");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("drops"), 1000);
}

TEST_F(OtherMatrix, PassesWithNoNicOnPeerMemoryAndOnOneRank) {
  REQUIRE_CUDA();
  for (const auto& [flags, transport] :
       {std::pair{"--set host.gpus=2", "peer\n"}, std::pair{"--set 'workloads.0.ranks=[1]'", "self\n"}}) {
    const Outcome outcome = run_pair("matrix_cases", "full_ring", flags);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, ::testing::StartsWith(transport));
    EXPECT_EQ(outcome.metric("wqes"), 0);
  }
}

class KernelDriver : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(KernelDriver, RunsTheMatrixAndReportsMistakes) {
  REQUIRE_IN_BUILD("guest/initrd");
  const bool is_iwarp = GetParam() == "siw";  // rxe retries for ever, and so never finds its peer gone
  if (is_iwarp) REQUIRE_SOFT_IWARP();
  write("cases.sh", R"(./host_cases mistakes
export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1
for case in "$@"; do
  RANK=1 ./host_cases $case &
  RANK=0 ./host_cases $case
  wait $!
done)");
  const Outcome outcome = shell("cp " + program("host_cases") + " . && '" + source_path("scripts/guest") +
                                "' " + (is_iwarp ? "--iwarp $VERBATIM_SIW" : "") + " 'sh -e cases.sh matrix" +
                                (is_iwarp ? " peer_gone'" : "'"));
  EXPECT_EQ(outcome.status, 0) << outcome;
}

INSTANTIATE_TEST_SUITE_P(Soft, KernelDriver, ::testing::Values("rxe", "siw"),
                         [](const auto& test) { return test.param; });

using LongMatrix = CommandTest;

TEST_F(LongMatrix, PassesOnPlainVerbs) {
  const Outcome threads = run_pair("host_cases", "matrix", "--set workloads.0.env.GDAKI_TLS=verbs");
  EXPECT_EQ(threads.status, 0) << threads;
  REQUIRE_CUDA();
  for (const char* which : {"full_ring", "failing_peer"}) {
    const Outcome outcome = run_pair("matrix_cases", which, "--set workloads.0.env.GDAKI_TLS=verbs");
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

TEST_F(LongMatrix, PassesOnStagedMemory) {
  REQUIRE_CUDA();
  const Outcome outcome = run_pair("matrix_cases", "full_ring", "--set host.gpu_memory=false");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(OtherMatrix, PassesOnHostThreads) {
  for (const char* flags : {"", "--set 'workloads.0.ranks=[1]'"}) {
    const Outcome outcome = run_pair("host_cases", "matrix", flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

}  // namespace
}  // namespace verbatim::test
