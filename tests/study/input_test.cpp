// Tests the parsers of quantities, the scenario reader's error messages, --set, and the topology and flow
// files of HPCC, which is another network simulator.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "study/input/formats/hpcc_files.hpp"
#include "study/input/text/quantity.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

TEST(Quantity, UsualSpellingsAreAccepted) {
  EXPECT_EQ(parse_size("2MB"), 2'000'000U);
  EXPECT_EQ(parse_size("1.5 KiB"), 1536U);
  EXPECT_EQ(parse_size("150kB"), 150'000U);
  EXPECT_EQ(parse_size("4.1GB"), 4'100'000'000U);
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_time("0.001ms"), 1us);
  EXPECT_EQ(parse_time("1\u00b5s"), 1us);
  EXPECT_EQ(parse_time("1e3 ns"), 1us);
  for (const char* text : {"100Gbps", "100G", "100 Gb/s", "100gbps", "0.1Tbps", "100Gbit/s"}) {
    EXPECT_EQ(parse_rate(text).bits_per_second(), 1e11) << text;
  }
}

TEST(Quantity, AmbiguousOrInvalidSpellingsAreRefused) {
  for (const char* text : {"2M", "2Mb", "1,5MB", "0.5B", "-1", "nan", "1e30", "", "MB"})
    EXPECT_THROW(parse_size(text), ValueError) << text;
  for (const char* text : {"100", "100GB/s", "100GBps", "0Gbps", "100Gb"})
    EXPECT_THROW(parse_rate(text), ValueError) << text;
  for (const char* text : {"5", "5 parsecs", "1e9s"}) EXPECT_THROW(parse_time(text), ValueError) << text;
}

const std::string kScenario = R"(fabric:
  topology: {kind: leaf_spine, leaves: 2, spines: 2, hosts_per_leaf: 2}
  link: {rate: 400Gbps, delay: 500ns}
nic:
  congestion_control: dcqcn
workloads:
  - name: gather
    pattern: incast
    to: 0
    size: 2MB
faults:
  - {at: 1us, link_down: [leaf0, spine1]}
variants:
  healthy: {faults: [], workloads.gather.size: 1KB}
expect:
  - drops == 0
)";

Scenario parse_with_settings(const std::vector<std::string>& settings) {
  return parse_scenario(kScenario, "s.yaml", {.settings = settings});
}

// A mistake is made by replacing one piece of kScenario.
struct Mistake {
  const char* name;
  const char* original;
  const char* replacement;
  int line;            // The line that the message must name.
  const char* remedy;  // Text that the message must contain.
};

class ScenarioMistake : public ::testing::TestWithParam<Mistake> {};

TEST_P(ScenarioMistake, IsReportedWithFileLineAndRemedy) {
  const Mistake& mistake = GetParam();
  std::string text = kScenario;
  text.replace(text.find(mistake.original), std::string_view(mistake.original).size(), mistake.replacement);
  EXPECT_THAT([&] { parse_scenario(text, "s.yaml"); },
              ThrowsMessage<InputError>(AllOf(StartsWith("s.yaml:" + std::to_string(mistake.line) + ":"),
                                              HasSubstr(mistake.remedy))));
}

