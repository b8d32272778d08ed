// One test case for the run, and one for each expectation.
#include <fmt/core.h>

#include "study/report/report.hpp"
#include "study/report/text.hpp"

namespace verbatim::study {

std::string to_junit(const Report& report) {
  const Result& result = report.result;
  const std::string suite = escape(report.title);
  const auto test_case = [&](std::string_view name, double seconds, const std::string& outcome) {
    return fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", suite,
                       escape(name), seconds, outcome);
  };
  const auto failure = [&](std::string_view tag, const std::string& message, const std::string& details) {
    return fmt::format("<{0} message=\"{1}\">{2}to repeat: {3}</{0}>", tag, escape(message), escape(details),
                       escape(report.replay));
  };

  std::string findings;
  for (const check::Finding& finding : result.findings) findings += describe(finding);
  std::string verdict = describe_verdict(result);
  verdict.pop_back();
  const bool errored = result.status > kFail;
  std::string cases =
      test_case("run", result.wall_seconds,
                result.status == kPass ? "" : failure(errored ? "error" : "failure", verdict, findings));
  int failures = result.status == kFail ? 1 : 0;
  for (const ExpectationResult& expectation : result.expectations) {
    failures += expectation.holds ? 0 : 1;
    cases += test_case(expectation.text, 0,
                       expectation.holds
                           ? ""
                           : failure("failure", "actual: " + show(expectation.actual, expectation.unit), ""));
  }
  const std::string counts =
      fmt::format(R"(tests="{}" failures="{}" errors="{}" time="{:.3f}")", result.expectations.size() + 1,
                  failures, errored ? 1 : 0, result.wall_seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite name=\"{1}\" {0}>\n{2}    "
      "<system-out>{3}</system-out>\n"
      "  </testsuite>\n</testsuites>\n",
      counts, suite, cases, escape(to_summary(report)));
}

}  // namespace verbatim::study
