#pragma once

#include <cstdint>
#include <string_view>

namespace verbatim::gpu::ptx {

// Splits PTX into words, directives, numbers, strings and single punctuation marks. The token at the end of
// the text is empty. Failures throw ptx::Error.
class Lexer {
 public:
  Lexer(std::string_view path, std::string_view text, std::uint32_t line = 1)
      : path_(path), rest_(text), line_(line) {
    advance();
  }

  std::string_view peek() const { return token_; }
  std::uint32_t line() const { return line_; }
  bool at_directive() const { return token_.starts_with('.'); }
  bool at_number() const { return !token_.empty() && token_[0] >= '0' && token_[0] <= '9'; }

  // From the current token on.
  std::string_view rest() const { return {token_.data(), token_.size() + rest_.size()}; }

  std::string_view next();
  // Leaves out the first `size` bytes of the rest.
  void skip(std::size_t size, std::uint32_t lines);
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  std::uint64_t integer();
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void skip_blanks();
  void advance();

  std::string_view path_;
  std::string_view rest_;
  std::string_view token_;
  std::uint32_t line_;
};

}  // namespace verbatim::gpu::ptx
