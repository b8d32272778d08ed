// Reads the rows of a CSV file, or of a table whose cells are separated by semicolons, tabs or spaces. Flow
// tables and flow size distributions are read with it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

using Cells = std::vector<std::string>;

// The separators that a table may use, in the order in which readers try them. The space stands for any run
// of spaces and tabs.
inline constexpr std::array kCellSeparators{';', '\t', ',', ' '};

// Skips empty rows, and throws InputError on failure. To look ahead, read from a copy.
class TableReader {
 public:
  // `text` and `file_name` must outlive the reader.
  TableReader(std::string_view text, const std::string& file_name, char separator)
      : unread_(text), file_name_(&file_name), separator_(separator) {}

  // Returns the next row that is not a # comment, or no cells at the end of the file. The cells are trimmed,
  // and empty cells at the end of the row are dropped.
  const Cells& next_row();
  // Like next_row(), for the titles and headers above the data. A comment is returned as a row, since it may
  // be the header. A line with unbalanced quotes is returned as one cell, since a title may be any text.
  const Cells& next_preamble_row();
  // Whether the row that was read last came from a comment.
  bool is_comment() const { return is_comment_; }

  char separator() const { return separator_; }
  // The line on which the row that was read last begins, counted from 1.
  std::uint32_t line_number() const { return row_line_number_; }
  std::size_t unread_line_count() const;

  // These report a mistake in the row that was read last. `column` counts from 0.
  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void fail(std::size_t column, const std::string& message) const;

 private:
  enum class Section : std::uint8_t { kPreamble, kData };

  const Cells& read_row(Section section);
  std::string_view read_line();
  std::string_view strip_trailing_comment(std::string_view line, Section section) const;
  // Fills `cells_`, and reads more lines while a quoted cell is open. Returns false if a quote is misplaced.
  bool parse_cells(std::string_view first_line);

  std::string_view unread_;
  const std::string* file_name_;
  char separator_;
  std::uint32_t lines_read_ = 0;
  std::uint32_t row_line_number_ = 1;
  bool is_comment_ = false;
  Cells cells_;
};

}  // namespace verbatim::study
