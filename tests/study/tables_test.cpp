// Tests tables of flows and of flow sizes, in the many forms in which spreadsheets and scripts save them.
// Each must be read correctly, or be refused with its line and column. A table that starts with a bare count
// is in the format of the simulator HPCC, and one with "Connections" in that of htsim.
#include <fmt/core.h>

#include "study/input/formats/size_distribution.hpp"
#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

struct TableExample {
  std::string table;
  std::string expected;  // The flows, or a regular expression for the error message.
};
using Examples = std::vector<TableExample>;

class Tables : public CommandTest {
 protected:
  // Returns "SRC>DST BYTES START_NS;" for each flow, or the error message if the table is refused.
  std::string flows_or_error(const std::string& table, const std::string& extra_yaml = "") const try {
    write("t.csv", table);
    const study::Scenario scenario = study::parse_scenario(
        "fabric: {topology: {kind: star, hosts: 4}}\nworkloads: [{run_on: model, file: t.csv}]\n" +
            extra_yaml,
        folder_ / "s.yaml");
    std::string text;
    for (const workloads::Flow& flow : scenario.workloads[0].flows)
      text += fmt::format("{}>{} {} {};", flow.source, flow.destination, flow.bytes, flow.start_ns);
    return text;
  } catch (const study::InputError& error) {
    return error.what();
  }

  // Returns "BYTES:SHARE " for each point of a size distribution, or the error message.
  static std::string points_or_error(const std::string& table) try {
    std::string text;
    for (const auto& point : study::parse_size_distribution(table, "t.csv").points)
      text += fmt::format("{}:{} ", point.bytes, point.cumulative_share);
    return text;
  } catch (const study::InputError& error) {
    return error.what();
  }
};

TEST_F(Tables, NumbersAreReadInAnyLocalesNotation) {
  for (const auto& [table, expected] : Examples{
           {"src;dst;size (MB)\n1;0;1,5\n", "1>0 1500000 0;"},
           {"src;dst;size\n1;0;1,5MB\n", "1>0 1500000 0;"},
           {"src,dst,size\nhost1,host0,\"2,000,000\"\nhost2,host0,\"2,000\"\n", "1>0 2000000 0;2>0 2000 0;"},
           {"src;dst;size\n1;0;250.000\n2;0;2.000.000\n", "1>0 250000 0;2>0 2000000 0;"},
           {"src;dst;size;start_us\n1;0;250.000;0,5\n", "1>0 250000 500;"},
           {"src;dst;size (KB)\n1;0;1.234,5\n2;0;1,500\n", "1>0 1234500 0;2>0 1500 0;"},
           {"src;dst;size\n1;0;2 000\n1;0;2\u202f000\n1;0;2'000\n1;0;2,00E+03\n",
            "1>0 2000 0;1>0 2000 0;1>0 2000 0;1>0 2000 0;"},
           {"src,dst,size (MB)\n1,0,1.500\n", "1>0 1500000 0;"},
           {"src,dst,size\n1,0,\"20,00,000\"\n", "1>0 2000000 0;"},
       })
    EXPECT_EQ(flows_or_error(table), expected) << table;
}

TEST_F(Tables, AnAmbiguousCellIsRefusedWithItsLineAndColumn) {
  for (const auto& [table, message] : Examples{
           {"src;dst;size\n1;0;250.000\n", "t.csv:2: the dot in '250.000' is ambiguous.*column 3"},
           {"src,dst,size,start_us\n1,0,250.000,0.5\n", "t.csv:2: the dot in '250.000' is ambiguous"},
           {"size (MB);src;dst\n\n1,500;1;0\n", "t.csv:3: the comma in '1,500' is ambiguous.*column 1"},
           {"src;dst;size\n1;0;1.23.4\n", "t.csv:2: .* not in groups of three"},
           {"1\n1 0 3 250.000 0\n", "t.csv:2: the dot .* ambiguous.*column 4"},
           {"Connections 1\n1->0 size 250.000\n", "t.csv:2: the dot .* ambiguous"},
           {"src,dst,size,note\n1,0,5,\"a\nb\"\n1,9,5,\n", "t.csv:4: there is no rank 9.*column 2"},
           {"src,dst,size,note\n1,0,5,\"open\n2,0,5,\"shut\"\n", "t.csv:2: a quote is not closed.*column 4"},
           {"# buffer size in KB: see above\nConnections 1\n1->0 size 5\n", "t.csv:3: .* may give the unit"},
           {"1\n# src dst pg size(K) start\n1 0 3 5 0\n", "t.csv:3: .* decimal or binary"},
           {"1\n1 0 3 100 2000\n", "t.csv:2: .* lacks its start"},
           {"size,src,dst\n5,1,0\n#N/A,2,0\n", "t.csv:3: .*not '#N/A'.*column 1"},
           {"src,dst,size\nhost1,hots0,5\n", "t.csv:2: 'hots0' is neither a rank number.*column 2"},
           {"src,dst,size,start\n1,0,5,5\xb5s\n", "not UTF-8"},
       })
    EXPECT_THAT(flows_or_error(table), ::testing::ContainsRegex(message));
}