const std::vector<Mistake> kMistakes{
    {"MisspeltKey", "link:", "lnik:", 3, "Did you mean 'link'?"},
    {"MisspeltRequiredKey", "size:", "sise:", 10, "Did you mean 'size'?"},
    {"MissingUnit", "400Gbps", "400", 3, "Write 400Gbps"},
    {"MissingTimeUnit", "500ns", "500", 3, "Write 500ns"},
    {"HostOutOfRange", "to: 0", "to: 4", 9, "from 0 to 3"},
    {"NegativeHost", "to: 0", "to: -1", 9, "from 0 to 3"},
    {"UnknownMetric", "drops ==", "dorps ==", 16, "Did you mean 'drops'?"},
    {"UnknownWorkload", "drops ==", "gahter.drops ==", 16, "Did you mean 'gather'?"},
    {"MetricOfTheWholeRun", "drops ==", "gather.pfc_pauses ==", 16, "Remove 'gather.'"},
    {"BoundWithoutUnit", "drops == 0", "fct_max < 5", 16, "has no unit"},
    {"SingleEquals", "drops ==", "drops =", 16, "Use one of: ==, "},
    {"UnclosedBrace", "500ns}", "500ns", 4, "opened on line 3"},
    {"Indentation", "    to:", "      to:", 9, "indentation"},
    {"Tab", "    to:", "\tto:", 9, "Line 9 is indented with a tab"},
    {"DuplicateKey", "to: 0", "to: 0\n    to: 1", 10, "Remove one"},
    {"NoSpaceAfterColon", "rate: 400", "rate:400", 3, "space after the colon"},
    {"EmptyValue", "size: 2MB", "size:", 10, "Give one"},
    {"MissingKey", "    size: 2MB\n", "", 7, "`size: 2MB`"},
    {"UnknownNode", "spine1]", "spine2]", 12, "spine0 to spine1"},
    {"NoSuchLink", "spine1]", "leaf1]", 12, "neighbour of leaf0: host0 host1 spine0 spine1"},
    {"MisspeltFabricKind", "fabric:", "fabric:\n  kind: vog", 2, "Did you mean 'voq'"},
    {"CreditsBelowAPacket", "fabric:", "fabric:\n  kind: infiniband\n  credits: {buffer: 4KiB}", 3, "4224 B"},
    {"MovesGidsOnALinkBetweenSwitches", "spine1]", "spine1], moves_gids: true", 12, "Name a host"},
    {"SocketOfTwoHosts", "nic:", "overrides: [{hosts: [0, 1], socket: a}]\nnic:", 4, "an entry of its own"},
    {"SocketOnInfiniBand", "fabric:", "overrides: [{hosts: [0], socket: a}]\nfabric:\n  kind: infiniband", 1,
     "kind: roce"},
    {"MisspeltRouting", "fabric:", "fabric:\n  routing: sprey", 2, "Did you mean 'spray'"},
    {"DscpOutOfRange", "fabric:", "fabric:\n  qos: {dscp: {64: 3}}", 2, "from 0 to 63"},
    {"TooFewQuanta", "fabric:", "fabric:\n  pfc: {quanta: 10}", 2, "to 65535"},
    {"VoqMemoryTooSmall", "fabric:", "fabric:\n  kind: voq\n  voq: {on_chip: 1KB, deep_memory: 0}", 3,
     "Raise their sum"},
    {"TwoFaultsInOne", "spine1]", "spine1], host_down: 0", 12, "Write one of them"},
    {"FaultMakesALinkFaster", "link_down: [leaf0, spine1]", "link: [leaf0, spine1], rate: 800G", 12,
     "at most its 400"},
    {"StuckReceiverIsASwitch", "link_down: [leaf0, spine1]", "stuck_receiver: leaf0", 12, "Name a host"},
    {"RouteViaANonNeighbour", "link_down: [leaf0, spine1]",
     "static_route: {switch: leaf0, to: 3, via: leaf1}", 12, "neighbour of leaf0"},
    {"GapInCustomNodeNumbers", "kind: leaf_spine", "kind: custom, links: [[host0..3, leaf1]]", 2,
     "leaf0 has no link"},
    {"HostWithTwoLinks", "kind: leaf_spine", "kind: custom, links: [[host0..3, leaf0..1]]", 2,
     "set host.nics"},
    {"UnevenCores", "kind: leaf_spine", "kind: three_tier, pods: 2, cores: 3", 2, "multiple of 2"},
    {"LargeNvlinkDomain", "  topology: {kind: leaf_spine, leaves: 2",
     "  kind: nvlink\n  topology: {kind: leaf_spine, leaves: 129", 3, "at most 256"},
    {"BadMtu", "fabric:", "fabric:\n  mtu: 1500", 2, "1024"},
    {"BufferBelowHeadroom", "fabric:", "fabric:\n  switch: {buffer: 100KB}", 2, "Raise the buffer"},
    {"LaterVersion", "fabric:", "future: 1\nversion: 2\nfabric:", 2, "newer"},
    {"AliasOfItself", "fabric:", "a: &a [*a]\nfabric:", 1, "nests too deeply"},
};
INSTANTIATE_TEST_SUITE_P(, ScenarioMistake, ::testing::ValuesIn(kMistakes),
                         [](const auto& test) { return test.param.name; });

TEST(Settings, AWorkloadIsSelectedByNameOrIndex) {
  EXPECT_EQ(parse_with_settings({"workloads.gather.size=1KiB"}).workloads[0].flows.at(2).bytes, 1024U);
  EXPECT_EQ(parse_with_settings({"workloads.0.to=3"}).workloads[0].flows.at(0).destination, 3U);
  EXPECT_THAT([] { parse_with_settings({"workloads.gater.size=1"}); },
              ThrowsMessage<InputError>(HasSubstr("Did you mean 'gather'?")));
  EXPECT_THAT([] { parse_with_settings({"fabric.mut=1024"}); },
              ThrowsMessage<InputError>(StartsWith("--set fabric.mut=1024: fabric.mut: unknown key")));
}

// A shorthand is a single value that stands for a map, such as `congestion_control: dcqcn` or `pfc: true`.
TEST(Settings, AKeyBelowAShorthandExpandsItIntoAMap) {
  const Scenario scenario = parse_with_settings(
      {"nic.congestion_control.preset=paper", "fabric.pfc=true", "fabric.pfc.priorities=[3, 4]"});
  EXPECT_EQ(scenario.cluster.nic.congestion_control->cnp_interval(), 50us);
  EXPECT_EQ(scenario.cluster.switches.pfc.value_or(fabric::PfcSpec{}).priorities, 0b11000);
}

