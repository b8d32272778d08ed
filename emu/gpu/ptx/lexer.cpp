#include "emu/gpu/ptx/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "emu/gpu/ptx/syntax.hpp"

namespace verbatim::gpu::ptx {
namespace {

bool is_identifier_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_' || character == '$' ||
         character == '%';
}

// Returns the length of the token at the start of `text`, which is not empty.
std::size_t token_length(std::string_view text) {
  if (text[0] == '"') {
    const std::size_t closing_quote = std::min(text.find('"', 1), text.size() - 1);
    return closing_quote + 1;
  }
  const bool is_directive = text[0] == '.';
  if (!is_directive && !is_identifier_character(text[0])) return 1;
  // An opcode and its modifiers are one token, as in ld.global.L1::evict_last.u32. A directive ends at the
  // next dot.
  std::size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_identifier_character(text[length]) || (text[length] == '.' && !is_directive)) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

void Lexer::skip_whitespace_and_comments() {
  std::string_view& text = text_after_token_;
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      length = std::min(text.find("*/", 2), text.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      return;
    }
    line_ += static_cast<std::uint32_t>(std::ranges::count(text.substr(0, length), '\n'));
    text.remove_prefix(length);
  }
}

void Lexer::advance() {
  skip_whitespace_and_comments();
  const std::size_t length = text_after_token_.empty() ? 0 : token_length(text_after_token_);
  token_ = text_after_token_.substr(0, length);
  text_after_token_.remove_prefix(token_.size());
}

std::string_view Lexer::read_token() {
  if (is_at_end()) fail_expecting("more text");
  const std::string_view token = token_;
  advance();
  return token;
}

std::string_view Lexer::read_name() {
  if (is_at_end() || is_at_number() || !is_identifier_character(token_[0])) fail_expecting("a name");
  return read_token();
}

std::uint64_t Lexer::read_integer() {
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  const bool has_base_prefix =
      digits.size() > 2 && digits[0] == '0' && std::isalpha(static_cast<unsigned char>(digits[1])) != 0;
  if (has_base_prefix) {
    // 0b is binary. 0x is hexadecimal, and so are the bits of a float after 0f or 0d.
    base = digits[1] == 'b' || digits[1] == 'B' ? 2 : 16;
    digits.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), value, base);
  if (parsed.ec != std::errc{} || parsed.ptr != digits.end()) fail_expecting("a number");
  advance();
  return value;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(fmt::format("'{}'", token));
}

void Lexer::skip_text(std::size_t bytes, std::uint32_t newlines) {
  text_after_token_ = remaining_text().substr(bytes);
  line_ += newlines;
  advance();
}

void Lexer::fail_expecting(std::string_view expected) const {
  const std::string found = is_at_end() ? "the end of the file" : fmt::format("'{:.60}'", token_);
  throw Error(
      fmt::format("{}:{}: expected {}, found {}. Check that this is a complete PTX file as nvcc wrote it.",
                  path_, line_, expected, found));
}

}  // namespace verbatim::gpu::ptx
