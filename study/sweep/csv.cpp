// RFC 4180, with line feeds.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

// A spreadsheet takes a cell that begins with one of these for a formula, unless an apostrophe stands before
// it.
std::string cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",;\"\r\n\t") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string line(const Row& cells) {
  std::string text;
  for (const std::string& each : cells) text += cell(each) + ",";
  text.back() = '\n';
  return text;
}

std::string number(const std::optional<double>& value) {
  if (!value) return "";
  return *value == std::floor(*value) ? fmt::format("{:.0f}", *value) : fmt::format("{}", *value);
}

}  // namespace

std::string to_csv(const Sweep& sweep) {
  Row figures;
  std::set<std::string> known;
  for (const Point& point : sweep.points) {
    if (!point.outcome) continue;
    for (const auto& [name, value] : point.outcome->figures) {
      if (known.insert(name).second) figures.push_back(name);
    }
  }
  Row header;
  for (const Axis& axis : sweep.axes) header.push_back(axis.title);
  header.insert(header.end(), {"seed", "verdict"});
  header.insert(header.end(), figures.begin(), figures.end());
  header.insert(header.end(), {"digest", "reasons", "result"});
  std::string text = line(header);
  for (const Point& point : sweep.points) {
    if (!point.outcome) continue;
    const Abstract& outcome = *point.outcome;
    Row row = sweep.choices[point.choice].values;
    row.insert(row.end(), {std::to_string(point.seed), std::string(verdict_of(outcome.status))});
    for (const std::string& name : figures) row.push_back(number(outcome.figure(name)));
    row.insert(row.end(), {outcome.digest, outcome.reasons,
                           outcome.digest.empty() ? "" : "runs/" + point.name + ".json"});
    text += line(row);
  }
  return text;
}

}  // namespace verbatim::study