TEST(Settings, AVariantAppliesAllItsSettings) {
  const Scenario scenario = parse_with_settings({"variant=healthy"});
  EXPECT_TRUE(scenario.faults.empty());
  EXPECT_EQ(scenario.workloads[0].flows[0].bytes, 1000U);
}

TEST(Settings, AKeyOfAnotherKindIsListedAsUnused) {
  EXPECT_THAT(parse_with_settings({"fabric.credits.buffer=64KiB"}).notes,
              ElementsAre(HasSubstr("fabric.credits: unused")));
  EXPECT_EQ(parse_with_settings({"fabric.topology.kind=fat_tree", "fabric.topology.k=4"}).notes.size(), 3U);
}

TEST(Scenario, AnyLineEndingAndAByteOrderMarkAreAccepted) {
  for (const char* line_ending : {"\r", "\r\n"}) {
    std::string text = "\xef\xbb\xbf";
    for (const char letter : kScenario)
      text += letter == '\n' ? std::string(line_ending) : std::string(1, letter);
    EXPECT_EQ(to_yaml(parse_scenario(text, "s.yaml").resolved_document),
              to_yaml(parse_with_settings({}).resolved_document));
  }
}

// The resolved document is the scenario with every default filled in.
TEST(Scenario, ResolvingTwiceChangesNothing) {
  const std::string resolved = to_yaml(parse_with_settings({}).resolved_document);
  EXPECT_THAT(resolved, HasSubstr("rpg_time_reset: 300us"));
  EXPECT_EQ(to_yaml(parse_scenario(resolved, "s.yaml").resolved_document), resolved);
}

// As in HPCC's own samples, the switch is node 0, there are more links than declared, and prose follows them.
TEST(HpccFiles, OnlyTheDeclaredLinesAreReadAndHostsAreRenumbered) {
  std::vector<std::string> notes;
  const HpccTopology file = parse_hpcc_topology(
      "\xef\xbb\xbf"
      "3 1 2\r\n0\r\n\r\n0 1 100Gbps 0.001ms 0\r\n0\t2 25Gbps 500ns 0.01 # slow\r\n0 3 1Gbps 1ms 0\r\nsome "
      "prose\r\n",
      "t.txt", notes);
  EXPECT_EQ(file.topology.describe_names(), "host0 to host1, switch0");
  EXPECT_EQ(file.topology.links.at(1).spec.rate.bits_per_second(), 25e9);
  EXPECT_EQ(file.topology.links.at(1).spec.loss, 0.01);
  const auto flows = parse_hpcc_flows("1\n2 1 3 100 5000 2.000001\nsome prose", "f.txt", file.hosts, notes);
  ASSERT_EQ(flows.size(), 1U);
  EXPECT_EQ(std::tuple(flows[0].source, flows[0].destination, flows[0].bytes, flows[0].start_ns),
            std::tuple(1U, 0U, 5000U, 2'000'001'000U));
  EXPECT_THAT(notes, ElementsAre(StartsWith("t.txt:6: ignored")));
  EXPECT_THAT([&] { parse_hpcc_flows("1\n0 1 3 100 1 0\n", "f.txt", file.hosts, notes); },
              ThrowsMessage<InputError>(StartsWith("f.txt:2: node 0 is not a host")));
}

TEST(HpccFiles, AMistakeInATopologyIsReportedWithItsLine) {
  struct BadTopology {
    std::string text;
    std::string message;
  };
  const std::vector<BadTopology> examples{
      {"", "t.txt:1: the file ends"},
      {"3 1 2\n2\n0 2 1Gbps 1us 0\n", "t.txt:3: the file ends"},
      {"3 1 2\n2\n0 2 100 1us 0\n", "t.txt:3: '100' has no unit"},
      {"3 1 2\n2\n0 3 1Gbps 1us 0\n", "t.txt:3: expected a whole number from 0 to 2"},
      {"3 1 2\n2\n0 2 1Gbps 1us 0\n0 1 1Gbps 1us 0\n", "t.txt:4: node 0 is a host, and already has a link"},
      {"3 1 1\n2\n0 2 1Gbps 1us 0\n", "t.txt:3: the 1 declared links end here, and node 1 has none"}};
  for (const BadTopology& example : examples) {
    std::vector<std::string> notes;
    EXPECT_THAT([&] { parse_hpcc_topology(example.text, "t.txt", notes); },
                ThrowsMessage<InputError>(StartsWith(example.message)));
  }
}

}  // namespace
}  // namespace verbatim::study
