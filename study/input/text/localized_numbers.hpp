// Reads the numbers in a table in any locale's notation, as spreadsheets write them: 1,234.5 or 1.234,5 or
// 1 234,5. A "mark" is a character between digits. It is either the decimal mark or a grouping mark.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "study/input/text/table_reader.hpp"

namespace verbatim::study {

// Whether the cell starts with a number that is valid in some locale. A unit may follow the number.
bool is_number(std::string_view cell);

// Rewrites numbers into the notation that the parsers of quantity.hpp accept: a decimal point, no grouping
// marks, and a unit.
//
// In "1,500" or "1.500" the mark could be either kind. The normalizer then looks for a number that is not
// ambiguous, first in the same column and then in the table's other numeric columns.
class NumberNormalizer {
 public:
  enum class Quantity : std::uint8_t { kSize, kTime, kShare };

  // `rows` must be positioned before the first row of data.
  NumberNormalizer(TableReader rows, std::vector<std::size_t> numeric_columns)
      : rows_(std::move(rows)), numeric_columns_(std::move(numeric_columns)) {}

  // Appends `default_unit` if the cell has no unit. A cell that is not a number is returned unchanged. Throws
  // ValueError if the number is malformed or remains ambiguous.
  std::string normalize(std::string_view cell, std::size_t column, Quantity quantity,
                        std::string_view default_unit = {});

 private:
  void scan_decimal_marks();
  // Returns the decimal mark of one column, or of all numeric columns if `column` is empty. Returns nothing
  // if no cell shows the mark, or if cells disagree.
  std::optional<char> find_decimal_mark(std::optional<std::size_t> column);
  // Decides what the mark in an ambiguous cell is, or throws ValueError.
  bool is_decimal_mark(char mark, std::string_view cell, std::size_t column, bool counts_bytes);

  TableReader rows_;
  std::vector<std::size_t> numeric_columns_;
  // For each numeric column, the decimal marks that its cells use. Filled at the first ambiguous cell.
  std::vector<std::string> decimal_marks_;
};

}  // namespace verbatim::study
