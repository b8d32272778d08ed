// Text files of one record a line, with blanks between its fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbatim::study {

using Fields = std::vector<std::string_view>;

// So many lines may stand above a header.
inline constexpr int kLongestTitle = 50;

// Blank lines and # comments are skipped. Failures throw InputError.
class Lines {
 public:
  Lines(std::string_view text, const std::string& file) : text_(text), rest_(text), file_(file) {}

  [[noreturn]] void fail(const std::string& message) const;

  // Empty at the end of the file.
  const Fields& next();
  const Fields& next(std::size_t count, std::string_view form);
  // Passes over titles and headers, up to a line that begins with a digit. Returns all the text above that
  // line.
  std::string_view skip_heading();
  // All the text above the last line.
  std::string_view above() const { return text_.substr(0, line_start_); }
  // Notes the next line if it looks like data.
  void note_rest(std::string_view what, std::vector<std::string>& notes);

 private:
  std::string_view text_;
  std::string_view rest_;
  const std::string& file_;
  std::uint32_t number_ = 0;
  std::size_t line_start_ = 0;
  Fields fields_;
};

// Removes it from `text`, with its end of any kind.
std::string_view take_first_line(std::string_view& text);
// At most.
std::size_t count_lines(std::string_view text);
bool begins_with_digit(std::string_view text);
// The unit is for a field that has none.
std::string with_unit(std::string_view field, std::string_view unit);

}  // namespace verbatim::study
