// Runs stock perftest on the simulated clock, and compares the results with figures that have been published
// for real NICs. Each line of tests/data/hardware-figures.txt is ROLE|SOURCE|COMMAND|SIZE=FIGURE ... A figure
// with the role "held" must be met within a tolerance. One with the role "shown" is only reported.
// docs/validation.md says where each source was published.
#include <algorithm>
#include <map>
#include <sstream>

#include "tests/support/stock.hpp"
#include "tests/validation/validation_table.hpp"

namespace verbatim::test {
namespace {

// A publication, with the hardware that it measured.
struct Source {
  std::string title;
  std::string profile;
  int gbps;
  std::string fabric;
};

// If a source does not describe its network, the test assumes one switch and the default cables. For Azure's
// AKS it assumes three switches.
const std::string kDirect = "topology: back_to_back, link: {delay: 10ns}";
const std::string kSwitched = "topology: {kind: star, hosts: 2}";
const std::map<std::string, Source> kSources{
    {"loom", {"Loom", "connectx7", 200, kDirect}},
    {"charlie", {"charlie0129", "connectx7", 200, "kind: infiniband, " + kSwitched}},
    {"aks",
     {"AKS", "connectx6", 200,
      "kind: infiniband, topology: {kind: leaf_spine, leaves: 2, spines: 1, hosts_per_leaf: 1}, link: "
      "{delay: 320ns}"}},
    {"course", {"EE 542", "connectx6", 200, kSwitched}},
    {"issue273", {"perftest 273", "connectx7", 400, kSwitched}},
    {"lab", {"Academy", "connectx5", 100, kDirect}},
    {"lab-5s", {"Academy, a run of 5 s", "connectx5", 100, kDirect}},
    {"lab-ib", {"Academy, InfiniBand", "connectx5", 100, "kind: infiniband, " + kDirect}},
    {"hc", {"Azure HC", "connectx5", 100, "kind: infiniband, " + kSwitched}},
};

// The published results of one command.
struct Series {
  Source source;
  std::string command;
  std::map<std::uint64_t, double> figures{};  // by size

  bool is_bandwidth() const { return command.find("_bw") != std::string::npos; }
  std::string title() const { return "`" + command + (is_bandwidth() ? "`, Gb/s" : "`, µs"); }
};

// The series with this role whose commands start with `prefix`.
std::vector<Series> read_series(const std::string& role, const std::string& prefix) {
  std::vector<Series> matches;
  std::ifstream file(source_path("tests/data/hardware-figures.txt"));
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string line_role;
    std::string source;
    std::string command;
    for (std::string* field : {&line_role, &source, &command}) std::getline(fields, *field, '|');
    if (line_role != role || !command.starts_with(prefix)) continue;
    Series& series = matches.emplace_back(Series{.source = kSources.at(source), .command = command});
    char equals_sign = 0;
    for (std::uint64_t size = 0; fields >> size >> equals_sign;) fields >> series.figures[size];
  }
  EXPECT_FALSE(matches.empty());
  return matches;
}

class Hardware : public Perftest {
 protected:
  // Runs the series' command on a model of its hardware. The result has the unit of the published figures.
  double reproduce(const Series& series, std::uint64_t size) const {
    constexpr std::uint64_t kTotalBytes = 128 << 20;
    const Source& source = series.source;
    write("machine.yaml", "fabric: {" + source.fabric + "}\nnic: {profile: " + source.profile + "}\n");
    const std::string flags =
        fmt::format("--clock simulated --scenario machine.yaml --set fabric.link.rate={}G", source.gbps);
    // Any other command is tests/programs' `latency`, which measures what Debian's perftest cannot.
    if (const bool is_perftest = series.command.starts_with("ib_"); !is_perftest) {
      const std::string arguments = series.command.substr(series.command.find(' ') + 1);
      const Outcome outcome = exec(fmt::format("{} {} {}", program("latency"), arguments, size), flags);
      EXPECT_EQ(outcome.status, 0) << outcome;
      return std::stod(outcome.out);
    }
    if (!series.is_bandwidth())
      return run_perftest(fmt::format("{} -s {} -n 20", series.command, size), flags)[kTypicalLatencyColumn];
    const std::uint64_t count = std::clamp<std::uint64_t>(kTotalBytes / size, 32, 2048);
    return run_perftest(fmt::format("{} -s {} -n {} --report_gbits", series.command, size, count),
                        flags)[kAverageBandwidthColumn];
  }

  void expect_agreement(const std::string& table_name, const std::string& command_prefix) const {
    ValidationTable table(table_name,
                          {"Profile", "Source", "Test", "Bytes", "Published", "Verbatim", "Error"});
    for (const Series& series : read_series("held", command_prefix)) {
      for (const auto& [size, published] : series.figures) {
        table.check_and_plot(
            series.source.title + " " + series.command, static_cast<double>(size),
            {series.source.profile, series.source.title, series.title(), std::to_string(size)},
            {.reference = published, .measured = reproduce(series, size), .tolerance = 0.15});
      }
    }
  }
};

class ValidationOnHardware : public Hardware {};
class LongValidationOnHardware : public Hardware {};

TEST_F(ValidationOnHardware, PerftestAgreesWithTheSourceOfTheDefaultProfile) {
  expect_agreement("hardware", "ib_");
}

TEST_F(ValidationOnHardware, ImmediateDataAndGpuMemoryAgreeWithTheSourceOfTheDefaultProfile) {
  REQUIRE_CUDA();
  expect_agreement("hardware-gpu", "latency");
}

// If one publication could have both roles, then just those of its figures that happen to fit could be marked
// "held".
TEST(HardwareFigures, AllFiguresOfOneSourceHaveTheSameRole) {
  const auto publication = [](const Series& series) {
    return series.source.title.substr(0, series.source.title.find(','));
  };
  for (const Series& held : read_series("held", "")) {
    for (const Series& shown : read_series("shown", "")) EXPECT_NE(publication(held), publication(shown));
  }
}

// No tolerance fits all the figures of these sources, so the only bound is the link's rate.
TEST_F(LongValidationOnHardware, NoResultForTheOtherSourcesExceedsTheLinkRate) {
  ValidationTable table("hardware-shown",
                        {"Profile", "Source", "Test", "Sizes", "Error at the largest", "Median", "Worst"});
  for (const Series& series : read_series("shown", "ib_")) {
    std::vector<double> ratios;
    for (const auto& [size, published] : series.figures) {
      const double measured = reproduce(series, size);
      const double gbps = series.is_bandwidth() ? measured : 8e-3 * static_cast<double>(size) / measured;
      EXPECT_THAT(gbps, AllOf(::testing::Gt(0), ::testing::Lt(series.source.gbps))) << series.command << size;
      table.add_point(series.source.title + " " + series.command, static_cast<double>(size), published,
                      measured);
      ratios.push_back(measured / published);
    }
    const double ratio_at_largest_size = ratios.back();
    std::ranges::sort(ratios, {}, [](double ratio) { return std::abs(ratio - 1); });
    table.add_row({series.source.profile, series.source.title, series.title(), std::to_string(ratios.size()),
                   format_error(ratio_at_largest_size), format_error(ratios[ratios.size() / 2]),
                   format_error(ratios.back())});
  }
}

}  // namespace
}  // namespace verbatim::test
