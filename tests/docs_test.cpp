#include <gtest/gtest.h>

#include "emu/check/finding.hpp"
#include "study/scenario.hpp"
#include "tests/support/command.hpp"

namespace verbatim::test {
namespace {

TEST(Docs, TheExampleScenariosAreValid) {
  const std::string page =
      read_text(source_path("docs/scenarios.md")) + read_text(source_path("docs/workloads.md"));
  const std::string fence = "```yaml\n";
  int examples = 0;
  for (std::size_t at = page.find(fence); at != std::string::npos;
       at = page.find(fence, at + 1), ++examples) {
    const std::size_t start = at + fence.size();
    EXPECT_NO_THROW(study::parse_scenario(page.substr(start, page.find("```", start) - start), "page",
                                          {.workloads_required = false}));
  }
  EXPECT_GE(examples, 3);
}

TEST(Docs, EveryMetricAndRuleIsDescribed) {
  const std::string pages =
      read_text(source_path("docs/scenarios.md")) + read_text(source_path("docs/rules.md"));
  for (const study::MetricInfo& metric : study::kMetrics)
    EXPECT_THAT(pages, HasSubstr("`" + std::string(metric.name) + "`"));
  for (const check::Rule& rule : check::kRules)
    EXPECT_THAT(pages, HasSubstr("| `" + std::string(rule.name) + "` |"));
  for (const check::Rule& rule : check::kCheckerRules)
    EXPECT_THAT(pages, HasSubstr("| `" + std::string(rule.name) + "` |"));
}

}  // namespace
}  // namespace verbatim::test
