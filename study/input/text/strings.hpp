// Small string helpers for the readers of scenarios and data files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>

namespace verbatim::study {

inline constexpr std::string_view kDecimalDigits = "0123456789";

// Removes white space, no-break spaces and byte-order marks from both ends.
std::string_view trim(std::string_view text);
// The next two functions treat only ASCII letters as having a case.
std::string to_lower(std::string_view text);
bool same_word(std::string_view left, std::string_view right);

bool has_substring(std::string_view text, std::string_view part);
bool starts_with_digit(std::string_view text);
bool ends_with_digit(std::string_view text);

template <class Range>
bool is_one_of(std::string_view word, const Range& words) {
  return std::ranges::find(words, word) != std::end(words);
}

// Removes the first line from `text`, and returns that line without its ending (LF, CR or CRLF).
std::string_view pop_line(std::string_view& text);
std::size_t count_lines(std::string_view text);

}  // namespace verbatim::study
