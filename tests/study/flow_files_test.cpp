// Tests the three formats of flow files (CSV, HPCC and htsim), size distributions, and the limits on input.
// HPCC and htsim are other network simulators. docs/workloads.md describes their files.
#include "study/input/formats/flow_files.hpp"

#include <fmt/core.h>

#include "study/input/formats/size_distribution.hpp"
#include "tests/support/command.hpp"
#include "tests/support/simulate.hpp"

namespace verbatim::test {
namespace {

struct RefusedInput {
  std::string input;
  std::string message;  // Text that the error message must contain.
};

const std::string kScenarioWithFlowFile = R"(
fabric: {topology: {kind: star, hosts: 16}, link: {delay: 1us}, switch: {latency: 0ns}}
nic: {profile: ideal}
workloads: [{name: w, run_on: model, file: flows.txt}]
)";

class FlowFiles : public CommandTest {
 protected:
  study::Scenario load(const std::string& file_text, const std::vector<std::string>& settings = {}) const {
    write("flows.txt", file_text);
    return study::parse_scenario(kScenarioWithFlowFile, folder_ / "s.yaml", {.settings = settings});
  }
  // Returns "SRC>DST BYTES START_NS PRIORITY;" for each flow, or the error message if the input is refused.
  std::string flows_or_error(const std::string& file_text,
                             const std::vector<std::string>& settings = {}) const {
    std::string text;
    try {
      const study::Scenario scenario = load(file_text, settings);
      for (const workloads::Flow& flow : scenario.workloads[0].flows)
        text += fmt::format("{}>{} {} {} {};", flow.source, flow.destination, flow.bytes, flow.start_ns,
                            flow.priority);
    } catch (const study::InputError& error) {
      text = error.what();
    }
    return text;
  }
};

TEST_F(FlowFiles, TheSameFlowsAreReadFromEveryFormatAndSpelling) {
  for (const char* file : {
           "src,dst,size,start,class\n1,0,2000000,0,3\n2,0,1500,50us,3\n",
           "\xef\xbb\xbfSRC,DST,SIZE,START\r\n\r\n# two flows\r\n1,0,2MB,\r\n2,0,1.5 KB,50\u00b5s # "
           "late\r\n,,,\r\n",
           "Flows of the test, March\nsep=;\n\nName;Source;Destination;Size (KB);Start time "
           "[us]\n\"a;b\";1;0;2000;0\n#2;2;0;1.5;50\nc;2;0;1.5;50",
           "dst_rank\tsrc_rank\tsize_bytes\tstart_s\n0\t1.0\t2e6\t0\n0\t2\t1500\t0.00005\n",
           "\"from\", \"to\", \"size_mb\", \"start_ns\"\r\"1\", \"0\", \"2\", \"0\"\r2, 0, 0.0015, 50000\r",
           "src dst bytes start\n1 0 2000000 0\n2   0 1500 50us\n",
           "2\n1 0 3 100 2000000 0\n2 0 3 100 1500 0.00005\n",
           "Nodes 16\nConnections 2\n1->0 id 1 start 0 size 2000000\n2->0 id 2 start 50000000 size 1500\n",
           "\xef\xbb\xbfMy matrix\r\nNODES 16\r\nconnections 2\r\nTriggers 0\r\n\r\n1->0 SIZE 2000000 start "
           "0.000000 # a\r\n2->0\tstart 5e7 size 1500 prio 9\r\n",
       })
    EXPECT_EQ(flows_or_error(file), "1>0 2000000 0 3;2>0 1500 50000 3;") << file;
}

TEST_F(FlowFiles, AnAmbiguousOrWrongFileIsRefusedWithItsLine) {
  for (const auto& [file, message] : std::vector<RefusedInput>{
           {"src,dst,size\n1,0,2Gb\n", "flows.txt:2: '2Gb' could be bits or bytes"},
           {"src,dst,size (Mb)\n1,0,2\n", "could be bits or bytes"},
           {"src,dst,size,start\n1,0,2,5\n", "flows.txt:2: '5' has no unit"},
           {"src,dst,size\n1,0,2,000\n", "the row has 4 fields"},
           {"src,dst,size,bytes\n1,0,2,2\n", "'bytes' means the same"},
           {"src,dst,size\n\n1,16,2\n", "flows.txt:3: there is no rank 16"},
           {"1,0,2MB\n", "header such as"},
           {"Nodes 4\nConnections 2\n0->1 start 0 size 5\n", "has 1 connections, but declares 2"},
           {"Connections 1\n0->1 start 0 szie 5\n", "Did you mean 'size'"},
           {"Connections 2\n0->1 size 5 send_done_trigger 1\n2->3 size 5 trigger 1\ntrigger id 1 oneshot\n",
            "cannot see"},
           {"Connections 1\n0->1 size 5 trigger 1 send_done_trigger 1\ntrigger id 1 oneshot\n", "in a cycle"},
       })
    EXPECT_THAT(flows_or_error(file), HasSubstr(message));
}

// In this fabric a small flow arrives 2 us after its start, and completes at its sender after 4 us.
TEST_F(FlowFiles, HtsimTriggersStartConnectionsWhenEarlierOnesEnd) {
  const study::Result result =
      study::run(load("Nodes 16\nConnections 4\nTriggers 2\n"
                      "1->5 id 4 trigger 2 size 8\n"
                      "0->1 id 1 start 0 size 8 send_done_trigger 1 recv_done_trigger 2\n"
                      "0->2 id 2 trigger 1 size 8\n"
                      "3->1 id 3 start 10000000 size 8 recv_done_trigger 2\n"
                      "trigger id 1 oneshot\ntrigger id 2 barrier count 2\n"));
  ASSERT_EQ(result.status, study::kPass);
  for (const study::FlowResult& flow : result.flows) {
    double expected_start_ns = 0;
    if (flow.destination == 2U) expected_start_ns = 4000;  // 0->2 waits until 0->1 has completed.
    if (flow.source == 3) expected_start_ns = 10'000;      // 3->1 has a start time.
    if (flow.source == 1) expected_start_ns = 12'000;      // 1->5 waits until 3->1 has arrived.
    EXPECT_NEAR(nanoseconds(flow.start.value_or(kNever)), expected_start_ns, 30);
  }
}

TEST(SizeDistribution, SharesMayBePercentagesOrFractions) {
  for (const char* text :
       {"0 0\n1000 50\n3000 100\n", "Web search\r\nsize;cdf\r\n0;0\r\n1KB;0.5\r\n3KB;1.0\r\n",
        "1250.0\n0,0%\n1000,50%\n3000,100%"})
    EXPECT_EQ(study::parse_size_distribution(text, "f").mean(), 1250) << text;
  for (const char* text : {"", "0 0\n1000 50\n", "1000 60\n2000 40\n3000 100\n", "6 1 0.15\n13 1 1\n"})
    EXPECT_THROW(study::parse_size_distribution(text, "f"), study::InputError) << text;
}

TEST_F(FlowFiles, SampleFilesOfHpccAndHtsimAreRead) {
  const std::string folder = source_path("../shared/peers/samples/");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent: it is other people's data";
  const study::Result result = study::run(load(read_text(folder + "perm_16n_16c_2MB.cm")));
  EXPECT_EQ(metric(result, Metric::kFlowsCompleted), 16);
  EXPECT_EQ(result.flows[0].destination, 5U);
  // The expected mean follows from the trapezoid rule.
  EXPECT_NEAR(study::parse_size_distribution(read_text(folder + "WebSearch_distribution.txt"), "f").mean(),
              1'711'250, 1);
  EXPECT_EQ(flows_or_error(read_text(folder + "hpcc_flow.txt"),
                           {"fabric.topology={file: " + folder + "hpcc_topology.txt}"}),
            "1>0 200000000 2000000000 3;2>0 200000000 2000000000 3;");
}

TEST_F(FlowFiles, ScenarioKeysMayHaveAnyLetterCase) {
  const auto resolved = [](const std::string& text) {
    return to_yaml(study::parse_scenario(text, "s.yaml").resolved_document);
  };
  EXPECT_EQ(
      resolved("Fabric: {TOPOLOGY: {Kind: star, Hosts: 3}}\nWorkloads: [{Pattern: incast, Size: 1MB}]"),
      resolved("fabric: {topology: {kind: star, hosts: 3}}\nworkloads: [{pattern: incast, size: 1MB}]"));
  EXPECT_THROW(resolved("fabric: {mtu: 1024, MTU: 2048}\nworkloads: [{pattern: incast, size: 1MB}]"),
               study::InputError);
}

// Each input must be refused by its count or its size, before the reader builds anything from it.
TEST_F(FlowFiles, InputPastALimitIsRefused) {
  const std::string one_flow = "src,dst,size\n1,0,1\n";
  for (const auto& [setting, message] : std::vector<RefusedInput>{
           {"workloads.w={pattern: all_to_all, size: 1}", "flows in all, but the maximum is 4194304"},
           {"workloads.w={pattern: poisson, size: 1, load: 1, duration: 1s}", "flows in all"},
           {"workloads.w={pattern: all_reduce, size: 1TB}", "messages in all, but the maximum is 16777216"},
           {"workloads.w={pattern: dispatch, ranks: 0..999, tokens: 1000000}", "messages in all"},
           {"workloads.w={pattern: training_step, ranks: 0..1, layers: 999, forward: 1h, gradients: 1}",
            "over 24h"},
           {"fabric.topology={kind: fat_tree, k: 100}", "from 2 to 80"},
       })
    EXPECT_THAT(flows_or_error(one_flow, {"fabric.topology={kind: fat_tree, k: 24}", setting}),
                HasSubstr(message));
  EXPECT_THAT(flows_or_error(one_flow + std::string(5'000'000, '\n')), HasSubstr("more than 4194304 lines"));
  std::filesystem::resize_file(folder_ / "flows.txt", std::uint64_t{1} << 36);
  EXPECT_THAT(run(kScenarioWithFlowFile).err, HasSubstr("is over 256 MiB"));
  EXPECT_THAT(run("a: " + std::string(100'000, '[')).err, HasSubstr("nests too deeply"));
  EXPECT_THAT(run(kScenarioWithFlowFile + std::string(5 << 20, '\n')).err,
              HasSubstr("a scenario is at most 4 MiB"));
}

}  // namespace
}  // namespace verbatim::test
