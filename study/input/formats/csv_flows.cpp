// Parses a table of flows whose header names its columns, such as `src,dst,size,start,class`. The columns may
// come in any order. `start` and `class` (the flow's priority) are optional, and columns with other titles
// are ignored. The "preamble" is the text above the data: titles, comments and the header.
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <regex>

#include "study/input/formats/column_titles.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/rank_names.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/localized_numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

struct CsvHeader {
  TableReader rows;  // Positioned after the header.
  Cells titles;
  std::vector<ColumnInfo> columns{};  // One for each title.

  // Returns the index of the first column with this role.
  std::optional<std::size_t> find(ColumnRole role) const {
    const auto column = std::ranges::find(columns, role, &ColumnInfo::role);
    if (column == columns.end()) return std::nullopt;
    return static_cast<std::size_t>(column - columns.begin());
  }
  bool has(ColumnRole role) const { return find(role).has_value(); }
};

// Searches the preamble, either its comments or its other lines, for a row that names the required columns.
std::optional<CsvHeader> search_csv_header(const FlowFile& file, char separator, bool in_comments) {
  TableReader rows(file.text, file.name, separator);
  int rows_searched = 0;
  while (rows_searched < kMaxPreambleLines) {
    const Cells titles = attach_units_to_titles(rows.next_preamble_row(), separator);
    if (titles.empty()) break;
    // Any number of comments may come before a header that is not itself a comment.
    if (in_comments || !rows.is_comment()) ++rows_searched;
    if (rows.is_comment() != in_comments) continue;
    CsvHeader header{.rows = rows, .titles = titles};
    std::ranges::transform(titles, std::back_inserter(header.columns), parse_column_title);
    if (header.has(ColumnRole::kSource) && header.has(ColumnRole::kDestination) &&
        header.has(ColumnRole::kSize))
      return header;
  }
  return std::nullopt;
}

CsvHeader find_csv_header(const FlowFile& file) {
  // Comments are searched too, because NumPy and gnuplot write the header as a comment.
  for (const bool in_comments : {false, true}) {
    for (const char separator : kCellSeparators) {
      if (std::optional<CsvHeader> header = search_csv_header(file, separator, in_comments))
        return std::move(*header);
    }
  }
  LineReader lines(file.text, file.name);
  lines.next_line();
  lines.fail(
      "the file has no header such as `src,dst,size,start,class`, and it is not in HPCC's or htsim's format. "
      "Add a header");
}

// Gives the size and start columns the units that the lines above the header declare, unless their titles
// have units.
void apply_preamble_units(CsvHeader& header, std::string_view text) {
  std::string_view from_header = text;
  for (std::uint32_t line = 1; line < header.rows.line_number(); ++line) pop_line(from_header);
  const std::string_view preamble = text.substr(0, text.size() - from_header.size());
  try {
    for (ColumnInfo& column : header.columns) {
      const bool needs_unit = column.role == ColumnRole::kSize || column.role == ColumnRole::kStart;
      if (needs_unit && column.unit.empty()) column.unit = find_unit_in_preamble(preamble, column.role, "B");
    }
  } catch (const ValueError& error) {
    header.rows.fail(error.what());
  }
}

// Matches a duration such as "500us", or a time of day with an optional date, such as "2024-03-01 12:30:05".
bool cell_looks_like_time(const std::string& cell) {
  constexpr std::size_t kMaxLength = 40;
  static const std::regex pattern(
      "[0-9][0-9.,]* ?(ps|ns|us|\u00b5s|\u03bcs|ms|s)|"
      "([0-9]{4}-[0-9]{2}-[0-9]{2}[ T])?[0-9]{1,2}:[0-9]{2}(:[0-9]{2}[0-9.,Z]*)?");
  return cell.size() < kMaxLength && starts_with_digit(cell) && std::regex_match(cell, pattern);
}

// A column of times may be the start times under an unusual title. Ignoring it would silently start all flows
// at once, so it is refused.
[[noreturn]] void fail_on_time_column(const TableReader& rows, std::size_t column, const std::string& title) {
  rows.fail(column, fmt::format("the column '{}' looks like a time, but it would be ignored. Call it `start` "
                                "with its unit, as in `start (us)`, or remove it",
                                title));
}

