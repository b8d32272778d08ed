// One table of docs/validation.md. A test fills it in, and scripts/validate takes it from build/validation/.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace verbatim::test {

using Cells = std::vector<std::string>;

// To about four digits.
inline std::string figure(double value) {
  const int decimals = value >= 1000 ? 0 : 1 + static_cast<int>(value < 100) + static_cast<int>(value < 1);
  return fmt::format("{:.{}f}", value, decimals);
}
inline std::string error_of(double ours, double theirs) {
  return fmt::format("{:+.1f}%", 100 * (ours / theirs - 1));
}

class Sheet {
 public:
  Sheet(const std::string& name, const Cells& headings) {
    const std::filesystem::path folder = VERBATIM_BUILD_DIR "/validation";
    std::filesystem::create_directories(folder);
    table_.open(folder / (name + ".md"));
    points_.open(folder / (name + ".dat"));
    row(headings);
    row(Cells(headings.size(), "---"));
  }

  void row(const Cells& cells) {
    for (const std::string& cell : cells) table_ << "| " << cell << ' ';
    table_ << "|\n";
  }
  // For plots.gp.
  void point(const std::string& series, double x, double theirs, double ours) {
    points_ << fmt::format("\"{}\" {} {} {}\n", series, x, theirs, ours);
  }
  // Holds ours to theirs, and gives the cells for both and the error.
  static Cells held(Cells cells, double theirs, double ours, double tolerance) {
    EXPECT_NEAR(ours, theirs, tolerance * theirs) << ::testing::PrintToString(cells);
    cells.insert(cells.end(), {figure(theirs), figure(ours), error_of(ours, theirs)});
    return cells;
  }
  void compare(const std::string& series, double x, const Cells& labels, double theirs, double ours,
               double tolerance) {
    row(held(labels, theirs, ours, tolerance));
    point(series, x, theirs, ours);
  }

 private:
  std::ofstream table_;
  std::ofstream points_;
};

}  // namespace verbatim::test