TEST_F(Tables, AColumnOfTimesIsUsedOrRefused) {
  for (const std::string title : {"arrival_us", "Arrival time (\u00b5s)", "startTimeUs", "t [us]",
                                  "STARTTIME.us", "START (\u039cS)", "timestamp in microseconds"})
    EXPECT_EQ(flows_or_error("src,dst,size," + title + "\n2,0,5,500\n"), "2>0 5 500000;") << title;
  for (const std::string title : {"offset_us", "delay", "inter-arrival time", "end (us)", "t0",
                                  "frame.time_relative", "start_us,deadline_us"})
    EXPECT_THAT(flows_or_error("src,dst,size," + title + "\n2,0,5,500\n"),
                ::testing::ContainsRegex("t.csv:1: .* looks like a time"))
        << title;
  EXPECT_THAT(flows_or_error("src,dst,size,Zeit\n2,0,5,500us\n"), HasSubstr("'Zeit' looks like a time"));
  EXPECT_EQ(flows_or_error("src,dst,size,start_us,fct_us,rate (Gb/s)\n2,0,5,500,7,1\n"), "2>0 5 500000;");
}

TEST_F(Tables, UnitsInAHeaderApplyInEveryFormat) {
  for (const char* table : {
           "src dst size (KB) start (us)\n2 0 5 500\n",
           "# src,dst,size_kb,start_us\n2,0,5,500\n",
           "src,dst,\"Size\n(kilobytes)\",start_us,note\n2,0,5,500,\"two\n# lines, \"\"quoted\"\"\"\n",
           "1\n2 0 3 5000 0.0005\n",
           "# size in KB\n# start in us\nsrc,dst,size,start\n2,0,5,500\n",
           "1\nsrc dst pg port KB start(microsecond)\n2 0 3 100 5 500\n",
           "# completion time in us is written to fct.txt\n1\n2 0 3 100 5000 0.0005\n",
           "1\nsrc dst pg size(KB) start(us)\n2 0 3 5 500\n",
           "# sizes in KB, start in ms\n1\n2 0 3 100 5 0,5\n",
           "# size (KB), start (us)\nConnections 1\n2->0 start 500 size 5\n",
       })
    EXPECT_EQ(flows_or_error(table), "2>0 5000 500000;") << table;
  for (const char* table :
       {"size (KB),cdf\n1,0\n20,0.5\n200,1\n", "CDF (%);Size in kB\n0;1\n50,0;20\n100;200\n",
        "# size_kb cdf\n1 0\n20 0,5\n200 1\n", "Gr\u00f6\u00dfe (KB)\tAnteil\n1\t0\n20\t50 %\n200\t100 %\n",
        "Flow size distribution (KB)\nsize,cdf\n1,0\n20,0.5\n200,1\n",
        "# unit: KB\n# source: a paper\n1 0\n20 0.5\n200 1\n",
        "# web search (MB-scale tail)\n1000 0\n20000 0.5\n200000 1\n",
        "size(KB) n cdf\n1 1 0\n20 1 0.5\n200 1 1\n"})
    EXPECT_EQ(points_or_error(table), "1000:0 20000:0.5 200000:1 ") << table;
  EXPECT_THAT(points_or_error("size (blocks),cdf\n1,0\n2,1\n"), HasSubstr("'blocks' is not a unit of size"));
  EXPECT_THAT(points_or_error("size (1000 bytes),cdf\n1,0\n2,1\n"), HasSubstr("is not a unit of size"));
}

