// Tests that a scenario which exceeds a limit, or which its cluster cannot run, is refused as bad input.
#include <fmt/core.h>

#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

class ImpossibleScenario : public CommandTest {
 protected:
  // Runs `verbatim check`, which reads the scenario without running it.
  Outcome check(const std::string& scenario) const {
    write("s.yaml", scenario);
    return shell("verbatim check s.yaml >/dev/null");
  }
  void expect_refused(const std::string& scenario, const std::string& message) const {
    const Outcome outcome = check(scenario);
    EXPECT_EQ(outcome.status, 2) << scenario;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("s.yaml:"), HasSubstr(message)));
  }
};

// The 1,024 x 1,024 uplinks alone reach the limit, and the hosts' links exceed it.
TEST_F(ImpossibleScenario, LinksAreCountedOverTheWholeTopology) {
  expect_refused("fabric: {topology: {kind: leaf_spine, leaves: 1024, spines: 1024, hosts_per_leaf: 1}}",
                 "the topology has 1049600 links, but the maximum is 1048576");
}

// A run may have 1,024 processes. `model` ranks do not count, because they run inside the simulator.
TEST_F(ImpossibleScenario, ProcessesAreCountedOverAllWorkloads) {
  const std::string cluster_of_1025 =
      "fabric: {topology: {kind: leaf_spine, leaves: 41, spines: 1, hosts_per_leaf: 25}}\nworkloads: ";
  for (const char* workloads :
       {"[{pattern: permutation, size: 1}]", "[{command: ['true']}]",
        "[{pattern: permutation, size: 1, ranks: 0..999, run_on: cpu}, {command: ['true'], ranks: 0..24}]"})
    expect_refused(cluster_of_1025 + workloads, "1025 processes in all");
  EXPECT_EQ(check(cluster_of_1025 +
                  "[{command: ['true'], ranks: 0..1023}, {pattern: permutation, size: 1, run_on: model}]")
                .status,
            0);
}

TEST_F(ImpossibleScenario, AFlowNeedsCablesAndAReductionNeedsASwitch) {
  const auto scenario = [](const std::string& topology, const std::string& workload) {
    return fmt::format(
        "{{fabric: {{topology: {}, reduction: true}}, host: {{gpus: 2, nics: 2}}, workloads: [{{run_on: "
        "model, {}}}]}}",
        topology, workload);
  };
  const std::string rails = "{kind: rail, hosts: 4, spines: 0}";
  expect_refused(scenario("back_to_back", "pattern: all_to_all, size: 4KB"),
                 "no cables lead from host0.nic0 to host0.nic1");
  expect_refused(scenario(rails, "pattern: dispatch"), "no cables lead");
  expect_refused(scenario(rails, "pattern: all_reduce, algorithm: switch, size: 4KB"), "no cables lead");
  expect_refused(scenario("back_to_back", "pattern: all_reduce, algorithm: switch, size: 4KB, ranks: [0, 2]"),
                 "has no switch");
  EXPECT_EQ(run(scenario(rails, "size: 4KB, flows: [{src: 0, dst: 2}, {src: 1, dst: 7}]")).status, 0);
}

// `after` makes a workload wait for another, and its `start` then counts from the end of that wait.
TEST_F(ImpossibleScenario, StartTimesAddUpAlongAChainOfAfter) {
  const std::string first_workload =
      "fabric: {}\nworkloads:\n- {name: a, start: 20h, pattern: all_reduce, size: 8, run_on: model}\n";
  expect_refused(first_workload + "- {after: a, start: 20h, pattern: all_reduce, size: 8, run_on: model}",
                 "over 24h");
  expect_refused(
      first_workload + "- {start: 20h, flows: [{src: 0, dst: 1, size: 8, start: 20h}], run_on: model}",
      "over 24h");
  EXPECT_EQ(check(first_workload + "- {start: 20h, pattern: all_reduce, size: 8, run_on: model}").status, 0);
}

// The clock's range is 100 days. At 1 Kb/s a flow of 2 GB exceeds it, which the reader can tell. A flow of
// 600 MB takes 56 days, so only the run can find that two such flows exceed it.
TEST_F(ImpossibleScenario, ARunLongerThanTheClocksRangeIsRefused) {
  const auto scenario_with_flows = [](const std::string& flows) {
    return "fabric: {link: {rate: 1Kbps}, pfc: false, ecn: false}\n"
           "nic: {ack_timeout: 0, congestion_control: none}\n"
           "workloads: [{run_on: model, size: 600MB, flows: " +
           flows + "}]";
  };
  expect_refused(scenario_with_flows("[{src: 1, dst: 0, size: 2GB}]"), "over 100 days");
  const Outcome outcome = run(scenario_with_flows("[{src: 1, dst: 0}, {src: 1, dst: 0}]"));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("would pass 100 days"));
}

}  // namespace
}  // namespace verbatim::test
