#include "study/run/results/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace verbatim::study {
namespace {

using check::Severity;

// A run on hardware can detect only these rules.
constexpr std::array kHardwareRules{check::rule::kTimeout, check::rule::kRankFailed, check::rule::kWrongData};

// The failures about which the scenario has an expectation that holds, such as `flows_failed == 2`. The
// scenario intends them, so they do not fail the run.
struct ExpectedFailures {
  std::set<std::string, std::less<>> rules;
  std::set<std::size_t> workloads;  // The indexes of the workloads whose flows may fail.
};

void fail_run(Result& result, ExitStatus status, const std::string& reason) {
  result.status = std::max(result.status, status);
  if (std::ranges::count(result.failure_reasons, reason) == 0) result.failure_reasons.push_back(reason);
}

bool was_rule_checked(const Result& result, const Scenario& scenario, const std::string& rule) {
  if (result.hardware && std::ranges::count(kHardwareRules, rule, &check::Rule::name) == 0) return false;
  if (!result.was_checker_on && std::ranges::count(check::kCheckerRules, rule, &check::Rule::name) > 0)
    return false;
  const auto severity = scenario.rule_severities.find(rule);
  return severity == scenario.rule_severities.end() || severity->second != Severity::kOff;
}

// Returns nothing if the rule was not checked.
std::optional<double> count_findings(const Result& result, const Scenario& scenario,
                                     const std::string& rule) {
  if (!was_rule_checked(result, scenario, rule)) return std::nullopt;
  double count = 0;
  for (const check::Finding& finding : result.findings) {
    if (finding.rule.name == rule) count += static_cast<double>(finding.count);
  }
  return count;
}

void apply_rule_severities(Result& result, const Scenario& scenario) {
  for (check::Finding& finding : result.findings) {
    const auto severity = scenario.rule_severities.find(finding.rule.name);
    if (severity != scenario.rule_severities.end()) finding.rule.severity = severity->second;
  }
  std::erase_if(result.findings,
                [](const check::Finding& finding) { return finding.rule.severity == Severity::kOff; });
}

// An expectation compares either a metric, or the number of findings of a rule.
std::optional<double> actual_value_of(const Expectation& expectation, const Result& result,
                                      const Scenario& scenario) {
  if (!expectation.rule.empty()) return count_findings(result, scenario, expectation.rule);
  const Metrics& metrics =
      expectation.workload ? result.workloads[*expectation.workload].metrics : result.metrics;
  return metrics[expectation.metric];
}

ExpectedFailures evaluate_expectations(Result& result, const Scenario& scenario) {
  ExpectedFailures expected;
  for (const Expectation& expectation : scenario.expectations) {
    const std::optional<double> actual = actual_value_of(expectation, result, scenario);
    const bool passes = actual && expectation.is_met_by(*actual);
    result.expectations.push_back(
        {.text = expectation.text, .unit = expectation.unit(), .actual = actual, .is_met = passes});
    if (!passes) {
      fail_run(result, kFail,
               fmt::format("`{}` {}", expectation.text, actual ? "does not hold" : "was not measured"));
    } else if (!expectation.rule.empty()) {
      expected.rules.insert(expectation.rule);
    } else if (expectation.metric == Metric::kFlowsFailed) {
      // An expectation that names no workload covers them all.
      for (std::size_t i = 0; i < result.workloads.size(); ++i) {
        if (!expectation.workload || *expectation.workload == i) expected.workloads.insert(i);
      }
    }
  }
  return expected;
}

ExitStatus exit_status_for(const check::Rule& rule) {
  if (rule.name == check::rule::kBadSetup.name) return kBadInput;
  if (rule.name == check::rule::kUnsupported.name) return kCannotRun;
  return kFail;
}

void fail_if_incomplete(Result& result, const WorkloadResult& workload) {
  const double failed_flows = workload.metrics[Metric::kFlowsFailed].value_or(0);
  // A user's command may provoke errors on purpose, so only its exit status decides.
  if (failed_flows > 0 && workload.run_on != "command") {
    fail_run(result, kFail,
             fmt::format("{:.0f} flow(s) of {} did not complete", failed_flows, workload.name));
  } else if (failed_flows == 0 && workload.unfinished_ranks > 0) {
    fail_run(result, kFail,
             fmt::format("{} rank(s) did not finish {}", workload.unfinished_ranks, workload.name));
  }
}

}  // namespace

void decide_verdict(Result& result, const Scenario& scenario) {
  apply_rule_severities(result, scenario);
  if (result.interrupt_signal != 0)
    fail_run(result, kFail, "the run was interrupted, so this result is partial");
  const ExpectedFailures expected = evaluate_expectations(result, scenario);
  for (const check::Finding& finding : result.findings) {
    if (finding.rule.severity == Severity::kError && !expected.rules.contains(finding.rule.name))
      fail_run(result, exit_status_for(finding.rule), fmt::format("finding {}", finding.rule.name));
  }
  for (std::size_t i = 0; i < result.workloads.size(); ++i) {
    if (!expected.workloads.contains(i)) fail_if_incomplete(result, result.workloads[i]);
  }
}

}  // namespace verbatim::study
