// Tests gdaki's datapath on one queue between two ranks, and the example programs. The cases are in
// tests/programs/gdaki/host_cases.cpp and kernel_cases.cu.
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

using Datapath = CommandTest;

TEST_F(Datapath, HostThreadsShareAQueue) {
  const Outcome alone = run_on_two_ranks("host_cases", "one_thread");
  EXPECT_EQ(alone.status, 0) << alone;
  EXPECT_EQ(alone.result["reproducible"], true);
  const Outcome shared = run_on_two_ranks("host_cases", "shared_queue");
  EXPECT_EQ(shared.status, 0) << shared;
  EXPECT_EQ(shared.metric("wqes"), 4000);
}

TEST_F(Datapath, FiveHundredGpuThreadsShareAQueue) {
  REQUIRE_CUDA();
  const Outcome outcome = run_on_two_ranks("kernel_cases", "shared_queue");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.metric("wqes"), 4096);
  EXPECT_EQ(outcome.result["flows"][0]["src"], 2);
  EXPECT_EQ(outcome.result["flows"][0]["bytes"], 2048 * 8);
  EXPECT_EQ(run_on_two_ranks("kernel_cases", "shared_queue").result["digest"], outcome.result["digest"]);
}

// The index wrap is where the NIC's 16-bit count of WQEs returns to 0.
TEST_F(Datapath, KernelsSurviveTheIndexWrapAFullRingAndLoss) {
  REQUIRE_CUDA();
  for (const char* name : {"index_wrap", "smallest_ring"}) {
    const Outcome outcome =
        run_on_two_ranks("kernel_cases", name, "--set 'faults=[{link: [host2, switch0], loss: 0.02}]'");
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(outcome.metric("retransmits"), 0);
  }
}

TEST_F(Datapath, EveryThreadGetsTheFirstError) {
  REQUIRE_CUDA();
  const Outcome outcome = run_on_two_ranks("kernel_cases", "wrong_key");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["flows"][0]["status"], "rem_access_err");
}

TEST_F(Datapath, AFlushReportsAPeerThatHasGone) {
  const Outcome outcome = run_on_two_ranks("host_cases", "peer_gone");
  EXPECT_EQ(outcome.status, 0) << outcome;
  // The defaults allow one try and 7 retries, each with a timeout of 4.096 us * 2^14.
  constexpr double kAckTimeoutNs = 4096.0 * (1 << 14);
  EXPECT_NEAR(outcome.finding("error-completion")["time_ns"].get<double>(), 8 * kAckTimeoutNs, 1e4);
}

TEST_F(Datapath, APutArrivesEvenIfTheSenderExitsWithoutFlushing) {
  const Outcome outcome = run_on_two_ranks("host_cases", "exit_without_flush");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result["reproducible"], true);
}

TEST_F(Datapath, MisuseOfTheControlPathThrows) {
  const Outcome outcome = exec(program("host_cases") + " control_path_misuse");
  EXPECT_EQ(outcome.status, 0) << outcome;
  const Outcome without_launcher = shell(program("host_cases") + " one_thread");
  EXPECT_THAT(without_launcher.err, HasSubstr("is not set"));
}

TEST_F(Datapath, TheExamplesRun) {
  REQUIRE_CUDA();
  const Outcome outcome = run_file(source_path("examples/put.yaml"),
                                   "--set 'workloads.put.command.0=" + build_path("examples/put") + "'");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("rank 1 received 42"));
  const Outcome ring = run_file(source_path("examples/ring.yaml"),
                                "--set 'workloads.ring.command.0=" + build_path("examples/ring") + "'");
  EXPECT_EQ(ring.status, 0) << ring;
  EXPECT_THAT(ring.out, AllOf(HasSubstr("rank 0 heard from rank 3"), HasSubstr("rank 3 heard from rank 2"),
                              HasSubstr("rank 2 sends by peer")));
}

}  // namespace
}  // namespace verbatim::test
