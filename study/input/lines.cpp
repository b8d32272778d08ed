#include "study/input/lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "study/input/document.hpp"
#include "study/input/quantity.hpp"

namespace verbatim::study {

bool begins_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

void split_fields(std::string_view line, char separator, Fields& fields) {
  fields.clear();
  if (separator == ' ') {
    for (line = trim(line); !line.empty(); line = trim(line.substr(fields.back().size())))
      fields.push_back(line.substr(0, line.find_first_of(" \t")));
    return;
  }
  bool quoted = false;
  for (std::size_t at = 0, begin = 0; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '"') quoted = !quoted;
    if (at < line.size() && (quoted || line[at] != separator)) continue;
    const std::string_view field = trim(line.substr(begin, at - begin));
    const bool in_quotes = field.size() > 1 && field.starts_with('"') && field.ends_with('"');
    fields.push_back(in_quotes ? trim(field.substr(1, field.size() - 2)) : field);
    begin = at + 1;
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

Lines::Lines(std::string_view text, const std::string& file) : rest_(text), file_(file) {
  if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff"))
    throw InputError(file + ":1", "the file is UTF-16. Save it as UTF-8");
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
}

void Lines::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}", file_, std::max(number_, 1U)), message);
}

const Fields& Lines::next() {
  for (fields_.clear(); fields_.empty() && !rest_.empty(); ++number_) {
    const std::size_t end = std::min(rest_.find_first_of("\r\n"), rest_.size());
    line_ = rest_.substr(0, end);
    rest_.remove_prefix(std::min(end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1), rest_.size()));
    // A cell of a table may hold a # of its own.
    if (separator_ == ' ' || trim(line_).starts_with('#')) {
      line_ = line_.substr(0, line_.find('#'));
    } else if (line_.find(separator_, line_.find(" #")) == std::string_view::npos) {
      line_ = line_.substr(0, line_.find(" #"));
    }
    split_fields(line_, separator_, fields_);
  }
  return fields_;
}

const Fields& Lines::next(std::size_t count, std::string_view form) {
  if (next().empty())
    fail(fmt::format("the file ends too soon. Add a line of `{}`, or lower the count on the first line",
                     form));
  if (fields_.size() != count)
    fail(fmt::format("expected `{}`, separated by spaces, but found {} field(s)", form, fields_.size()));
  return fields_;
}

std::size_t Lines::most_left() const {
  return static_cast<std::size_t>(
             std::max(std::ranges::count(rest_, '\n'), std::ranges::count(rest_, '\r'))) +
         (rest_.ends_with('\n') ? 0 : 1);
}

void Lines::note_rest(std::string_view what, std::vector<std::string>& notes) {
  if (next().size() > 1 && begins_with_digit(fields_[0]))
    notes.push_back(fmt::format("{}:{}: ignored from here on, since the first line counts no more {}", file_,
                                number_, what));
}

}  // namespace verbatim::study