TEST_F(Tables, ABadFirstPointIsNotMistakenForATitle) {
  for (const char* table :
       {"size (KB),cdf\nn/a,0\n20,1\n", "size,cdf\n,0\n20,1\n", "sizes\nNaN 0\n20 1\n", "sizes\n5 ?\n20 1\n"})
    EXPECT_THAT(points_or_error(table), ::testing::ContainsRegex("t.csv:2: expected .*column")) << table;
  for (const char* table : {"size,cdf\n5,\n20,1\n", "size cdf\n5\n20 1\n"})
    EXPECT_THAT(points_or_error(table), HasSubstr("t.csv:2: expected a size and a cumulative share"))
        << table;
  EXPECT_EQ(points_or_error("A title\n12.5\n5 0\n20 1\n"), "5:0 20:1 ");
  EXPECT_EQ(points_or_error("Figure 4\n5 0\n20 1\n"), "5:0 20:1 ");
  EXPECT_EQ(points_or_error(",size,,cdf\n,5,,0\n,20,,1\n"), "5:0 20:1 ");
}

TEST_F(Tables, SizesThatMayCountPacketsNeedTheirUnit) {
  for (const char* table : {"6 1 0\n6 1 1\n", "size (packets),cdf\n6,0\n6,1\n"}) {
    EXPECT_THAT(points_or_error(table), HasSubstr("`size_unit: 1460B`"));
    write("sizes.txt", table);
    const Outcome outcome =
        run("{fabric: {}, workloads: [{pattern: poisson, sizes: sizes.txt, size_unit: 1460B, load: 10%, "
            "duration: 20us, run_on: model}]}");
    EXPECT_EQ(outcome.result.at("flows").at(0).at("bytes"), 6 * 1460);
  }
}

TEST_F(Tables, HostsMayHaveNames) {
  EXPECT_EQ(flows_or_error("src,dst,size\nHost 1,rank0,5\nhost2.gpu1,3,5\n", "host: {gpus: 2}"),
            "2>0 5 0;5>3 5 0;");
  EXPECT_EQ(flows_or_error("src,dst,size\nn\u0153ud 10,n\u0153ud 9,5\nn\u0153ud 9,alpha,5\n"),
            "2>1 5 0;1>0 5 0;");
}

TEST_F(Tables, EveryReaderAcceptsUtf16AndNamesWithAccentsAndSpaces) {
  write("t", "src\tdst\tsize\r\n1\t0\t5\r\n");
  write("s",
        "fabric: {}\nworkloads: [{name: \u00e9t\u00e9 2, file: t.txt, run_on: model}]\nexpect: "
        "[\u00e9t\u00e9 2.flows_completed == 1]\n");
  const Outcome outcome = shell(
      "to_utf16() { iconv -f UTF-8 -t UTF-16 $1 >$2; }; to_utf16 t t.txt; to_utf16 s s.yaml\n"
      "verbatim run s.yaml --set 'workloads.\u00e9t\u00e9 2.class=3' --json r && to_utf16 r r.json && "
      "verbatim run r.json && verbatim compare r r.json");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("  workload  src  dst  size  start  completion time  status\n  "
                                     "\u00e9t\u00e9 2       1    0   5 B"));
}

TEST_F(Tables, TextThatIsNotUtf8KeepsItsBytes) {
  write("t.csv", "src,dst,size\nn\xe9,a,5\nn\xe8,a,7\n");
  const Outcome outcome =
      run("fabric: {topology: {kind: star, hosts: 3}}\nworkloads:\n- {file: t.csv, run_on: model}\n"
          "- {ranks: [0], command: [sh, -c, 'echo caf\xe9 $X >seen'], env: {X: \xe8}}",
          "--allow-idle");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.result.at("flows").at(0).at("src"), 2);
  EXPECT_EQ(outcome.result.at("flows").at(1).at("src"), 1);
  EXPECT_EQ(read_text(folder_ / "seen"), "caf\xe9 \xe8\n");
}

}  // namespace
}  // namespace verbatim::test
