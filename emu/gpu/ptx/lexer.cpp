#include "emu/gpu/ptx/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {
namespace {

bool in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$' ||
         letter == '%';
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"') return std::min(text.find('"', 1), text.size() - 1) + 1;
  const bool directive = text[0] == '.';
  if (!directive && !in_word(text[0])) return 1;
  // An opcode keeps its modifiers, as in ld.global.L1::evict_last.u32; directives are split at each dot.
  std::size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (in_word(text[length]) || (text[length] == '.' && !directive)) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
      return;
    }
    line_ += static_cast<std::uint32_t>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }
}

void Lexer::advance() {
  skip_blanks();
  token_ = rest_.substr(0, rest_.empty() ? 0 : token_length(rest_));
  rest_.remove_prefix(token_.size());
}

std::string_view Lexer::next() {
  const std::string_view token = token_;
  if (token.empty()) fail("more");
  advance();
  return token;
}

void Lexer::skip(std::size_t size, std::uint32_t lines) {
  rest_ = rest().substr(size);
  line_ += lines;
  advance();
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail(fmt::format("'{}'", token));
}

std::string_view Lexer::name() {
  if (token_.empty() || at_number() || !in_word(token_[0])) fail("a name");
  return next();
}

std::uint64_t Lexer::integer() {
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  if (digits.size() > 2 && digits[0] == '0' && std::isalpha(static_cast<unsigned char>(digits[1])) != 0) {
    base = digits[1] == 'b' || digits[1] == 'B' ? 2 : 16;  // 0x, and the bits of a float after 0f or 0d
    digits.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), value, base);
  if (parsed.ec != std::errc{} || parsed.ptr != digits.end()) fail("a number");
  advance();
  return value;
}

void Lexer::fail(std::string_view expected) const {
  throw Error(fmt::format("{}:{}: expected {}, found {}. Is this a whole PTX file as nvcc wrote it?", path_,
                          line_, expected,
                          token_.empty() ? "the end of the file" : fmt::format("'{:.60}'", token_)));
}

}  // namespace verbatim::gpu::ptx
