// Splits PTX text into tokens for the parsers. A token is a word, a directive, a number, a string or one
// punctuation mark.
#pragma once

#include <cstdint>
#include <string_view>

namespace verbatim::gpu::ptx {

// The lexer is always positioned at one token, which is empty at the end of the text. A method that does not
// find what it needs throws ptx::Error.
class Lexer {
 public:
  // `path` and `first_line` are used only in error messages and by line().
  Lexer(std::string_view path, std::string_view text, std::uint32_t first_line = 1)
      : path_(path), text_after_token_(text), line_(first_line) {
    advance();
  }

  std::string_view peek() const { return token_; }
  std::uint32_t line() const { return line_; }
  bool is_at_end() const { return token_.empty(); }
  bool is_at_directive() const { return token_.starts_with('.'); }
  bool is_at_number() const { return !token_.empty() && token_[0] >= '0' && token_[0] <= '9'; }
  // The current token and all the text after it.
  std::string_view remaining_text() const {
    return {token_.data(), token_.size() + text_after_token_.size()};
  }

  // Returns the current token and moves to the next.
  std::string_view read_token();
  std::string_view read_name();
  std::uint64_t read_integer();
  // Moves past the current token and returns true if it equals `token`.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  // Skips the first `bytes` of remaining_text(), which contain `newlines` line breaks.
  void skip_text(std::size_t bytes, std::uint32_t newlines);

  // Throws a syntax error of the form "expected <expected>, found <the current token>".
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  void skip_whitespace_and_comments();
  void advance();

  std::string_view path_;
  std::string_view text_after_token_;
  std::string_view token_;
  std::uint32_t line_;
};

}  // namespace verbatim::gpu::ptx
