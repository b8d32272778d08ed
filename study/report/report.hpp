// Formats the Result of a run for people (a terminal summary, an HTML page) and for programs (JSON, JUnit
// XML).
#pragma once

#include <filesystem>
#include <string>

#include "study/report/text.hpp"
#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

// Everything that goes into a report of one run.
struct Report {
  const Scenario& scenario;
  const Result& result;
  std::string title;           // the name of the scenario's file, or of the command under `verbatim exec`
  std::string repeat_command;  // the command line that repeats the run
  SavedOptions options{};
};

std::string to_summary(const Report& report);
std::string to_json(const Report& report);
std::string to_junit(const Report& report);
// The charts of links are empty unless the run has collected Result::fabric_statistics.
std::string to_html(const Report& report);

// The output of `verbatim compare`: two result files side by side. Throws InputError.
std::string compare_result_files(const std::filesystem::path& first, const std::filesystem::path& second);

// The functions below make pieces that several formats share. The first row of a table is its header.

// The scenario as YAML, with every default filled in.
std::string scenario_text(const Scenario& scenario);
// One line that says which cluster was used and where each workload ran.
std::string describe_run(const Report& report);
std::vector<Row> slowest_flows(const Result& result);
std::vector<Row> expectation_rows(const Result& result);
std::string describe_finding(const check::Finding& finding);
std::string describe_verdict(const Result& result);
// A metric's value with its unit, or "not measured".
std::string format_metric(const std::optional<double>& value, Unit unit);
// At most 100 evenly spaced quantiles of the completion times, in nanoseconds. They cover the completed flows
// of one workload, or of all workloads.
std::vector<double> completion_quantiles(const Result& result, std::optional<std::size_t> workload = {});
// The word for an exit status in a report, such as "pass".
std::string_view verdict_of(ExitStatus status);

}  // namespace verbatim::study
