// Writes a sweep's results.csv, with one row for each run. The format is RFC 4180, except that lines end in a
// line feed alone.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

std::string csv_cell(std::string text) {
  // A spreadsheet would evaluate such a cell as a formula. A leading apostrophe prevents that.
  const bool looks_like_formula = text.find_first_of("=+-@\t\r") == 0;
  if (looks_like_formula) text.insert(text.begin(), '\'');
  const bool needs_quotes = text.find_first_of(",;\"\r\n\t") != std::string::npos;
  if (!needs_quotes) return text;
  std::string quoted = "\"";
  for (const char character : text) {
    if (character == '"') quoted += '"';
    quoted += character;
  }
  return quoted + '"';
}

std::string csv_line(const Row& cells) {
  std::string line;
  for (const std::string& cell : cells) line += csv_cell(cell) + ",";
  line.back() = '\n';  // replaces the last comma
  return line;
}

// Integers are written in full, never with an exponent.
std::string csv_number(const std::optional<double>& value) {
  if (!value) return "";
  return *value == std::floor(*value) ? fmt::format("{:.0f}", *value) : fmt::format("{}", *value);
}

// Runs can have different workloads, and so different columns. This lists them all, in order of appearance.
std::vector<std::string> numeric_column_names(const Sweep& sweep) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const SweepPoint& point : sweep.points) {
    if (!point.summary) continue;
    for (const RunSummary::Column& column : point.summary->columns) {
      const bool is_new = seen.insert(column.name).second;
      if (is_new) names.push_back(column.name);
    }
  }
  return names;
}

}  // namespace

std::string to_csv(const Sweep& sweep) {
  const std::vector<std::string> numeric_columns = numeric_column_names(sweep);
  Row header;
  for (const Axis& axis : sweep.axes) header.push_back(axis.title);
  header.insert(header.end(), {"seed", "verdict"});
  header.insert(header.end(), numeric_columns.begin(), numeric_columns.end());
  header.insert(header.end(), {"digest", "reasons", "result"});
  std::string text = csv_line(header);
  for (const SweepPoint& point : sweep.points) {
    if (!point.summary) continue;
    const RunSummary& summary = *point.summary;
    Row row = sweep.choices[point.choice].value_labels;
    row.insert(row.end(), {std::to_string(point.seed), std::string(verdict_of(summary.status))});
    for (const std::string& column : numeric_columns) row.push_back(csv_number(summary.value_of(column)));
    const std::string result_file = summary.digest.empty() ? "" : "runs/" + point.name + ".json";
    row.insert(row.end(), {summary.digest, summary.reasons, result_file});
    text += csv_line(row);
  }
  return text;
}

}  // namespace verbatim::study
