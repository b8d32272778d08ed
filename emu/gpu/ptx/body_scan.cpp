#include "emu/gpu/ptx/body_scan.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace verbatim::gpu::ptx {
namespace {

// A table, because every byte of a module is tested.
constexpr auto kIsWordCharacter = [] {
  std::array<bool, 256> table{};
  for (const char character :
       std::string_view("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$%."))
    table[static_cast<unsigned char>(character)] = true;
  return table;
}();

bool is_word_character(char character) { return kIsWordCharacter[static_cast<unsigned char>(character)]; }

// Returns false for a register, a number, a label that nvcc generated, and an opcode with modifiers.
bool may_be_symbol(std::string_view word) {
  const bool is_number = word[0] >= '0' && word[0] <= '9';
  return word[0] != '%' && !is_number && !word.starts_with("$L__") &&
         word.find('.') == std::string_view::npos;
}

// Returns the length of the comment or string at the start of `text`, or 1 if there is neither.
std::size_t comment_or_string_length(std::string_view text) {
  std::size_t length = 1;
  if (text.starts_with("//")) length = text.find('\n');
  if (text.starts_with("/*")) length = std::min(text.find("*/", 2), text.size()) + 2;
  if (text.starts_with('"')) length = std::min(text.find('"', 1), text.size()) + 1;
  return std::min(length, text.size());
}

}  // namespace

std::optional<BodyScan> scan_body(std::string_view text) {
  BodyScan scan;
  const char* const end = text.end();
  bool is_in_call = false;
  std::size_t depth = 0;
  for (const char* cursor = text.begin(); cursor < end;) {
    if (is_word_character(*cursor)) {
      const char* const word_start = cursor;
      // The NUL that follows `text` ends this loop, and the strcspn below, at the end of the text.
      while (is_word_character(*cursor)) ++cursor;
      const std::string_view word(word_start, cursor);
      if (word[0] == '.') {
        // Half of the text is .loc directives, so the rest of such a line is skipped in one step.
        if (word == ".loc") cursor += std::strcspn(cursor, "\n;{}/");
        if (word.starts_with(".shared") || word.starts_with(".local"))
          scan.declarations.emplace_back(word_start, end);
        if (word == ".callprototype" || word == ".calltargets") scan.has_indirect_calls = true;
      } else if (word == "call" || word.starts_with("call.")) {
        is_in_call = true;
      } else if (may_be_symbol(word)) {
        std::set<std::string_view>& words = is_in_call ? scan.words_in_calls : scan.other_words;
        words.insert(word);
      }
    } else if (*cursor == '/' || *cursor == '"') {
      cursor += comment_or_string_length({cursor, end});
    } else if (*cursor == '}') {
      --depth;
      ++cursor;
      if (depth == 0) {
        scan.bytes = static_cast<std::size_t>(cursor - text.begin());
        scan.newlines = static_cast<std::uint32_t>(std::count(text.begin(), cursor, '\n'));
        return scan;
      }
    } else {
      if (*cursor == '{') ++depth;
      if (*cursor == ';') is_in_call = false;
      ++cursor;
    }
  }
  return std::nullopt;
}

}  // namespace verbatim::gpu::ptx
