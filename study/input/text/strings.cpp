#include "study/input/text/strings.hpp"

#include <array>
#include <cctype>

namespace verbatim::study {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kAsciiSpaces = " \t\r\n";
  // A byte-order mark (U+FEFF) remains in the middle of a file that was concatenated from several.
  constexpr std::array<std::string_view, 2> kUnicodeSpaces{"\u00a0", "\ufeff"};
  std::size_t previous_size = 0;
  while (text.size() != previous_size) {
    previous_size = text.size();
    for (const std::string_view space : kUnicodeSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
    text.remove_prefix(std::min(text.find_first_not_of(kAsciiSpaces), text.size()));
    text = text.substr(0, text.find_last_not_of(kAsciiSpaces) + 1);  // For empty text, npos + 1 is 0.
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(left, right, {}, lower, lower);
}

bool has_substring(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0;
}

bool ends_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.back())) != 0;
}

std::string_view pop_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  const std::size_t ending_size = text.starts_with("\r\n") ? 2 : 1;
  text.remove_prefix(std::min(ending_size, text.size()));
  return line;
}

std::size_t count_lines(std::string_view text) {
  const auto line_endings = std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
  return static_cast<std::size_t>(line_endings) + (text.ends_with('\n') ? 0 : 1);
}

}  // namespace verbatim::study
