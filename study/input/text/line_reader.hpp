// Reads a text file that has one record on each line, with spaces or tabs between its tokens. The files of
// HPCC and htsim and Verbatim's traffic recordings have this form.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

using Tokens = std::vector<std::string_view>;

// A file's preamble is the text above its data: titles, comments and column headers. Readers search this many
// lines for the end of the preamble.
inline constexpr int kMaxPreambleLines = 50;

// Skips blank lines and # comments, and throws InputError on failure. To look ahead, read from a copy.
class LineReader {
 public:
  // Both arguments must outlive the reader.
  LineReader(std::string_view text, const std::string& file_name)
      : text_(text), unread_(text), file_name_(file_name) {}

  // Returns the tokens of the next line, or no tokens at the end of the file.
  const Tokens& next_line();
  // Like next_line(), but fails unless the line has `token_count` tokens. `syntax` names them for the
  // message.
  const Tokens& require_line(std::size_t token_count, std::string_view syntax);
  // Stops before the next line that starts with a digit, and returns all the text above that line.
  std::string_view skip_preamble();
  // Returns all the text above the line that was read last.
  std::string_view text_above() const { return text_.substr(0, line_offset_); }
  // For a file that declares how many records it has: adds a note if more data follows the last of them.
  void note_ignored_lines(std::string_view record_name, std::vector<std::string>& notes);

  // Reports a mistake in the line that was read last.
  [[noreturn]] void fail(const std::string& message) const;

 private:
  std::string_view text_;
  std::string_view unread_;
  const std::string& file_name_;
  std::uint32_t line_number_ = 0;
  std::size_t line_offset_ = 0;
  Tokens tokens_;
};

}  // namespace verbatim::study
