#include "study/report/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace verbatim::study {
namespace {

// The length of the UTF-8 sequence at the start of `text`, or 0 if there is none.
std::size_t character_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  const auto continues = [](unsigned char byte) { return byte >> 6 == 2; };
  return first >= 0xc2 && first <= 0xf4 && length <= text.size() &&
                 std::ranges::all_of(text.substr(1, length - 1), continues)
             ? length
             : 0;
}

}  // namespace

// XML cannot hold control characters or broken UTF-8 in any form.
std::string escape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (std::string_view("<>&\"'").find(text[0]) != std::string_view::npos) {
      result += text[0] == '<' ? "&lt;" : text[0] == '>' ? "&gt;" : fmt::format("&#{};", first);
    } else {
      result +=
          length == 0 || (first < 0x20 && first != '\n' && first != '\t') ? "?" : text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      text += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace verbatim::study
