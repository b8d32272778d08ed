// A "mark" is a character between digits. It is either the decimal mark or a grouping mark, such as the comma
// in 2,000,000.
#include "study/input/text/localized_numbers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/errors.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

// Spaces, apostrophes and the underscore group digits, and are never a decimal mark.
constexpr std::array<std::string_view, 7> kGroupingOnlyMarks{" ", "\u00a0", "\u202f", "\u2009",
                                                             "'", "\u2019", "_"};

// "1 234,5 KB" has the digit runs {"1", "234", "5"}, the marks " ," and the suffix " KB".
struct NumberParts {
  std::vector<std::string_view> digit_runs;
  std::string marks;        // A space stands for any of kGroupingOnlyMarks.
  std::string_view suffix;  // An exponent, a unit, or both.
};

bool is_dot_or_comma(char mark) { return mark == '.' || mark == ','; }

char opposite_mark(char dot_or_comma) { return dot_or_comma == '.' ? ',' : '.'; }

// Returns the size in bytes of the mark that `text` starts with, or 0 if there is none.
std::size_t leading_mark_size(std::string_view text) {
  if (!text.empty() && is_dot_or_comma(text.front())) return 1;
  for (const std::string_view mark : kGroupingOnlyMarks) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 0;
}

NumberParts split_number(std::string_view text) {
  NumberParts number;
  if (text.starts_with('+')) text.remove_prefix(1);
  while (true) {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDecimalDigits));
    number.digit_runs.push_back(digits);
    text.remove_prefix(digits.size());
    const std::size_t mark_size = leading_mark_size(text);
    if (mark_size == 0 || !starts_with_digit(text.substr(mark_size))) break;
    number.marks += is_dot_or_comma(text.front()) ? text.front() : ' ';
    text.remove_prefix(mark_size);
  }
  number.suffix = text;
  return number;
}

// Whether the first `mark_count` marks can be grouping marks. Digits are grouped by threes (2,000,000), or as
// in India by twos before the last three (20,00,000).
bool is_valid_grouping(const NumberParts& number, std::size_t mark_count) {
  if (mark_count == 0) return true;
  const std::string_view first_group = number.digit_runs[0];
  if (first_group.empty() || first_group.size() > 3 || first_group.starts_with('0')) return false;
  if (number.digit_runs[mark_count].size() != 3) return false;
  const std::size_t middle_size = number.digit_runs[1].size();
  for (std::size_t i = 1; i < mark_count; ++i) {
    if (number.marks[i] != number.marks[0] || number.digit_runs[i].size() != middle_size) return false;
  }
  return middle_size == 2 || middle_size == 3;
}

// Whether all marks can be grouping marks. A number with an exponent is never grouped.
bool can_be_integer(const NumberParts& number) {
  if (number.marks.empty()) return true;
  const bool has_exponent = number.suffix.starts_with('e') || number.suffix.starts_with('E');
  return !has_exponent && is_valid_grouping(number, number.marks.size());
}

// Whether the last mark can be the decimal mark.
bool can_have_fraction(const NumberParts& number) {
  const std::string& marks = number.marks;
  return !marks.empty() && is_dot_or_comma(marks.back()) && std::ranges::count(marks, marks.back()) == 1 &&
         is_valid_grouping(number, marks.size() - 1);
}

// Both "1,5" and "2.000.000" imply a decimal comma. "1,500" and "15" imply nothing.
std::optional<char> implied_decimal_mark(const NumberParts& number) {
  if (number.marks.empty() || !is_dot_or_comma(number.marks.back())) return std::nullopt;
  if (can_be_integer(number) == can_have_fraction(number)) return std::nullopt;
  return can_have_fraction(number) ? number.marks.back() : opposite_mark(number.marks.back());
}

}  // namespace

bool is_number(std::string_view cell) {
  const NumberParts number = split_number(cell);
  return !number.digit_runs.back().empty() && (can_be_integer(number) || can_have_fraction(number));
}

