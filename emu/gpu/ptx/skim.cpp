#include "emu/gpu/ptx/skim.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace verbatim::gpu::ptx {
namespace {

constexpr auto kInWord = [] {
  std::array<bool, 256> table{};
  for (const char letter :
       std::string_view("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$%."))
    table[static_cast<unsigned char>(letter)] = true;
  return table;
}();

bool is_word_letter(char letter) { return kInWord[static_cast<unsigned char>(letter)]; }

// Not a register, a number, a label of nvcc's, or an opcode with modifiers.
bool may_be_symbol(std::string_view word) {
  return word[0] != '%' && (word[0] < '0' || word[0] > '9') && !word.starts_with("$L__") &&
         word.find('.') == std::string_view::npos;
}

// The end of the comment or string that begins there, or else the next letter.
const char* past_comment(const char* at, const char* end) {
  const std::string_view rest(at, end);
  std::size_t length = 1;
  if (rest.starts_with("//")) length = rest.find('\n');
  if (rest.starts_with("/*")) length = std::min(rest.find("*/", 2), rest.size()) + 2;
  if (rest.starts_with('"')) length = std::min(rest.find('"', 1), rest.size()) + 1;
  return at + std::min(length, rest.size());
}

}  // namespace

std::optional<Skimmed> skim(std::string_view text) {
  Skimmed result;
  const char* const end = text.end();
  bool in_call = false;
  std::size_t depth = 0;
  for (const char* at = text.begin(); at < end;) {
    if (is_word_letter(*at)) {
      const char* const first = at;
      while (is_word_letter(*at)) ++at;
      const std::string_view word(first, at);
      if (word[0] == '.') {
        // Half of the text is line information.
        if (word == ".loc") at += std::strcspn(at, "\n;{}/");
        if (word.starts_with(".shared") || word.starts_with(".local"))
          result.declarations.emplace_back(first, end);
        if (word == ".callprototype" || word == ".calltargets") result.calls_indirectly = true;
      } else if (word == "call" || word.starts_with("call.")) {
        in_call = true;
      } else if (may_be_symbol(word)) {
        (in_call ? result.in_calls : result.elsewhere).insert(word);
      }
    } else if (*at == '/' || *at == '"') {
      at = past_comment(at, end);
    } else if (*at == '}' && --depth == 0) {
      result.size = static_cast<std::size_t>(at + 1 - text.begin());
      result.lines = static_cast<std::uint32_t>(std::count(text.begin(), at, '\n'));
      return result;
    } else {
      depth += static_cast<std::size_t>(*at == '{');
      in_call = in_call && *at != ';';
      ++at;
    }
  }
  return std::nullopt;
}

}  // namespace verbatim::gpu::ptx
