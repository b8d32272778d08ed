// Writes a result as JUnit XML, for CI systems. There is one test case for the run, and one for each
// expectation.
#include <fmt/core.h>

#include "study/report/report.hpp"
#include "study/report/text.hpp"

namespace verbatim::study {
namespace {

// `failure_xml` is empty for a case that passed.
std::string junit_test_case(const Report& report, std::string_view name, double seconds,
                            const std::string& failure_xml) {
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                     escape_markup(report.title), escape_markup(name), seconds, failure_xml);
}

// `tag` is "failure" or "error".
std::string junit_failure(const Report& report, std::string_view tag, const std::string& message,
                          const std::string& details = "") {
  return fmt::format("<{0} message=\"{1}\">{2}to repeat: {3}</{0}>", tag, escape_markup(message),
                     escape_markup(details), escape_markup(report.replay));
}

}  // namespace

std::string to_junit(const Report& report) {
  const Result& result = report.result;
  // In JUnit's terms, an error is a run that could not be carried out, and a failure is a failed check.
  const bool is_error = result.status > kFail;
  std::string run_failure;
  if (result.status != kPass) {
    std::string findings;
    for (const check::Finding& finding : result.findings) findings += describe(finding);
    std::string verdict = describe_verdict(result);
    verdict.pop_back();  // the newline
    run_failure = junit_failure(report, is_error ? "error" : "failure", verdict, findings);
  }
  std::string cases = junit_test_case(report, "run", result.wall_seconds, run_failure);
  int failure_count = result.status == kFail ? 1 : 0;
  for (const ExpectationResult& expectation : result.expectations) {
    std::string failure;
    if (!expectation.holds) {
      ++failure_count;
      failure = junit_failure(report, "failure", "actual: " + show(expectation.actual, expectation.unit));
    }
    cases += junit_test_case(report, expectation.text, /*seconds=*/0, failure);
  }
  const std::string counts =
      fmt::format(R"(tests="{}" failures="{}" errors="{}" time="{:.3f}")", result.expectations.size() + 1,
                  failure_count, is_error ? 1 : 0, result.wall_seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites {0}>\n"
      "  <testsuite name=\"{1}\" {0}>\n"
      "{2}"
      "    <system-out>{3}</system-out>\n"
      "  </testsuite>\n"
      "</testsuites>\n",
      counts, escape_markup(report.title), cases, escape_markup(to_summary(report)));
}

}  // namespace verbatim::study
