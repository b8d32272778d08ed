// A result, for people and for other programs.
#pragma once

#include <filesystem>
#include <string>

#include "study/result.hpp"
#include "study/scenario.hpp"

namespace verbatim::study {

struct Report {
  const Scenario& scenario;
  const Result& result;
  std::string title;   // the scenario's file, or the command
  std::string replay;  // the command that repeats the run
};

std::string to_summary(const Report& report);
std::string to_json(const Report& report);
std::string to_junit(const Report& report);

// Parts of the summary.
std::string describe(const check::Finding& finding);
std::string describe_verdict(const Result& result);
std::string show(const std::optional<double>& value, Unit unit);
std::string_view verdict_of(const Result& result);

// Throws InputError, so that a long run does not end with nowhere to put its result.
void check_writable(const std::filesystem::path& file, const std::string& flag);
// A reader sees the old file or the new one, never a part.
void write_atomically(const std::filesystem::path& file, const std::string& text);

}  // namespace verbatim::study
