#include "study/input/text/line_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/errors.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {

const Tokens& LineReader::next_line() {
  tokens_.clear();
  while (tokens_.empty() && !unread_.empty()) {
    ++line_number_;
    line_offset_ = text_.size() - unread_.size();
    const std::string_view line = pop_line(unread_);
    std::string_view rest = trim(line.substr(0, line.find('#')));
    while (!rest.empty()) {
      const std::string_view token = rest.substr(0, rest.find_first_of(" \t"));
      tokens_.push_back(token);
      rest = trim(rest.substr(token.size()));
    }
  }
  return tokens_;
}

const Tokens& LineReader::require_line(std::size_t token_count, std::string_view syntax) {
  if (next_line().empty()) {
    fail(fmt::format("the file ends too soon. Add a line of `{}`, or lower the count on the first line",
                     syntax));
  }
  if (tokens_.size() != token_count)
    fail(fmt::format("expected `{}`, separated by spaces, but found {} field(s)", syntax, tokens_.size()));
  return tokens_;
}

std::string_view LineReader::skip_preamble() {
  LineReader lookahead = *this;
  for (int skipped = 0;; ++skipped) {
    const Tokens& tokens = lookahead.next_line();
    if (tokens.empty() || starts_with_digit(tokens[0]) || skipped == kMaxPreambleLines)
      return lookahead.text_above();
    next_line();
  }
}

void LineReader::note_ignored_lines(std::string_view record_name, std::vector<std::string>& notes) {
  const Tokens& tokens = next_line();
  const bool looks_like_data = tokens.size() > 1 && starts_with_digit(tokens[0]);
  if (!looks_like_data) return;
  notes.push_back(fmt::format("{}:{}: ignored from here on, since the file has more {} than it declares",
                              file_name_, line_number_, record_name));
}

void LineReader::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}", file_name_, std::max(line_number_, 1U)), message);
}

}  // namespace verbatim::study
