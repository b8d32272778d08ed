#include "study/input/text/numbers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// These only ever group digits.
constexpr std::array<std::string_view, 7> kGroupMarks{" ", "\u00a0", "\u202f", "\u2009", "'", "\u2019", "_"};

struct WrittenNumber {
  std::vector<std::string_view> runs;  // of digits
  std::string marks;                   // between them: a dot, a comma, or a space for the others
  std::string_view rest;               // an exponent, a unit, or both
};

std::size_t mark_length(std::string_view text) {
  if (text.starts_with('.') || text.starts_with(',')) return 1;
  const auto* const mark =
      std::ranges::find_if(kGroupMarks, [&](std::string_view each) { return text.starts_with(each); });
  return mark != kGroupMarks.end() ? mark->size() : 0;
}

WrittenNumber split_number(std::string_view text) {
  WrittenNumber number;
  if (text.starts_with('+')) text.remove_prefix(1);
  while (true) {
    text.remove_prefix(number.runs.emplace_back(text.substr(0, text.find_first_not_of("0123456789"))).size());
    const std::size_t length = mark_length(text);
    if (length == 0 || !begins_with_digit(text.substr(length))) break;
    number.marks += text[0] == '.' || text[0] == ',' ? text[0] : ' ';
    text.remove_prefix(length);
  }
  number.rest = text;
  return number;
}

// Whether the first `count` marks can group digits: by threes, or as in India by twos before the last three.
bool can_group(const WrittenNumber& number, std::size_t count) {
  if (count == 0) return true;
  const std::string_view first = number.runs[0];
  if (first.empty() || first.size() > 3 || first[0] == '0' || number.runs[count].size() != 3) return false;
  for (std::size_t at = 1; at < count; ++at) {
    const std::size_t size = number.runs[at].size();
    if (number.marks[at] != number.marks[0] || size != number.runs[1].size() || size < 2 || size > 3)
      return false;
  }
  return true;
}

bool has_exponent(const WrittenNumber& number) { return lower_case(number.rest.substr(0, 1)) == "e"; }
bool can_be_whole(const WrittenNumber& number) {
  return can_group(number, number.marks.size()) && (number.marks.empty() || !has_exponent(number));
}
bool can_have_fraction(const WrittenNumber& number) {
  const std::string& marks = number.marks;
  return !marks.empty() && marks.back() != ' ' && std::ranges::count(marks, marks.back()) == 1 &&
         can_group(number, marks.size() - 1);
}

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

// 0 if it does not show one.
char decimal_mark_of(const WrittenNumber& number) {
  if (number.marks.empty() || number.marks.back() == ' ' || can_be_whole(number) == can_have_fraction(number))
    return 0;
  return can_have_fraction(number) ? number.marks.back() : other_mark(number.marks.back());
}

}  // namespace

bool is_number(std::string_view cell) {
  const WrittenNumber number = split_number(cell);
  return !number.runs.back().empty() && (can_be_whole(number) || can_have_fraction(number));
}

char NumberReader::decimal_mark(std::optional<std::size_t> column) {
  if (marks_.empty()) {
    marks_.resize(columns_.size());
    for (const Cells* cells = &rows_.next(); !cells->empty(); cells = &rows_.next()) {
      for (std::size_t at = 0; at < columns_.size(); ++at) {
        const char mark =
            columns_[at] < cells->size() ? decimal_mark_of(split_number((*cells)[columns_[at]])) : '\0';
        if (mark != 0 && marks_[at].find(mark) == std::string::npos) marks_[at] += mark;
      }
    }
  }
  std::string seen;
  for (std::size_t at = 0; at < columns_.size(); ++at)
    seen += column.value_or(columns_[at]) == columns_[at] ? marks_[at] : "";
  return !seen.empty() && seen.find(other_mark(seen[0])) == std::string::npos ? seen[0] : '\0';
}

bool NumberReader::is_decimal(char mark, std::size_t column, bool is_bytes, std::string_view cell) {
  if (const char known = decimal_mark(column)) return mark == known;
  // Nobody gives bytes three decimals unless their column shows it.
  if (const char known = decimal_mark(std::nullopt); known != 0 && (mark != known || !is_bytes))
    return mark == known;
  const char separator = rows_.separator();
  if (mark == '.' && !is_bytes && (separator == ',' || separator == ' ')) return true;
  if (mark == ',' && is_bytes && separator == ',') return false;
  throw ValueError(fmt::format("the {} in '{}' is ambiguous: it could group thousands or begin decimals{}",
                               mark == '.' ? "dot" : "comma", cell,
                               is_bytes ? ", and a size is whole bytes. Write the number without it"
                                        : ". Remove it, or add a fourth decimal"));
}

std::string NumberReader::plain(std::string_view cell, std::size_t column, Kind kind, std::string_view unit) {
  const WrittenNumber number = split_number(cell);
  if (number.runs.back().empty()) return std::string(cell);
  const bool is_bare = number.rest == "." || begins_with_digit(cell.substr(cell.size() - 1));
  const std::string_view own_unit = is_bare ? unit : trim(number.rest);
  bool has_fraction = can_have_fraction(number);
  if (!has_fraction && !can_be_whole(number))
    throw ValueError(
        fmt::format("the digits of '{}' are not in groups of three. Write it without grouping", cell));
  if (has_fraction && can_be_whole(number) && kind != Kind::kShare)
    has_fraction = is_decimal(number.marks.back(), column,
                              kind == Kind::kSize && (own_unit.empty() || own_unit == "B"), cell);
  std::string text;
  for (std::size_t at = 0; at < number.runs.size(); ++at)
    text.append(has_fraction && at + 1 == number.runs.size() ? "." : "").append(number.runs[at]);
  if (has_fraction && can_be_whole(number)) text += '0';  // so that no parser doubts it again
  return text.append(number.rest).append(is_bare ? unit : "");
}

}  // namespace verbatim::study
