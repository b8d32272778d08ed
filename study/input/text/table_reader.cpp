// This is the only file that uses libcsv.
#include "study/input/text/table_reader.hpp"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>

#include "study/input/errors.hpp"
#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

// A spreadsheet's error values also start with #. They are bad data, and must not be skipped as comments.
bool starts_comment(std::string_view text) {
  constexpr std::array<std::string_view, 7> kSpreadsheetErrors{"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                                               "#NUM!",   "#REF!", "#VALUE!"};
  const auto starts_text = [&](std::string_view error) { return text.starts_with(error); };
  return text.starts_with('#') && std::ranges::none_of(kSpreadsheetErrors, starts_text);
}

// Parses one row into `cells`. The row is fed in line by line.
class CsvRowParser {
 public:
  enum class Quoting : std::uint8_t { kLenient, kStrict };

  CsvRowParser(char separator, Quoting quoting, Cells& cells) : separator_(separator), cells_(cells) {
    cells_.clear();
    csv_init(&parser_, quoting == Quoting::kStrict ? CSV_STRICT : 0);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  }
  CsvRowParser(const CsvRowParser&) = delete;
  CsvRowParser& operator=(const CsvRowParser&) = delete;
  ~CsvRowParser() { csv_free(&parser_); }

  // Returns false if a quote is misplaced.
  bool feed_line(std::string_view text) {
    std::string line = std::string(text) + '\n';
    if (separator_ == ' ') std::ranges::replace(line, '\t', ' ');
    return csv_parse(&parser_, line.data(), line.size(), &on_cell, &on_row_end, this) == line.size();
  }
  bool is_complete() const { return is_complete_; }

 private:
  static void on_cell(void* text, std::size_t size, void* context) {
    auto& self = *static_cast<CsvRowParser*>(context);
    const std::string_view cell = trim({static_cast<const char*>(text), size});
    const bool is_between_spaces = cell.empty() && self.separator_ == ' ';
    if (!is_between_spaces) self.cells_.emplace_back(cell);
  }
  static void on_row_end(int /*terminator*/, void* context) {
    static_cast<CsvRowParser*>(context)->is_complete_ = true;
  }

  csv_parser parser_{};
  char separator_;
  Cells& cells_;
  bool is_complete_ = false;
};

}  // namespace

const Cells& TableReader::next_row() { return read_row(Section::kData); }

const Cells& TableReader::next_preamble_row() { return read_row(Section::kPreamble); }

std::size_t TableReader::unread_line_count() const { return count_lines(unread_); }

void TableReader::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}", *file_name_, row_line_number_), message);
}

void TableReader::fail(std::size_t column, const std::string& message) const {
  fail(fmt::format("{} (column {})", message, column + 1));
}

const Cells& TableReader::read_row(Section section) {
  cells_.clear();
  while (cells_.empty() && !unread_.empty()) {
    std::string_view line = read_line();
    is_comment_ = starts_comment(trim(line));
    if (is_comment_ && section == Section::kData) continue;
    if (is_comment_) line.remove_prefix(line.find('#') + 1);
    if (trim(line).empty()) continue;
    row_line_number_ = lines_read_;
    const std::string_view after_first_line = unread_;
    if (!parse_cells(strip_trailing_comment(line, section))) {
      if (section == Section::kData) {
        fail(cells_.size(),
             "a quote is not closed, or text follows the closing quote. Inside a quoted cell, write each "
             "quote twice");
      }
      // The line is a title with a stray quote. Give back the lines that were read in search of its end.
      unread_ = after_first_line;
      lines_read_ = row_line_number_;
      cells_ = {std::string(line)};
    }
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  }
  return cells_;
}

std::string_view TableReader::read_line() {
  ++lines_read_;
  return pop_line(unread_);
}

// A # after a space or a tab starts a comment, unless the # is inside quotes or more cells follow it. The
// preamble, which is the text above the data, may have comments that are prose with commas. So there, more
// cells follow only if the separator comes directly after the #, as in the header `flow #,size`.
std::string_view TableReader::strip_trailing_comment(std::string_view line, Section section) const {
  const std::size_t space = std::min(line.find(" #"), line.find("\t#"));
  if (space == std::string_view::npos || !starts_comment(line.substr(space + 1))) return line;
  const std::string_view before_comment = line.substr(0, space);
  const bool is_inside_quotes = std::ranges::count(before_comment, '"') % 2 != 0;
  if (is_inside_quotes) return line;
  if (separator_ == ' ') return before_comment;
  const std::size_t next_separator = line.substr(space + 2).find(separator_);
  const bool has_more_cells =
      section == Section::kPreamble ? next_separator == 0 : next_separator != std::string_view::npos;
  return has_more_cells ? line : before_comment;
}

// A row of several lines must follow RFC 4180 strictly. Otherwise a stray quote could turn the rows after it
// into one cell.
bool TableReader::parse_cells(std::string_view first_line) {
  CsvRowParser single_line(separator_, CsvRowParser::Quoting::kLenient, cells_);
  if (single_line.feed_line(first_line) && single_line.is_complete()) return true;

  CsvRowParser multi_line(separator_, CsvRowParser::Quoting::kStrict, cells_);
  bool is_valid = multi_line.feed_line(first_line);
  while (is_valid && !multi_line.is_complete() && !unread_.empty())
    is_valid = multi_line.feed_line(read_line());
  return is_valid && multi_line.is_complete();
}

}  // namespace verbatim::study
