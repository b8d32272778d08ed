// Tests --record, which writes down a program's messages and what each of them waited for, and the `replay`
// workload, which sends them again without the program. A replay is compared with the recorded program, run
// on the same fabric.
#include <set>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kFabric =
    "fabric: {topology: {kind: leaf_spine, leaves: 4, spines: 4, hosts_per_leaf: 1}}\n";
const std::string kReplay = kFabric + "workloads: [{name: again, pattern: replay, file: traffic.txt}]\n";

// Returns one string for each flow, with the values of `keys`.
std::multiset<std::string> flow_values(const Outcome& outcome, const std::vector<std::string>& keys) {
  std::multiset<std::string> flows;
  for (const auto& flow : outcome.result["flows"]) {
    std::string text;
    for (const std::string& key : keys) text += flow[key].dump() + " ";
    flows.insert(text);
  }
  return flows;
}

using Replay = StockTest;

TEST_F(Replay, ReplayedKernelsKeepTheirPortsClassesAndDependencies) {
  REQUIRE_CUDA();
  const std::string program = kFabric + "workloads: [{pattern: all_gather, size: 64KB, class: 4}]\n";
  const Outcome original = run(program, "--record traffic.txt --set checker=false");
  const Outcome replayed = run(kReplay);
  ASSERT_EQ(replayed.status, 0) << replayed;
  const std::vector<std::string> keys{"src", "dst", "bytes", "class", "src_port", "path"};
  EXPECT_EQ(flow_values(replayed, keys), flow_values(original, keys));
  for (const char* metric : {"wqes", "data_packet_hops"})
    EXPECT_EQ(replayed.metric(metric), original.metric(metric));
  EXPECT_NEAR(replayed.metric("fct_max_ns"), original.metric("fct_max_ns"),
              0.03 * original.metric("fct_max_ns"));
  const std::string longer_links = "--set fabric.link.delay=50us";
  const double original_fct_ns = run(program, longer_links).metric("fct_max_ns");
  EXPECT_NEAR(run(kReplay, longer_links).metric("fct_max_ns"), original_fct_ns, 0.03 * original_fct_ns);
}

// Data from rank 0 reaches rank 1 before rank 1 posts, but rank 1 never polls for it. So a longer link must
// not delay the start of the second flow.
TEST_F(Replay, DataThatAKernelNeverPolledIsNotADependency) {
  REQUIRE_CUDA();
  ASSERT_EQ(run(kFabric + "workloads: [{size: 8, flows: [{src: 0, dst: 1}, {src: 1, dst: 0, start: 50us}]}]",
                "--record traffic.txt")
                .status,
            0);
  const Outcome replayed = run(kReplay, "--set fabric.link.delay=1ms --set fabric.pfc=false");
  EXPECT_NEAR(replayed.result["flows"][1]["start_ns"].get<double>(), 50'000, 3000);
}

TEST_F(Replay, AReplayedPingPongWaitsForEachAnswer) {
  REQUIRE_PROGRAM("/usr/bin/ibv_rc_pingpong");
  const std::string command = "ibv_rc_pingpong -g 3 -n 10 -s 512 -p $port";
  ASSERT_EQ(
      run_server_and_client(command, command + " 127.0.0.1", "--clock simulated --record traffic.txt").status,
      0);
  const Outcome short_links = run(kReplay, "--set fabric.link.delay=100us --set fabric.pfc=false");
  ASSERT_EQ(short_links.status, 0) << short_links;
  EXPECT_EQ(short_links.metric("wqes"), 20);
  const Outcome long_links = run(kReplay, "--set fabric.link.delay=200us --set fabric.pfc=false");
  // The 20 messages and the last ACK travel one after another. Each crosses 4 links, which are now 100 us
  // longer.
  constexpr double kAddedTimeNs = (20 + 1) * 4 * 100'000;
  EXPECT_NEAR(long_links.metric("sim_time_ns") - short_links.metric("sim_time_ns"), kAddedTimeNs, 2000);
}

// docs/workloads.md describes this format.
const std::string kStoredRecording =
    "verbatim-traffic 1\nranks 2\nconnections 2\n0 1 3 50000\n1 0 5 0\nmessages 4\n"
    "write 0 4000 0\natomic 0 8 0\nread 1 100 7000 arrived 0 2\nsend 1 0 0 completed 1 1 arrived 0 1\n";

// Packed copies take consecutive ranks, and strided copies interleave theirs.
TEST_F(Replay, CopiesArePlacedPackedOrStrided) {
  write("traffic.txt", kStoredRecording);
  const std::string copies = "--set workloads.again.copies=2 ";
  EXPECT_EQ(flow_values(run(kReplay, copies), {"src", "dst", "status"}),
            (std::multiset<std::string>{"0 1 \"ok\" ", "1 0 \"ok\" ", "2 3 \"ok\" ", "3 2 \"ok\" "}));
  EXPECT_EQ(flow_values(
                run(kReplay, copies + "--set workloads.again.placement=strided --set fabric.kind=infiniband"),
                {"src", "dst", "class"}),
            (std::multiset<std::string>{"0 2 3 ", "2 0 5 ", "1 3 3 ", "3 1 5 "}));
  EXPECT_THAT(run(kReplay, "--set workloads.again.copies=3").err, HasSubstr("need 6, and there are 4"));
}

TEST_F(Replay, ANewerTruncatedOrInconsistentRecordingIsRefused) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"verbatim-traffic 2\n", "recordings of version 1"},
           {kStoredRecording.substr(0, kStoredRecording.find("send")), "ends 1 message(s) too soon"},
           {kStoredRecording.substr(0, kStoredRecording.find("send")) + "send 1 0 0 arrived 0 3\n",
            "traffic.txt:10: rank 1 cannot see `arrived 0 3`"}}) {
    write("traffic.txt", text);
    const Outcome outcome = run(kReplay);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Replay, RecordingARunOfOnlyModelRanksIsRefused) {
  EXPECT_EQ(
      run(kFabric + "workloads: [{pattern: incast, size: 1, run_on: model}]", "--record none.txt").status, 2);
}

}  // namespace
}  // namespace verbatim::test
