#include "study/run/results/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace verbatim::study {
namespace {

using check::Severity;

constexpr std::array kHardwareRules{check::rule::kTimeout, check::rule::kRankFailed, check::rule::kWrongData};

// Nothing, if the rule is off or is not checked.
std::optional<double> count_findings(const Result& result, const Scenario& scenario,
                                     const std::string& rule) {
  const auto level = scenario.rules.find(rule);
  if ((result.hardware && std::ranges::count(kHardwareRules, rule, &check::Rule::name) == 0) ||
      (!result.checked && std::ranges::count(check::kCheckerRules, rule, &check::Rule::name) > 0) ||
      (level != scenario.rules.end() && level->second == Severity::kOff)) {
    return std::nullopt;
  }
  double count = 0;
  for (const check::Finding& finding : result.findings)
    count += finding.rule.name == rule ? static_cast<double>(finding.count) : 0;
  return count;
}

void apply_rules(Result& result, const Scenario& scenario) {
  for (check::Finding& finding : result.findings) {
    if (const auto level = scenario.rules.find(finding.rule.name); level != scenario.rules.end())
      finding.rule.severity = level->second;
  }
  std::erase_if(result.findings,
                [](const check::Finding& finding) { return finding.rule.severity == Severity::kOff; });
}

ExitStatus status_for(const check::Rule& rule) {
  if (rule.name == check::rule::kBadSetup.name) return kBadInput;
  return rule.name == check::rule::kUnsupported.name ? kCannotRun : kFail;
}

}  // namespace

void judge(Result& result, const Scenario& scenario) {
  const auto fail = [&](ExitStatus status, const std::string& reason) {
    result.status = std::max(result.status, status);
    if (std::ranges::count(result.reasons, reason) == 0) result.reasons.push_back(reason);
  };
  apply_rules(result, scenario);
  if (result.signal != 0) fail(kFail, "it was interrupted, so this result is partial");

  // What an expectation counts, and finds as it should be, does not fail the run again.
  std::set<std::string, std::less<>> expected_rules;
  std::vector<bool> failures_expected(result.workloads.size());
  for (const Expectation& expectation : scenario.expectations) {
    const Metrics& metrics =
        expectation.workload ? result.workloads[*expectation.workload].metrics : result.metrics;
    const std::optional<double> actual = expectation.rule.empty()
                                             ? metrics[expectation.metric]
                                             : count_findings(result, scenario, expectation.rule);
    const bool holds = actual && expectation.holds(*actual);
    result.expectations.push_back({expectation.text, expectation.unit(), actual, holds});
    if (!holds) {
      fail(kFail, fmt::format("`{}` {}", expectation.text, actual ? "does not hold" : "was not measured"));
    } else if (!expectation.rule.empty()) {
      expected_rules.insert(expectation.rule);
    } else if (expectation.metric == Metric::kFlowsFailed) {
      for (std::size_t index = 0; index < failures_expected.size(); ++index) {
        if (expectation.workload.value_or(index) == index) failures_expected[index] = true;
      }
    }
  }

  for (const check::Finding& finding : result.findings) {
    if (finding.rule.severity == Severity::kError && !expected_rules.contains(finding.rule.name)) {
      fail(status_for(finding.rule), fmt::format("finding {}", finding.rule.name));
    }
  }
  for (std::size_t index = 0; index < result.workloads.size(); ++index) {
    const WorkloadResult& workload = result.workloads[index];
    const double failed = workload.metrics[Metric::kFlowsFailed].value_or(0);
    if (failed > 0 && workload.run_on != "command" && !failures_expected[index]) {
      fail(kFail, fmt::format("{:.0f} flow(s) of {} did not complete", failed, workload.name));
    } else if (failed == 0 && workload.unfinished_ranks > 0 && !failures_expected[index]) {
      fail(kFail, fmt::format("{} rank(s) did not finish {}", workload.unfinished_ranks, workload.name));
    }
  }
}

}  // namespace verbatim::study
