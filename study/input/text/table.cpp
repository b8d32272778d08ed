// The only file that sees libcsv.
#include "study/input/text/table.hpp"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/document.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// A spreadsheet's error values begin with # too.
bool begins_comment(std::string_view text) {
  constexpr std::array<std::string_view, 7> kErrors{"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                                    "#NUM!",   "#REF!", "#VALUE!"};
  return text.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](std::string_view error) { return text.starts_with(error); });
}

// Reads one row, a line at a time.
class RowParser {
 public:
  RowParser(char separator, bool strict, Cells& cells) : separator_(separator), cells_(cells) {
    cells_.clear();
    csv_init(&parser_, strict ? CSV_STRICT : 0);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  // False if its quotes are misplaced.
  bool add(std::string_view text) {
    std::string line = std::string(text) + '\n';
    if (separator_ == ' ') std::ranges::replace(line, '\t', ' ');
    return csv_parse(&parser_, line.data(), line.size(), &add_cell, &end_row, this) == line.size();
  }
  bool has_ended() const { return has_ended_; }

 private:
  static void add_cell(void* text, std::size_t size, void* self) {
    auto& row = *static_cast<RowParser*>(self);
    const std::string_view cell = trim({static_cast<const char*>(text), size});
    if (!cell.empty() || row.separator_ != ' ') row.cells_.emplace_back(cell);
  }
  static void end_row(int /*letter*/, void* self) { static_cast<RowParser*>(self)->has_ended_ = true; }

  csv_parser parser_{};
  char separator_;
  Cells& cells_;
  bool has_ended_ = false;
};

}  // namespace

Table::Table(std::string_view text, const std::string& file, char separator)
    : rest_(text), file_(&file), separator_(separator) {}

void Table::fail(const std::string& message) const {
  throw InputError(fmt::format("{}:{}", *file_, row_line_), message);
}

void Table::fail(std::size_t column, const std::string& message) const {
  fail(fmt::format("{} (column {})", message, column + 1));
}

std::size_t Table::most_left() const { return count_lines(rest_); }

std::string_view Table::take_line() {
  ++lines_taken_;
  return take_first_line(rest_);
}

// A cell may hold a # of its own.
std::string_view Table::without_comment(std::string_view line, bool is_heading) const {
  const std::size_t mark = std::min(line.find(" #"), line.find("\t#"));
  if (mark == std::string_view::npos || !begins_comment(line.substr(mark + 1)) ||
      std::ranges::count(line.substr(0, mark), '"') % 2 != 0)
    return line;
  const std::string_view comment = line.substr(mark + 2);
  const bool has_more_cells =
      separator_ != ' ' &&
      (is_heading ? comment.starts_with(separator_) : comment.find(separator_) != std::string_view::npos);
  return has_more_cells ? line : line.substr(0, mark);
}

// A row of several lines is held strictly to RFC 4180, or a stray quote could swallow the rows after it.
bool Table::read_lines(std::string_view first) {
  if (RowParser single(separator_, false, cells_); single.add(first) && single.has_ended()) return true;
  RowParser several(separator_, true, cells_);
  bool is_right = several.add(first);
  while (is_right && !several.has_ended() && !rest_.empty()) is_right = several.add(take_line());
  return is_right && several.has_ended();
}

const Cells& Table::read_row(bool is_heading) {
  for (cells_.clear(); cells_.empty() && !rest_.empty();) {
    std::string_view line = take_line();
    was_comment_ = begins_comment(trim(line));
    if (was_comment_ && !is_heading) continue;
    if (was_comment_) line.remove_prefix(line.find('#') + 1);
    if (trim(line).empty()) continue;
    row_line_ = lines_taken_;
    const std::string_view after = rest_;
    if (!read_lines(without_comment(line, is_heading))) {
      if (!is_heading)
        fail(cells_.size(),
             "a quote is not closed, or has text behind it. Write a quote inside quotes twice");
      rest_ = after;
      lines_taken_ = row_line_;
      cells_ = {std::string(line)};
    }
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  }
  return cells_;
}

const Cells& Table::next() { return read_row(false); }
const Cells& Table::next_heading() { return read_row(true); }

}  // namespace verbatim::study
