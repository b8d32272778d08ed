// One table of docs/validation.md, with the data for its plot. A test fills it in, and scripts/validate
// copies it from build/validation/ into that page. A reference value comes from theory, hardware or another
// simulator.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace verbatim::test {

using Cells = std::vector<std::string>;

// Gives about four significant digits.
inline std::string format_figure(double value) {
  if (value >= 1000) return fmt::format("{:.0f}", value);
  if (value >= 100) return fmt::format("{:.1f}", value);
  if (value >= 1) return fmt::format("{:.2f}", value);
  return fmt::format("{:.3f}", value);
}

inline std::string format_error(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

struct Comparison {
  double reference;
  double measured;
  double tolerance;  // as a fraction of the reference
};

// Expects the two values to agree, and appends three cells: both values and the error.
inline Cells check_and_append(Cells cells, const Comparison& comparison) {
  const auto [reference, measured, tolerance] = comparison;
  EXPECT_NEAR(measured, reference, tolerance * reference) << ::testing::PrintToString(cells);
  cells.insert(cells.end(),
               {format_figure(reference), format_figure(measured), format_error(measured / reference)});
  return cells;
}

class ValidationTable {
 public:
  ValidationTable(const std::string& name, const Cells& headings) {
    const std::filesystem::path folder = VERBATIM_BUILD_DIR "/validation";
    std::filesystem::create_directories(folder);
    markdown_.open(folder / (name + ".md"));
    plot_data_.open(folder / (name + ".dat"));
    add_row(headings);
    add_row(Cells(headings.size(), "---"));
  }

  void add_row(const Cells& cells) {
    for (const std::string& cell : cells) markdown_ << "| " << cell << ' ';
    markdown_ << "|\n";
  }
  // Adds a line of data for plots.gp.
  void add_point(const std::string& series, double x_value, double first_y, double second_y) {
    plot_data_ << fmt::format("\"{}\" {} {} {}\n", series, x_value, first_y, second_y);
  }
  // Checks the comparison, and adds it both as a row and as a point.
  void check_and_plot(const std::string& series, double x_value, const Cells& labels,
                      const Comparison& comparison) {
    add_row(check_and_append(labels, comparison));
    add_point(series, x_value, comparison.reference, comparison.measured);
  }

 private:
  std::ofstream markdown_;
  std::ofstream plot_data_;
};

}  // namespace verbatim::test
