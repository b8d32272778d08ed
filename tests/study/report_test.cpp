// Tests --report: the causes, which are sentences that explain what limited a run, and how the HTML page
// renders in a browser.
#include <fmt/core.h>
#include <unistd.h>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// This script is appended to a report. It opens every collapsed section, inspects the layout, and replaces
// the page with its observations as JSON.
constexpr const char* kLayoutScript = R"(<script>
for (const section of document.querySelectorAll("details")) section.open = true;
const observed = {
  charts: 0,
  clipped: [],
  overlapping: [],
  captions: [...document.querySelectorAll("figcaption")].map(caption => caption.textContent),
  fetched_resources: performance.getEntriesByType("resource").length,
  scripts: document.scripts.length,
  verdict: document.querySelector(".verdict").textContent,
  scrolls_sideways: document.documentElement.scrollWidth > innerWidth,
  has_only_finite_numbers: !/[ ",ML]-?(nan|inf)\b/.test(document.querySelector("main").innerHTML),
};
// Both tests tolerate a pixel or two.
const sticksOut = (box, frame) =>
  box.left < frame.left - 1 || box.right > frame.right + 1 ||
  box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
const overlap = (box, other) =>
  box.left < other.right && other.left < box.right && box.top + 2 < other.bottom && other.top + 2 < box.bottom;
for (const chart of document.querySelectorAll("svg")) {
  const frame = chart.getBoundingClientRect();
  if (frame.width > 300 && frame.height > 20) ++observed.charts;
  const labels = [...chart.querySelectorAll("text")].map(
    label => ({text: label.textContent, box: label.getBoundingClientRect()}));
  for (const label of labels) {
    if (sticksOut(label.box, frame)) observed.clipped.push(label.text);
    if (labels.some(other => other !== label && overlap(label.box, other.box))) observed.overlapping.push(label.text);
  }
}
document.documentElement.textContent = JSON.stringify(observed);
</script>)";

class Report : public CommandTest {
 protected:
  // Runs a scenario from scenarios/ and returns its causes, one to a line.
  std::string causes(const std::string& scenario, const std::string& flags = "") const {
    std::string text;
    const Outcome outcome =
        run_file(source_path("scenarios/" + scenario + ".yaml"), "--report page.html " + flags);
    for (const std::string cause : outcome.result.at("causes")) text += cause + "\n";
    return text;
  }

  // Renders a page in Chromium, checks what must hold for every page, and returns the script's observations.
  nlohmann::json render(const std::string& page) const {
    write("probe.html", read_text(folder_ / page) + kLayoutScript);
    // Chromium refuses to start as root with its sandbox on.
    const std::string sandbox = geteuid() == 0 ? "--no-sandbox" : "";
    const Outcome browser = shell(
        "HOME=$PWD chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' "
        "--user-data-dir=profile --window-size=1200,900 --dump-dom " +
        sandbox + " file://$PWD/probe.html");
    const std::size_t first = browser.out.find('{');
    nlohmann::json observed =
        nlohmann::json::parse(browser.out.substr(first, browser.out.rfind('}') + 1 - first));
    EXPECT_EQ(observed["fetched_resources"], 0);
    EXPECT_EQ(observed["scripts"], 1);  // The only script is kLayoutScript.
    EXPECT_EQ(observed["scrolls_sideways"], false);
    EXPECT_EQ(observed["has_only_finite_numbers"], true);
    EXPECT_EQ(observed["clipped"].dump(), "[]");
    EXPECT_EQ(observed["overlapping"].dump(), "[]");
    return observed;
  }
};

// A pause tree is a congested queue, its root, together with the links that were paused because of it. A
// victim is a flow that congestion slows although it does not use the congested link.
TEST_F(Report, CausesNameThePauseTreesRootAndItsVictim) {
  for (const std::string kind : {"roce", "infiniband"}) {
    EXPECT_THAT(
        causes("victim-flow", "--set fabric.kind=" + kind),
        AllOf(
            HasSubstr("limited by the link from leaf1 to host4"), HasSubstr("4 other QPs collided"),
            ::testing::ContainsRegex(
                "root at the link from leaf1 to host4[^\n]* were rank 3 to rank 5 \\(victim[^)]*\\)\\.\n")));
  }
  EXPECT_THAT(causes("victim-flow", "--set variant=voq"),
              AllOf(HasSubstr("limited by the link from leaf1 to host4"), Not(HasSubstr("tree"))));
  EXPECT_THAT(causes("pause-storm"), AllOf(HasSubstr("No link's rate limited it"),
                                           HasSubstr("root at host2, which could not keep up")));
  EXPECT_THAT(causes("deadlock"), HasSubstr("PFC deadlock: switch0 -> switch1 -> switch2 -> switch0"));
}

