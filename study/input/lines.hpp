// Text files of one record a line, as editors and spreadsheets save them.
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
  Lines(std::string_view text, const std::string& file);

  [[noreturn]] void fail(const std::string& message) const;
  // By default fields are parted by blanks. Other separators let a field be empty, or stand in quotes.
  void separate_by(char separator) { separator_ = separator; }

  // Empty at the end of the file.
  const Fields& next();
  const Fields& next(std::size_t count, std::string_view form);
  // The whole of the last line, and how many at most follow it.
  std::string_view line() const { return line_; }
  std::size_t most_left() const;
  // Notes the next line if it looks like data.
  void note_rest(std::string_view what, std::vector<std::string>& notes);

 private:
  std::string_view rest_;
  const std::string& file_;
  std::uint32_t number_ = 0;
  char separator_ = ' ';
  std::string_view line_;
  Fields fields_;
};

// As Lines does it. A row of nothing but separators has no fields.
void split_fields(std::string_view line, char separator, Fields& fields);
bool begins_with_digit(std::string_view text);

}  // namespace verbatim::study
