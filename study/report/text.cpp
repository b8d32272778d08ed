#include "study/report/text.hpp"

#include <fmt/core.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "study/input/text/text_file.hpp"

namespace verbatim::study {
namespace {

std::size_t width_of(const std::string& text) {
  return static_cast<std::size_t>(icu::UnicodeString::fromUTF8(text).countChar32());
}

}  // namespace

// XML cannot hold control characters or broken UTF-8 in any form.
std::string escape(std::string_view text) {
  std::string result;
  for (const char letter : valid_utf8(text)) {
    if (std::string_view("<>&\"'").find(letter) != std::string_view::npos) {
      result += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : fmt::format("&#{};", int{letter});
    } else {
      result += static_cast<unsigned char>(letter) < 0x20 && letter != '\n' && letter != '\t' ? '?' : letter;
    }
  }
  return result;
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace verbatim::study
