// Runs the matrix of every gdaki operation in every scope and sharing mode, on each transport, doorbell and
// kind of memory. tests/programs/gdaki/matrix_worker.hpp defines the matrix.
#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// One run of tests/programs/gdaki/matrix_cases.cu: its case, how the doorbell is rung, and the kind of memory
// that holds the queues' rings.
struct MatrixSetting {
  std::string case_name;
  std::string doorbell;
  std::string rings;
};

std::ostream& operator<<(std::ostream& stream, const MatrixSetting& setting) {
  return stream << setting.case_name << "_" << setting.doorbell << "_" << setting.rings;
}

class Matrix : public CommandTest, public ::testing::WithParamInterface<MatrixSetting> {};

TEST_P(Matrix, Passes) {
  REQUIRE_CUDA();
  const auto& [case_name, doorbell, rings] = GetParam();
  const Outcome outcome =
      run_on_two_ranks("matrix_cases", case_name,
                       "--set 'workloads.0.env={DOORBELL: " + doorbell + ", RINGS: " + rings + "}'");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
  // These are the sizes of kOperationNames in matrix_worker.hpp and of kVariants in matrix_cases.cu. A
  // variant is a scope and a sharing mode, with or without a deadline.
  constexpr int kOperations = 14;
  constexpr int kVariants = 12;
  constexpr int kCombinations = kOperations * kVariants;
  if (case_name == "failing_peer") {
    EXPECT_EQ(outcome.metric("flows_failed"), kCombinations);
    return;
  }
  EXPECT_THAT(outcome.out, HasSubstr("rc on mlx5_0 (" + doorbell + " doorbell"));
  EXPECT_GT(outcome.metric("wqes"), kCombinations * (case_name == "index_wrap" ? 65536 : 200));
}

// Fast settings run with the usual tests, slow ones with the long tests, and the rest never.
enum class Speed : std::uint8_t { kFast, kSlow, kTooSlow };

// The simulator makes system calls for every proxy doorbell, and for every access to host memory.
Speed speed_of(const MatrixSetting& setting) {
  const bool wraps_index = setting.case_name == "index_wrap";
  const bool uses_proxy = setting.doorbell == "proxy";
  if (setting.rings == "gpu") return wraps_index && uses_proxy ? Speed::kSlow : Speed::kFast;
  // The proxy, which is the CPU thread that rings doorbells for kernels, wakes for every store to host
  // memory. That is too slow for the 11 million WQEs of index_wrap.
  if (wraps_index && uses_proxy) return Speed::kTooSlow;
  return wraps_index || setting.doorbell != "direct" ? Speed::kSlow : Speed::kFast;
}

std::vector<MatrixSetting> matrix_settings(Speed speed) {
  std::vector<MatrixSetting> chosen;
  for (const char* case_name : {"full_ring", "index_wrap", "failing_peer"}) {
    for (const char* doorbell : {"direct", "blueflame", "proxy"}) {
      for (const char* rings : {"gpu", "pinned"}) {
        const MatrixSetting setting{.case_name = case_name, .doorbell = doorbell, .rings = rings};
        if (speed_of(setting) == speed) chosen.push_back(setting);
      }
    }
  }
  return chosen;
}

INSTANTIATE_TEST_SUITE_P(Usual, Matrix, ::testing::ValuesIn(matrix_settings(Speed::kFast)),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Long, Matrix, ::testing::ValuesIn(matrix_settings(Speed::kSlow)),
                         ::testing::PrintToStringParamName());

using MatrixVariations = CommandTest;

TEST_F(MatrixVariations, PassesUnderLoss) {
  REQUIRE_CUDA();
  const Outcome outcome = run_on_two_ranks(
      "matrix_cases", "full_ring",
      "--set 'faults=[{link: [host2, switch0], loss: 0.01}]' --set workloads.0.env.SHORT_ACK_TIMEOUT=yes");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.metric("drops"), 1000);
}

TEST_F(MatrixVariations, PassesWithNoNicOnPeerMemoryAndOnOneRank) {
  REQUIRE_CUDA();
  for (const auto& [flags, transport] :
       {std::pair{"--set host.gpus=2", "peer\n"}, std::pair{"--set 'workloads.0.ranks=[1]'", "self\n"}}) {
    const Outcome outcome = run_on_two_ranks("matrix_cases", "full_ring", flags);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, ::testing::StartsWith(transport));
    EXPECT_EQ(outcome.metric("wqes"), 0);
  }
}

// Runs the host cases in a virtual machine, on Linux's Soft-RoCE (rxe) and Soft-iWARP (siw) drivers.
class KernelDriver : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(KernelDriver, RunsTheMatrixAndReportsInvalidRequests) {
  REQUIRE_IN_BUILD("guest/initrd");
  const bool is_iwarp = GetParam() == "siw";
  if (is_iwarp) REQUIRE_SOFT_IWARP();
  write("cases.sh", R"(./host_cases invalid_requests
export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1
for case in "$@"; do
  RANK=1 ./host_cases $case &
  RANK=0 ./host_cases $case
  wait $!
done)");
  const std::string guest_flags = is_iwarp ? "--iwarp $VERBATIM_SIW" : "";
  // Soft-RoCE retries for ever, so it never reports that a peer has gone.
  const std::string cases = is_iwarp ? "matrix peer_gone" : "matrix";
  const Outcome outcome = shell("cp " + program("host_cases") + " . && '" + source_path("scripts/guest") +
                                "' " + guest_flags + " 'sh -e cases.sh " + cases + "'");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

INSTANTIATE_TEST_SUITE_P(Soft, KernelDriver, ::testing::Values("rxe", "siw"),
                         [](const auto& test) { return test.param; });

using LongMatrix = CommandTest;

TEST_F(LongMatrix, PassesOnPlainVerbs) {
  const Outcome threads = run_on_two_ranks("host_cases", "matrix", "--set workloads.0.env.GDAKI_TLS=verbs");
  EXPECT_EQ(threads.status, 0) << threads;
  REQUIRE_CUDA();
  for (const char* case_name : {"full_ring", "failing_peer"}) {
    const Outcome outcome =
        run_on_two_ranks("matrix_cases", case_name, "--set workloads.0.env.GDAKI_TLS=verbs");
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

// Staged memory is pinned host memory, which gdaki uses when the NIC cannot reach the GPU.
TEST_F(LongMatrix, PassesOnStagedMemory) {
  REQUIRE_CUDA();
  const Outcome outcome = run_on_two_ranks("matrix_cases", "full_ring", "--set host.gpu_memory=false");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(MatrixVariations, PassesOnHostThreads) {
  for (const char* flags : {"", "--set 'workloads.0.ranks=[1]'"}) {
    const Outcome outcome = run_on_two_ranks("host_cases", "matrix", flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

}  // namespace
}  // namespace verbatim::test
