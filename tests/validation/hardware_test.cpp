// Runs stock perftest on the simulated clock, beside what people have published from real NICs.
#include <algorithm>
#include <map>
#include <sstream>

#include "tests/support/stock.hpp"
#include "tests/validation/sheet.hpp"

namespace verbatim::test {
namespace {

struct Source {
  std::string title;
  std::string profile;
  int gbps;
  std::string fabric;
};

// A source that does not give its path has one switch and the default cables, except that Azure's has three.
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

struct Series {
  Source source;
  std::string command;
  std::map<std::uint64_t, double> figures{};  // by size

  bool is_bandwidth() const { return command.find("_bw") != std::string::npos; }
  std::string title() const { return "`" + command + (is_bandwidth() ? "`, Gb/s" : "`, µs"); }
};

std::vector<Series> read_series(const std::string& role, const std::string& program) {
  std::vector<Series> all;
  std::ifstream file(source_path("tests/data/hardware-figures.txt"));
  for (std::array<std::string, 4> field; std::getline(file, field[0], '|');) {
    std::getline(std::getline(std::getline(file, field[1], '|'), field[2], '|'), field[3]);
    if (field[0] != role || !field[2].starts_with(program)) continue;
    Series& series = all.emplace_back(Series{kSources.at(field[1]), field[2]});
    std::istringstream figures(field[3]);
    char equals = 0;
    for (std::uint64_t size = 0; figures >> size >> equals;) figures >> series.figures[size];
  }
  EXPECT_FALSE(all.empty());
  return all;
}

class Hardware : public Perftest {
 protected:
  double ours(const Series& series, std::uint64_t size) const {
    const Source& source = series.source;
    write("machine.yaml", "fabric: {" + source.fabric + "}\nnic: {profile: " + source.profile + "}\n");
    const std::string flags =
        fmt::format("--clock simulated --scenario machine.yaml --set fabric.link.rate={}G", source.gbps);
    if (!series.command.starts_with("ib_")) {
      const Outcome outcome =
          exec(fmt::format("{} {} {}", program("latency"), series.command.substr(8), size), flags);
      EXPECT_EQ(outcome.status, 0) << outcome;
      return std::stod(outcome.out);
    }
    if (!series.is_bandwidth())
      return run_perftest(fmt::format("{} -s {} -n 20", series.command, size), flags)[4];
    const std::uint64_t count = std::clamp<std::uint64_t>((1U << 27) / size, 32, 2048);
    return run_perftest(fmt::format("{} -s {} -n {} --report_gbits", series.command, size, count), flags)[3];
  }

  void hold(const std::string& name, const std::string& program) const {
    Sheet sheet(name, {"Profile", "Source", "Test", "Bytes", "Published", "Verbatim", "Error"});
    for (const Series& series : read_series("held", program)) {
      for (const auto& [size, theirs] : series.figures) {
        sheet.compare(series.source.title + " " + series.command, static_cast<double>(size),
                      {series.source.profile, series.source.title, series.title(), std::to_string(size)},
                      theirs, ours(series, size), 0.15);
      }
    }
  }
};

class ValidationOnHardware : public Hardware {};
class LongValidationOnHardware : public Hardware {};

TEST_F(ValidationOnHardware, PerftestAgreesWithTheDefaultProfilesSource) { hold("hardware", "ib_"); }

TEST_F(ValidationOnHardware, ImmediateDataAndGpuMemoryAgreeToo) {
  REQUIRE_CUDA();
  hold("hardware-gpu", "latency");
}

TEST(HardwareFigures, ASourceIsHeldWholeOrNotAtAll) {
  const auto repository = [](const Series& series) {
    return series.source.title.substr(0, series.source.title.find(','));
  };
  for (const Series& held : read_series("held", "")) {
    for (const Series& shown : read_series("shown", "")) EXPECT_NE(repository(held), repository(shown));
  }
}

// No tolerance fits all the points of these sources, so only the wire bounds them.
TEST_F(LongValidationOnHardware, NoOtherSourceIsAnsweredFasterThanItsWire) {
  Sheet sheet("hardware-shown",
              {"Profile", "Source", "Test", "Sizes", "Error at the largest", "Median", "Worst"});
  for (const Series& series : read_series("shown", "ib_")) {
    std::vector<double> ratios;
    for (const auto& [size, theirs] : series.figures) {
      const double figure = ours(series, size);
      const double gbps = series.is_bandwidth() ? figure : 8e-3 * static_cast<double>(size) / figure;
      EXPECT_THAT(gbps, AllOf(::testing::Gt(0), ::testing::Lt(series.source.gbps))) << series.command << size;
      sheet.point(series.source.title + " " + series.command, static_cast<double>(size), theirs, figure);
      ratios.push_back(figure / theirs);
    }
    const double largest = ratios.back();
    std::ranges::sort(ratios, {}, [](double ratio) { return std::abs(ratio - 1); });
    sheet.row({series.source.profile, series.source.title, series.title(), std::to_string(ratios.size()),
               error_of(largest, 1), error_of(ratios[ratios.size() / 2], 1), error_of(ratios.back(), 1)});
  }
}

}  // namespace
}  // namespace verbatim::test
