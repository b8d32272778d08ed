// A result, for people and for other programs.
#pragma once

#include <filesystem>
#include <string>

#include "study/report/text.hpp"
#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

struct Report {
  const Scenario& scenario;
  const Result& result;
  std::string title;   // the scenario's file, or the command
  std::string replay;  // the command that repeats the run
  SavedOptions options{};
};

std::string to_summary(const Report& report);
std::string to_json(const Report& report);
std::string to_junit(const Report& report);
// The result must have its view.
std::string to_html(const Report& report);

// Two result files, side by side. Throws InputError.
std::string compare(const std::filesystem::path& first, const std::filesystem::path& second);

// Parts of those. The first row of a table is its header.
std::string scenario_text(const Scenario& scenario);
std::string describe_run(const Report& report);
std::vector<Row> slowest_flows(const Result& result);
std::vector<Row> expectation_rows(const Result& result);
std::string describe(const check::Finding& finding);
std::string describe_verdict(const Result& result);
std::string show(const std::optional<double>& value, Unit unit);
// Of the flows that completed, in one workload or in all: at most 100 times in nanoseconds, at even steps.
std::vector<double> completion_quantiles(const Result& result, std::optional<std::size_t> workload = {});
std::string_view verdict_of(ExitStatus status);

}  // namespace verbatim::study