std::string NumberNormalizer::normalize(std::string_view cell, std::size_t column, Quantity quantity,
                                        std::string_view default_unit) {
  const NumberParts number = split_number(cell);
  if (number.digit_runs.back().empty()) return std::string(cell);
  bool has_fraction = can_have_fraction(number);
  if (!has_fraction && !can_be_integer(number)) {
    throw ValueError(
        fmt::format("the digits of '{}' are not in groups of three. Write it without grouping", cell));
  }
  const bool has_own_unit = number.suffix != "." && !ends_with_digit(cell);
  const bool is_ambiguous = has_fraction && can_be_integer(number);
  // A share of a distribution is at most 100, so its mark cannot group thousands.
  if (is_ambiguous && quantity != Quantity::kShare) {
    const std::string_view unit = has_own_unit ? trim(number.suffix) : default_unit;
    const bool counts_bytes = quantity == Quantity::kSize && (unit.empty() || unit == "B");
    has_fraction = is_decimal_mark(number.marks.back(), cell, column, counts_bytes);
  }

  std::string text;
  for (std::size_t i = 0; i + 1 < number.digit_runs.size(); ++i) text += number.digit_runs[i];
  if (has_fraction) text += '.';
  text += number.digit_runs.back();
  // parse_size() refuses a number with exactly three decimals, such as 1.500, as ambiguous. That has been
  // settled here, so a fourth decimal is added.
  if (has_fraction && is_ambiguous) text += '0';
  text += number.suffix;
  if (!has_own_unit) text += default_unit;
  return text;
}

void NumberNormalizer::scan_decimal_marks() {
  decimal_marks_.resize(numeric_columns_.size());
  for (const Cells* cells = &rows_.next_row(); !cells->empty(); cells = &rows_.next_row()) {
    for (std::size_t i = 0; i < numeric_columns_.size(); ++i) {
      if (numeric_columns_[i] >= cells->size()) continue;
      const std::optional<char> mark = implied_decimal_mark(split_number((*cells)[numeric_columns_[i]]));
      if (mark && decimal_marks_[i].find(*mark) == std::string::npos) decimal_marks_[i] += *mark;
    }
  }
}

std::optional<char> NumberNormalizer::find_decimal_mark(std::optional<std::size_t> column) {
  if (decimal_marks_.empty()) scan_decimal_marks();
  std::string marks;
  for (std::size_t i = 0; i < numeric_columns_.size(); ++i) {
    if (!column || numeric_columns_[i] == *column) marks += decimal_marks_[i];
  }
  const bool has_dot = has_substring(marks, ".");
  const bool has_comma = has_substring(marks, ",");
  if (has_dot == has_comma) return std::nullopt;
  return marks.front();
}

bool NumberNormalizer::is_decimal_mark(char mark, std::string_view cell, std::size_t column,
                                       bool counts_bytes) {
  if (const std::optional<char> column_mark = find_decimal_mark(column)) return mark == *column_mark;

  if (const std::optional<char> table_mark = find_decimal_mark(std::nullopt)) {
    if (mark != *table_mark) return false;
    // A count of bytes with three decimals is so unlikely that other columns are not enough evidence for it.
    if (!counts_bytes) return true;
  }

  // The separator is the last hint: a table with commas or spaces between its cells usually has decimal
  // points.
  const char separator = rows_.separator();
  if (mark == '.' && !counts_bytes && (separator == ',' || separator == ' ')) return true;
  if (mark == ',' && counts_bytes && separator == ',') return false;

  const char* remedy = counts_bytes ? ", and a size is a whole number of bytes. Write the number without it"
                                    : ". Remove it, or add a fourth decimal";
  throw ValueError(fmt::format("the {} in '{}' is ambiguous: it could group thousands or begin decimals{}",
                               mark == '.' ? "dot" : "comma", cell, remedy));
}

}  // namespace verbatim::study