// Fails if two columns have the same role, or if a column of times would be ignored.
void check_csv_columns(const CsvHeader& header) {
  for (std::size_t i = 0; i < header.columns.size(); ++i) {
    const ColumnRole role = header.columns[i].role;
    if (is_flow_column(role) && header.find(role) != i) {
      header.rows.fail(
          i, fmt::format("the column '{}' means the same as an earlier one. Remove one", header.titles[i]));
    }
    const bool may_be_start = role == ColumnRole::kOtherTime ||
                              (role == ColumnRole::kMeasuredTime && !header.has(ColumnRole::kStart));
    if (may_be_start) fail_on_time_column(header.rows, i, header.titles[i]);
  }
}

void note_unused_columns(const CsvHeader& header, const FlowFile& file) {
  std::vector<std::string> titles;
  for (std::size_t i = 0; i < header.columns.size(); ++i) {
    if (!is_flow_column(header.columns[i].role)) titles.push_back("'" + header.titles[i] + "'");
  }
  if (!titles.empty())
    file.notes.push_back(fmt::format("{}: unused columns: {}", file.name, fmt::join(titles, ", ")));
}

// Reads the rows below the header.
class CsvFlowReader {
 public:
  CsvFlowReader(const CsvHeader& header, const FlowFile& file)
      : header_(header),
        file_(file),
        rows_(header.rows),
        source_column_(*header.find(ColumnRole::kSource)),
        destination_column_(*header.find(ColumnRole::kDestination)),
        size_column_(*header.find(ColumnRole::kSize)),
        start_column_(header.find(ColumnRole::kStart)),
        class_column_(header.find(ColumnRole::kClass)),
        numbers_(rows_, {size_column_, start_column_.value_or(size_column_)}),
        rank_names_(rows_, {source_column_, destination_column_}, file) {}

  std::vector<workloads::Flow> read_all() {
    std::vector<workloads::Flow> flows;
    for (const Cells* cells = &rows_.next_row(); !cells->empty(); cells = &rows_.next_row()) {
      check_row(*cells);
      flows.push_back(parse_row(*cells));
    }
    if (flows.empty()) rows_.fail("no row follows the header. Add a flow");
    return flows;
  }

 private:
  void check_row(const Cells& cells) const {
    const std::size_t width = header_.titles.size();
    if (cells.size() > width) {
      rows_.fail(width, fmt::format("the row has {} fields, but the header has {}. If a number contains a "
                                    "comma, put the number in quotes",
                                    cells.size(), width));
    }
    if (start_column_) return;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (!is_flow_column(header_.columns[i].role) && cell_looks_like_time(cells[i]))
        fail_on_time_column(rows_, i, header_.titles[i]);
    }
  }

  workloads::Flow parse_row(const Cells& cells) {
    using Quantity = NumberNormalizer::Quantity;
    std::size_t current_column = 0;  // For the error message.
    const auto cell = [&](std::size_t column) {
      current_column = column;
      return column < cells.size() ? std::string_view(cells[column]) : std::string_view();
    };
    const auto number = [&](std::size_t column, Quantity quantity) {
      return numbers_.normalize(cell(column), column, quantity, header_.columns[column].unit);
    };
    workloads::Flow flow = file_.default_flow;
    try {
      flow.source = rank_names_.rank_of(cell(source_column_));
      flow.destination = rank_names_.rank_of(cell(destination_column_));
      check_distinct_ends(flow);
      flow.bytes = parse_flow_size(number(size_column_, Quantity::kSize));
      if (start_column_ && !cell(*start_column_).empty())
        flow.start_ns += to_nanoseconds(parse_time(number(*start_column_, Quantity::kTime)));
      if (class_column_ && !cell(*class_column_).empty())
        flow.priority = static_cast<std::uint8_t>(parse_integer(cell(*class_column_), 0, kMaxFlowPriority));
    } catch (const ValueError& error) {
      rows_.fail(current_column, error.what());
    }
    return flow;
  }

  const CsvHeader& header_;
  const FlowFile& file_;
  TableReader rows_;
  std::size_t source_column_;
  std::size_t destination_column_;
  std::size_t size_column_;
  std::optional<std::size_t> start_column_;
  std::optional<std::size_t> class_column_;
  NumberNormalizer numbers_;
  RankNames rank_names_;
};

}  // namespace

std::vector<workloads::Flow> parse_csv_flows(const FlowFile& file) {
  CsvHeader header = find_csv_header(file);
  apply_preamble_units(header, file.text);
  check_csv_columns(header);
  if (header.rows.unread_line_count() > kMaxFlows)
    header.rows.fail(fmt::format("more than {} lines follow the header. Use fewer flows", kMaxFlows));
  note_unused_columns(header, file);
  return CsvFlowReader(header, file).read_all();
}

}  // namespace verbatim::study
