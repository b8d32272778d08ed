// A replay is held to the program itself, run on the same fabric.
#include <set>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

const std::string kFabric =
    "fabric: {topology: {kind: leaf_spine, leaves: 4, spines: 4, hosts_per_leaf: 1}}\n";
const std::string kReplay = kFabric + "workloads: [{name: again, pattern: replay, file: traffic.txt}]\n";

std::multiset<std::string> flows_of(const Outcome& outcome, const std::vector<std::string>& keys) {
  std::multiset<std::string> flows;
  for (const auto& flow : outcome.result["flows"]) {
    std::string text;
    for (const std::string& key : keys) text += flow[key].dump() + " ";
    flows.insert(text);
  }
  return flows;
}

using Replay = StockTest;

TEST_F(Replay, OfKernelsKeepsPortsClassesAndDependencies) {
  REQUIRE_CUDA();
  const std::string program = kFabric + "workloads: [{pattern: all_gather, size: 64KB, class: 4}]\n";
  const Outcome original = run(program, "--record traffic.txt --set checker=false");
  const Outcome again = run(kReplay);
  ASSERT_EQ(again.status, 0) << again;
  const std::vector<std::string> keys{"src", "dst", "bytes", "class", "src_port", "path"};
  EXPECT_EQ(flows_of(again, keys), flows_of(original, keys));
  for (const char* metric : {"wqes", "data_packet_hops"})
    EXPECT_EQ(again.metric(metric), original.metric(metric));
  EXPECT_NEAR(again.metric("fct_max_ns"), original.metric("fct_max_ns"),
              0.03 * original.metric("fct_max_ns"));
  const std::string far = "--set fabric.link.delay=50us";
  const double slow = run(program, far).metric("fct_max_ns");
  EXPECT_NEAR(run(kReplay, far).metric("fct_max_ns"), slow, 0.03 * slow);
}

// Data reaches each rank while it still posts, but it looks at none.
TEST_F(Replay, OfKernelsInventsNoDependency) {
  REQUIRE_CUDA();
  ASSERT_EQ(run(kFabric + "workloads: [{size: 8, flows: [{src: 0, dst: 1}, {src: 1, dst: 0, start: 50us}]}]",
                "--record traffic.txt")
                .status,
            0);
  EXPECT_NEAR(run(kReplay, "--set fabric.link.delay=1ms --set fabric.pfc=false")
                  .result["flows"][1]["start_ns"]
                  .get<double>(),
              50'000, 3000);
}

// Ten round trips of four cables each way.
TEST_F(Replay, OfAStockPingPongWaitsForEachAnswer) {
  REQUIRE_PROGRAM("/usr/bin/ibv_rc_pingpong");
  const std::string command = "ibv_rc_pingpong -g 3 -n 10 -s 512 -p $port";
  ASSERT_EQ(pair(command, command + " 127.0.0.1", "--clock simulated --record traffic.txt").status, 0);
  const Outcome near = run(kReplay, "--set fabric.link.delay=100us --set fabric.pfc=false");
  ASSERT_EQ(near.status, 0) << near;
  EXPECT_EQ(near.metric("wqes"), 20);
  EXPECT_NEAR(run(kReplay, "--set fabric.link.delay=200us --set fabric.pfc=false").metric("sim_time_ns") -
                  near.metric("sim_time_ns"),
              (20 + 1) * 4 * 100'000, 2000);
}

const std::string kStored =
    "verbatim-traffic 1\nranks 2\nconnections 2\n0 1 3 50000\n1 0 5 0\nmessages 4\n"
    "write 0 4000 0\natomic 0 8 0\nread 1 100 7000 arrived 0 2\nsend 1 0 0 completed 1 1 arrived 0 1\n";

TEST_F(Replay, InCopiesArePackedOrStrided) {
  write("traffic.txt", kStored);
  const std::string copies = "--set workloads.again.copies=2 ";
  EXPECT_EQ(flows_of(run(kReplay, copies), {"src", "dst", "status"}),
            (std::multiset<std::string>{"0 1 \"ok\" ", "1 0 \"ok\" ", "2 3 \"ok\" ", "3 2 \"ok\" "}));
  EXPECT_EQ(
      flows_of(run(kReplay, copies + "--set workloads.again.placement=strided --set fabric.kind=infiniband"),
               {"src", "dst", "class"}),
      (std::multiset<std::string>{"0 2 3 ", "2 0 5 ", "1 3 3 ", "3 1 5 "}));
  EXPECT_THAT(run(kReplay, "--set workloads.again.copies=3").err, HasSubstr("need 6, and there are 4"));
}

TEST_F(Replay, RefusesAFileThatIsNewerCutShortOrImpossible) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"verbatim-traffic 2\n", "recordings of version 1"},
           {kStored.substr(0, kStored.find("send")), "ends 1 message(s) too soon"},
           {kStored.substr(0, kStored.find("send")) + "send 1 0 0 arrived 0 3\n",
            "traffic.txt:10: rank 1 cannot see `arrived 0 3`"}}) {
    write("traffic.txt", text);
    const Outcome outcome = run(kReplay);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(
      run(kFabric + "workloads: [{pattern: incast, size: 1, run_on: model}]", "--record none.txt").status, 2);
}

}  // namespace
}  // namespace verbatim::test
