// The rows of a CSV file, or of one whose cells are parted by blanks.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

using Cells = std::vector<std::string>;

// A space stands for any run of blanks.
inline constexpr std::array kSeparators{';', '\t', ',', ' '};

// Empty rows and # comments are skipped. Failures throw InputError. A copy goes on from the same place.
class Table {
 public:
  Table(std::string_view text, const std::string& file, char separator);

  // Trimmed, and without the empty ones at its end. Empty at the end of the file.
  const Cells& next();
  // The same, where a title may be any text, and a header may have a comment behind it or be one.
  const Cells& next_heading();
  bool was_comment() const { return was_comment_; }

  char separator() const { return separator_; }
  std::uint32_t line() const { return row_line_; }
  std::size_t most_left() const;
  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void fail(std::size_t column, const std::string& message) const;

 private:
  std::string_view take_line();
  std::string_view without_comment(std::string_view line, bool is_heading) const;
  bool read_lines(std::string_view first);
  const Cells& read_row(bool is_heading);

  std::string_view rest_;
  const std::string* file_;
  char separator_;
  std::uint32_t lines_taken_ = 0;
  std::uint32_t row_line_ = 1;
  bool was_comment_ = false;
  Cells cells_;
};

}  // namespace verbatim::study
