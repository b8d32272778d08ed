// Deadlocks and pause storms: when they happen, how they are reported, and what the PFC watchdog does about
// them.
#include <gmock/gmock.h>

#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Static routes send each flow the long way round a triangle.
const std::string kTriangle = R"(
fabric:
  topology:
    links: [[host0, switch0], [host1, switch1], [host2, switch2], [switch0, switch1], [switch1, switch2], [switch2, switch0]]
  switch: {buffer: 1MB}
nic: {congestion_control: none, ack_timeout: 10}
workloads:
  - {name: w, run_on: model, size: 20MB, start: 1us, flows: [{src: 0, dst: 2}, {src: 1, dst: 0}, {src: 2, dst: 1}]}
faults:
  - static_route: {switch: switch0, to: host2, via: switch1}
  - static_route: {switch: switch1, to: host0, via: switch2}
  - static_route: {switch: switch2, to: host1, via: switch0}
)";
const std::string kCycle = " switch0 -> switch1 -> switch2 -> switch0\n";

TEST(Deadlock, IsReportedWithItsCycleOfSwitches) {
  const study::Result pfc = simulate(kTriangle, {"fabric.pfc.alpha=0.02"});
  EXPECT_EQ(pfc.status, study::kFail);
  EXPECT_THAT(findings_text(pfc, "deadlock"),
              AllOf(HasSubstr("a PFC deadlock:" + kCycle),
                    HasSubstr("switch2's queue to switch0 (priority 3) holds")));
  EXPECT_THAT(findings_text(simulate(kTriangle, {"fabric.kind=infiniband"}), "deadlock"),
              HasSubstr("a credit loop:" + kCycle));
}

TEST(Deadlock, DoesNotHappenWhenOneRouteBreaksTheCycle) {
  for (const std::string kind : {"roce", "infiniband"}) {
    const study::Result result =
        simulate(kTriangle, {"fabric.kind=" + kind, "faults.2.static_route.via=switch1"});
    EXPECT_EQ(result.status, study::kPass) << kind;
    EXPECT_TRUE(result.findings.empty());
  }
}

// Hu et al. (HotNets 2016) showed that a deadlock lasts after its cause has gone.
TEST(Deadlock, OutlivesItsRoutesUntilTheWatchdogBreaksIt) {
  std::vector<std::string> settings{"fabric.pfc.alpha=0.02", "faults.0.for=100us", "faults.1.for=100us",
                                    "faults.2.for=100us"};
  EXPECT_EQ(metric(simulate(kTriangle, settings), Metric::kFlowsFailed), 3);
  settings.emplace_back("fabric.pfc.watchdog={detect: 200us, restore: 200us}");
  const study::Result result = simulate(kTriangle, settings);
  EXPECT_EQ(metric(result, Metric::kFlowsCompleted), 3);
  EXPECT_THAT(findings_text(result, "deadlock"), HasSubstr(kCycle));
}

// Host 2 stops receiving. The first flow is a bystander, which shares only the links between the leaves.
const std::string kStorm = R"(
fabric: {topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 2}, switch: {buffer: 2MB}}
nic: {congestion_control: none}
workloads: [{name: w, run_on: model, size: 20MB, flows: [{src: 1, dst: 3}, {src: 0, dst: 2}]}]
faults: [{at: 10us, stuck_receiver: host2, for: 10ms}]
)";

// In a scheduled fabric (`voq`), a packet waits at its first switch, in a virtual output queue, until the
// switch port that leads to its destination has room for it.
TEST(PauseStorm, SpreadsToABystanderExceptOnAScheduledFabric) {
  for (const std::string kind : {"roce", "infiniband"}) {
    const study::Result result = simulate(kStorm, {"fabric.kind=" + kind});
    EXPECT_EQ(result.status, study::kPass);
    EXPECT_EQ(metric(result, Metric::kDrops), 0);
    EXPECT_GT(completion_time_us(result.flows[0]), 10'000);
    EXPECT_THAT(findings_text(result, "pause-storm"),
                AllOf(HasSubstr("host2 takes no packets"), HasSubstr("leaf0's queue to spine0")));
  }
  EXPECT_LT(completion_time_us(simulate(kStorm, {"fabric.kind=voq"}).flows[0]), 500);
}

TEST(PauseStorm, IsContainedByTheWatchdog) {
  const study::Result result = simulate(kStorm, {"fabric.pfc.watchdog={detect: 1ms, restore: 20ms}"});
  EXPECT_THAT(findings_text(result, "pause-storm"),
              HasSubstr("the PFC watchdog emptied leaf1's queue to host2"));
  EXPECT_LT(completion_time_us(result.flows[0]), 2500);
  EXPECT_EQ(metric(result, Metric::kFlowsCompleted), 2);
}

}  // namespace
}  // namespace verbatim::test
