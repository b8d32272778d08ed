#include <fmt/core.h>
#include <unistd.h>

#include "tests/support/stock.hpp"

namespace verbatim::test {
namespace {

// What the browser makes of the page, with all of it unfolded.
constexpr const char* kProbe = R"(<script>
for (const part of document.querySelectorAll("details")) part.open = true;
const seen = {charts: 0, clipped: [], overlapping: [], captions: [...document.querySelectorAll("figcaption")].map(each => each.textContent),
  fetched: performance.getEntriesByType("resource").length, scripts: document.scripts.length, verdict: document.querySelector(".verdict").textContent,
  scrolls: document.documentElement.scrollWidth > innerWidth, numbers: !/[ ",ML]-?(nan|inf)\b/.test(document.querySelector("main").innerHTML)};
for (const chart of document.querySelectorAll("svg")) {
  const frame = chart.getBoundingClientRect();
  seen.charts += frame.width > 300 && frame.height > 20;
  const labels = [...chart.querySelectorAll("text")].map(each => [each.textContent, each.getBoundingClientRect()]);
  for (const [text, a] of labels) {
    if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1) seen.clipped.push(text);
    if (labels.some(([, b]) => a !== b && a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)) seen.overlapping.push(text);
  }
}
document.documentElement.textContent = JSON.stringify(seen);
</script>)";

class Report : public CommandTest {
 protected:
  std::string causes(const std::string& study, const std::string& flags = "") const {
    std::string text;
    const Outcome outcome =
        run_file(source_path("scenarios/" + study + ".yaml"), "--report page.html " + flags);
    for (const std::string cause : outcome.result.at("causes")) text += cause + "\n";
    return text;
  }

  nlohmann::json render(const std::string& page) const {
    write("probe.html", read_text(folder_ / page) + kProbe);
    // Chromium refuses to start as root with its sandbox on.
    const std::string sandbox = geteuid() == 0 ? "--no-sandbox" : "";
    const Outcome browser = shell(
        "HOME=$PWD chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' "
        "--user-data-dir=profile --window-size=1200,900 --dump-dom " +
        sandbox + " file://$PWD/probe.html");
    const std::size_t first = browser.out.find('{');
    nlohmann::json seen =
        nlohmann::json::parse(browser.out.substr(first, browser.out.rfind('}') + 1 - first));
    EXPECT_EQ(seen["fetched"], 0);
    EXPECT_EQ(seen["scripts"], 1);
    EXPECT_EQ(seen["scrolls"], false);
    EXPECT_EQ(seen["numbers"], true);
    EXPECT_EQ(seen["clipped"].dump(), "[]");
    EXPECT_EQ(seen["overlapping"].dump(), "[]");
    return seen;
  }
};

TEST_F(Report, NamesThePauseTreesRootAndItsVictim) {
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
                                           HasSubstr("root at host2, which could not take what came")));
  EXPECT_THAT(causes("deadlock"), HasSubstr("PFC deadlock: switch0 -> switch1 -> switch2 -> switch0"));
}

// The result's paths say which flows share a spine.
TEST_F(Report, NamesTheQpsThatCollided) {
  const std::string text = causes("hash-collision");
  const nlohmann::json flows = nlohmann::json::parse(read_text(folder_ / "result.json"))["flows"];
  const auto& slowest = *std::max_element(
      flows.begin(), flows.end(), [](const auto& a, const auto& b) { return a["fct_ns"] < b["fct_ns"]; });
  EXPECT_THAT(text, HasSubstr("limited by the link from leaf0 to " + slowest["path"][1].get<std::string>()));
  const std::size_t sentence = text.find("collided");
  for (const auto& flow : flows) {
    const bool named = text.substr(sentence, text.find('\n', sentence) - sentence)
                           .find(fmt::format("QP {:#x}", flow["qp"].get<int>())) != std::string::npos;
    EXPECT_EQ(named, flow != slowest && flow["path"] == slowest["path"]) << flow;
  }
}

TEST_F(Report, NamesASlowLink) {
  EXPECT_THAT(causes("slow-link", "--set workloads.0.pattern=permutation --set workloads.0.size=2MB"),
              ::testing::ContainsRegex("limited by the link from [a-z0-9 ]*host5[a-z0-9 ]*\\(100Gbps\\)"));
}

TEST_F(Report, ChangesNoResult) {
  const std::string file = source_path("scenarios/victim-flow.yaml");
  const nlohmann::json plain = run_file(file).result;
  const nlohmann::json watched = run_file(file, "--report page.html").result;
  for (const char* key : {"digest", "metrics", "flows"}) EXPECT_EQ(watched[key], plain[key]);
}

TEST_F(Report, OfARunRendersInChromium) {
  REQUIRE_PROGRAM("/usr/bin/chromium");
  const std::string name = "<script>document.title=1;&\".yaml";
  write(name, read_text(source_path("scenarios/victim-flow.yaml")));
  ASSERT_EQ(run_file(name, "--report page.html --junit junit.xml").status, 0);
  const nlohmann::json seen = render("page.html");
  EXPECT_EQ(seen["charts"], 7);
  EXPECT_EQ(seen["verdict"], "verdict: pass");
  EXPECT_EQ(shell("python3 -c 'import xml.etree.ElementTree as x; "
                  "print(x.parse(\"junit.xml\").getroot()[0].get(\"name\"))'")
                .out,
            name + "\n");
  EXPECT_EQ(exec("true", "--allow-idle --report idle.html").status, 0);
  EXPECT_EQ(render("idle.html")["charts"], 1);
}

TEST_F(Report, OfASweepRendersInChromium) {
  REQUIRE_PROGRAM("/usr/bin/chromium");
  const Outcome sweep =
      shell("verbatim sweep " + source_path("scenarios/expert-dispatch.yaml") +
            " --set workloads.dispatch.tokens=2 --set workloads.dispatch.ranks=0..47 --set expect=[] "
            "--vary variant=ecmp,adaptive,spray,infiniband,voq --vary variant=healthy,uplink-down --seeds "
            "1..2 --out out");
  ASSERT_EQ(sweep.status, 0) << sweep;
  const nlohmann::json seen = render("out/report.html");
  EXPECT_GE(seen["charts"], 2 + 10 * 6);
  EXPECT_THAT(seen["verdict"].get<std::string>(),
              HasSubstr("All 20 runs pass. The best choice by sim_time is"));
}

TEST_F(Report, StaysSmallAndReadableAt8192Hosts) {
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
