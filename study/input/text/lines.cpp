#include "study/input/text/lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "study/input/document/document.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {

bool begins_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

std::string with_unit(std::string_view field, std::string_view unit) {
  return std::string(field).append(!field.empty() && begins_with_digit(field.substr(field.size() - 1)) ? unit
                                                                                                       : "");
}

std::string_view take_first_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(
      std::min(line.size() + (text.substr(line.size()).starts_with("\r\n") ? 2 : 1), text.size()));
  return line;
}

std::size_t count_lines(std::string_view text) {
  return static_cast<std::size_t>(std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'))) +
         (text.ends_with('\n') ? 0 : 1);
}

void Lines::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}", file_, std::max(number_, 1U)), message);
}

const Fields& Lines::next() {
  for (fields_.clear(); fields_.empty() && !rest_.empty(); ++number_) {
    line_start_ = text_.size() - rest_.size();
    std::string_view line = take_first_line(rest_);
    for (line = trim(line.substr(0, line.find('#'))); !line.empty();
         line = trim(line.substr(fields_.back().size())))
      fields_.push_back(line.substr(0, line.find_first_of(" \t")));
  }
  return fields_;
}

std::string_view Lines::skip_heading() {
  Lines ahead = *this;
  for (int line = 0; !ahead.next().empty() && !begins_with_digit(ahead.fields_[0]) && line < kLongestTitle;
       ++line)
    next();
  return ahead.above();
}

const Fields& Lines::next(std::size_t count, std::string_view form) {
  if (next().empty())
    fail(fmt::format("the file ends too soon. Add a line of `{}`, or lower the count on the first line",
                     form));
  if (fields_.size() != count)
    fail(fmt::format("expected `{}`, separated by spaces, but found {} field(s)", form, fields_.size()));
  return fields_;
}

void Lines::note_rest(std::string_view what, std::vector<std::string>& notes) {
  if (next().size() > 1 && begins_with_digit(fields_[0]))
    notes.push_back(fmt::format("{}:{}: ignored from here on, since the first line counts no more {}", file_,
                                number_, what));
}

}  // namespace verbatim::study
