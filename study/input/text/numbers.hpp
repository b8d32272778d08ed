// Numbers in tables, which spreadsheets write in the way of their country.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "study/input/text/table.hpp"

namespace verbatim::study {

// Whether it begins with a number whose marks stand where marks can.
bool is_number(std::string_view cell);

// Rewrites cells as the parsers of quantity.hpp take them: with a decimal point, no grouping, and a unit.
class NumberReader {
 public:
  enum class Kind : std::uint8_t { kSize, kTime, kShare };

  // In 1,500 or 1.500 the mark could be either. The other cells of `columns`, from here on, may say which it
  // is.
  NumberReader(Table rows, std::vector<std::size_t> columns)
      : rows_(std::move(rows)), columns_(std::move(columns)) {}

  // `unit` is for a cell that has none. Throws ValueError.
  std::string plain(std::string_view cell, std::size_t column, Kind kind, std::string_view unit);

 private:
  // 0 if they do not say, or disagree.
  char decimal_mark(std::optional<std::size_t> column);
  bool is_decimal(char mark, std::size_t column, bool is_bytes, std::string_view cell);

  Table rows_;
  std::vector<std::size_t> columns_;
  std::vector<std::string> marks_;  // the decimal marks that each of them shows; filled when first needed
};

}  // namespace verbatim::study
