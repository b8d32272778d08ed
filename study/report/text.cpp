#include "study/report/text.hpp"

#include <fmt/core.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "study/input/text/text_file.hpp"

namespace verbatim::study {
namespace {

std::size_t count_characters(const std::string& text) {
  return static_cast<std::size_t>(icu::UnicodeString::fromUTF8(text).countChar32());
}

}  // namespace

// XML cannot hold control characters or invalid UTF-8 in any form, so those are replaced, not escaped.
std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char character : valid_utf8(text)) {
    const bool is_control =
        static_cast<unsigned char>(character) < ' ' && character != '\n' && character != '\t';
    if (character == '<') {
      escaped += "&lt;";
    } else if (character == '>') {
      escaped += "&gt;";
    } else if (character == '&' || character == '"' || character == '\'') {
      escaped += fmt::format("&#{};", int{character});
    } else {
      escaped += is_control ? '?' : character;
    }
  }
  return escaped;
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], count_characters(row[column]));
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - count_characters(row[column]), ' ');
      text += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace verbatim::study