// The flows' paths in the result file show independently which flows share a spine.
TEST_F(Report, CausesNameTheQpsThatCollided) {
  const std::string text = causes("hash-collision");
  const nlohmann::json flows = nlohmann::json::parse(read_text(folder_ / "result.json"))["flows"];
  const auto& slowest =
      *std::max_element(flows.begin(), flows.end(),
                        [](const auto& left, const auto& right) { return left["fct_ns"] < right["fct_ns"]; });
  EXPECT_THAT(text, HasSubstr("limited by the link from leaf0 to " + slowest["path"][1].get<std::string>()));
  const std::size_t collided = text.find("collided");
  const std::string collision_list = text.substr(collided, text.find('\n', collided) - collided);
  for (const auto& flow : flows) {
    const bool is_named =
        collision_list.find(fmt::format("QP {:#x}", flow["qp"].get<int>())) != std::string::npos;
    EXPECT_EQ(is_named, flow != slowest && flow["path"] == slowest["path"]) << flow;
  }
}

TEST_F(Report, CausesNameASlowLink) {
  EXPECT_THAT(causes("slow-link", "--set workloads.0.pattern=permutation --set workloads.0.size=2MB"),
              ::testing::ContainsRegex("limited by the link from [a-z0-9 ]*host5[a-z0-9 ]*\\(100Gbps\\)"));
}

TEST_F(Report, WritingAReportDoesNotChangeTheResult) {
  const std::string file = source_path("scenarios/victim-flow.yaml");
  const nlohmann::json without_report = run_file(file).result;
  const nlohmann::json with_report = run_file(file, "--report page.html").result;
  for (const char* key : {"digest", "metrics", "flows"}) EXPECT_EQ(with_report[key], without_report[key]);
}

TEST_F(Report, ARunsPageRendersInChromium) {
  REQUIRE_PROGRAM("/usr/bin/chromium");
  // The scenario's file name becomes the title, so this name tests the escaping of HTML and XML.
  const std::string name = "<script>document.title=1;&\".yaml";
  write(name, read_text(source_path("scenarios/victim-flow.yaml")));
  ASSERT_EQ(run_file(name, "--report page.html --junit junit.xml").status, 0);
  const nlohmann::json observed = render("page.html");
  EXPECT_EQ(observed["charts"], 7);
  EXPECT_EQ(observed["verdict"], "verdict: pass");
  EXPECT_EQ(shell("python3 -c 'import xml.etree.ElementTree as x; "
                  "print(x.parse(\"junit.xml\").getroot()[0].get(\"name\"))'")
                .out,
            name + "\n");
  EXPECT_EQ(exec("true", "--allow-idle --report idle.html").status, 0);
  EXPECT_EQ(render("idle.html")["charts"], 1);
}

TEST_F(Report, ASweepsPageRendersInChromium) {
  REQUIRE_PROGRAM("/usr/bin/chromium");
  const Outcome sweep =
      shell("verbatim sweep " + source_path("scenarios/expert-dispatch.yaml") +
            " --set workloads.dispatch.tokens=2 --set workloads.dispatch.ranks=0..47 --set expect=[] "
            "--vary variant=ecmp,adaptive,spray,infiniband,voq --vary variant=healthy,uplink-down --seeds "
            "1..2 --out out");
  ASSERT_EQ(sweep.status, 0) << sweep;
  const nlohmann::json observed = render("out/report.html");
  EXPECT_GE(observed["charts"], 2 + 10 * 6);
  EXPECT_THAT(observed["verdict"].get<std::string>(),
              HasSubstr("All 20 runs pass. The best choice by sim_time is"));
}

TEST_F(Report, ThePageStaysSmallAndReadableAt8192Hosts) {
  REQUIRE_PROGRAM("/usr/bin/chromium");
  ASSERT_EQ(run("fabric: {topology: {kind: fat_tree, k: 32}}\nworkloads: [{run_on: model, pattern: "
                "permutation, size: 64KB}]",
                "--report page.html")
                .status,
            0);
  EXPECT_LT(file_size(folder_ / "page.html"), 1'000'000U);
  EXPECT_GE(render("page.html")["charts"], 6);
}

}  // namespace
}  // namespace verbatim::test
