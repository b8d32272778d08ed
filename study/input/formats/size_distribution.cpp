// Each row of the file is a "point" of a cumulative distribution: a size, and the share of flows that are no
// larger. The file need not have a header, so the parser infers the separator and the columns from the data.
// It also accepts the files that were published with the Homa and pFabric transports.
#include "study/input/formats/size_distribution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "study/input/formats/column_titles.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/localized_numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// The file as it reads with one candidate separator.
struct SizeTable {
  TableReader rows;     // Positioned before the first row of data.
  Cells first_point{};  // The first valid row of data, which sets the layout. Empty if there is none.
  // The rows above the data: titles, comments, a header, and the mean size with which Homa's files start.
  std::string preamble{};
  // The last row of the preamble that is not a comment, or else the last comment.
  Cells header{};
  bool has_uncommented_header = false;
  // How many rows are points with the layout of the first. The separator with the highest count is chosen.
  std::size_t matching_rows = 0;

  std::size_t width() const { return first_point.size(); }
  std::ptrdiff_t nonempty_columns() const {
    return std::ssize(first_point) - std::ranges::count(first_point, "");
  }
};

// A point has at least two numbers, and its first nonempty cell is one of them.
bool is_cdf_point(const Cells& cells) {
  return std::ranges::count_if(cells, is_number) >= 2 &&
         is_number(*std::ranges::find_if_not(cells, &std::string::empty));
}

// Whether the row just above the first valid point is a point with a bad cell. Such a row must be reported,
// and not skipped as a title.
bool is_damaged_point(const Cells& cells, const Cells& next_point, const SizeTable& table) {
  if (cells.size() == 1) {
    // A lone number is Homa's mean size, unless it comes below a header.
    const bool is_below_header = table.has_uncommented_header && table.header.size() > 1 &&
                                 parse_column_title(table.header.back()).role == ColumnRole::kShare;
    return is_below_header && is_number(cells[0]);
  }
  if (table.rows.separator() != ' ') return std::ranges::any_of(cells, is_number);
  // Where spaces separate the cells, a title such as "Figure 4" also has two cells and a number. That number
  // can be a share only if it does not exceed the next share.
  if (cells.size() != next_point.size()) return false;
  const auto last_value = [](const Cells& row) { return std::strtod(row.back().c_str(), nullptr); };
  return is_number(cells[0]) || (is_number(cells.back()) && last_value(cells) <= last_value(next_point));
}

// If the data starts at the row `cells`, returns the first valid point. Otherwise returns no cells.
// `lookahead` must be positioned after that row.
Cells find_first_point(const Cells& cells, TableReader lookahead, const SizeTable& table) {
  if (lookahead.is_comment()) return {};
  if (is_cdf_point(cells)) return cells;
  const Cells& next = lookahead.next_preamble_row();
  if (is_cdf_point(next) && !lookahead.is_comment() && is_damaged_point(cells, next, table)) return next;
  return {};
}

// `rows` must be positioned after the row `cells`.
void add_preamble_row(SizeTable& table, const Cells& cells, const TableReader& rows) {
  table.rows = rows;
  for (const std::string& cell : cells) table.preamble += cell + " ";
  table.preamble += '\n';
  if (is_number(cells[0]) || (rows.is_comment() && table.has_uncommented_header)) return;
  table.header = attach_units_to_titles(cells, rows.separator());
  table.has_uncommented_header = !rows.is_comment();
}

SizeTable scan_size_table(const std::string& text, const std::string& file_name, char separator) {
  TableReader rows(text, file_name, separator);
  SizeTable table{.rows = rows};
  for (Cells cells = rows.next_preamble_row(); !cells.empty(); cells = rows.next_preamble_row()) {
    if (table.first_point.empty()) table.first_point = find_first_point(cells, rows, table);
    if (table.first_point.empty()) {
      add_preamble_row(table, cells, rows);
    } else if (!rows.is_comment() && is_cdf_point(cells) && cells.size() == table.width()) {
      ++table.matching_rows;
    }
  }
  return table;
}

SizeTable scan_with_best_separator(const std::string& text, const std::string& file_name) {
  std::vector<SizeTable> candidates;
  candidates.reserve(kCellSeparators.size());
  for (const char separator : kCellSeparators)
    candidates.push_back(scan_size_table(text, file_name, separator));
  return std::move(*std::ranges::max_element(candidates, {}, &SizeTable::matching_rows));
}

struct SizeColumns {
  std::size_t size = 0;
  std::size_t share = 0;
  std::string size_unit{};  // Empty unless the file gives a unit.
  bool are_named_by_header = false;
  bool is_share_in_percent = false;
};

// The header must have one title for each column.
void apply_size_header(const SizeTable& table, SizeColumns& columns) {
  std::optional<std::size_t> first_size;
  std::optional<std::size_t> last_share;
  for (std::size_t i = 0; i < table.header.size(); ++i) {
    const ColumnRole role = parse_column_title(table.header[i]).role;
    if (role == ColumnRole::kSize && !first_size) first_size = i;
    if (role == ColumnRole::kShare) last_share = i;
  }
  if (first_size && last_share) {
    columns.size = *first_size;
    columns.share = *last_share;
    columns.are_named_by_header = true;
  }
  // Where spaces separate the cells, a title such as "Sizes (Hadoop) 2019" may have as many cells as a
  // header. "Hadoop" must not be refused as a unit, so there only a known unit counts.
  const std::string unit = find_unit_in_title(table.header[columns.size], ColumnRole::kSize);
  const bool is_surely_header = last_share.has_value() || table.rows.separator() != ' ';
  const bool is_known_unit = unit == find_unit_in_title(unit, ColumnRole::kSize);
  if (is_surely_header || is_known_unit) columns.size_unit = unit;
  columns.is_share_in_percent = has_substring(table.header[columns.share], "%");
}

// Unless a header says otherwise, the size is the first number in a row and the share is the last cell.
SizeColumns find_size_columns(const SizeTable& table) {
  const auto first_number = std::ranges::find_if(table.first_point, is_number);
  SizeColumns columns{.size = static_cast<std::size_t>(first_number - table.first_point.begin()),
                      .share = table.width() - 1};
  if (table.header.size() == table.width()) apply_size_header(table, columns);
  if (!columns.size_unit.empty()) return columns;
  try {
    columns.size_unit = find_unit_in_preamble(table.preamble, ColumnRole::kSize, "B");
  } catch (const ValueError& error) {
    table.rows.fail(error.what());
  }
  return columns;
}

class CdfPointParser {
 public:
  CdfPointParser(const SizeTable& table, const SizeColumns& columns,
                 std::optional<std::uint64_t> size_unit_bytes)
      : columns_(columns),
        numbers_(table.rows, {columns.size, columns.share}),
        size_unit_bytes_(size_unit_bytes) {
    // pFabric's files have three unnamed columns, and count packets.
    const bool looks_like_pfabric =
        columns.size_unit.empty() && table.nonempty_columns() == 3 && !columns.are_named_by_header;
    may_count_packets_ = columns.size_unit == kPacketsUnit || looks_like_pfabric;
  }

  // `rows` is used to report a mistake.
  workloads::SizeDistribution::Point parse(const Cells& cells, const TableReader& rows) {
    std::size_t current_column = columns_.size;
    try {
      const double bytes = parse_bytes(cells[columns_.size]);
      current_column = columns_.share;
      return {.bytes = bytes, .cumulative_share = parse_share(cells[columns_.share])};
    } catch (const ValueError& error) {
      rows.fail(current_column, error.what());
    }
  }

 private:
  using Quantity = NumberNormalizer::Quantity;

  double parse_bytes(std::string_view cell) {
    const bool has_no_unit = ends_with_digit(cell);
    if (has_no_unit && size_unit_bytes_) return parse_in_workload_unit(cell);
    if (has_no_unit && may_count_packets_) {
      throw ValueError(
          "the sizes in a file of this form often count packets, so their unit is needed. Give the workload "
          "`size_unit: 1460B` for packets of that size, or `size_unit: 1B` for bytes");
    }
    const std::string size = numbers_.normalize(cell, columns_.size, Quantity::kSize, columns_.size_unit);
    return static_cast<double>(parse_flow_size(size));
  }

  double parse_in_workload_unit(std::string_view cell) {
    const std::string& file_unit = columns_.size_unit;
    if (!file_unit.empty() && file_unit != kPacketsUnit && parse_size("1" + file_unit) != *size_unit_bytes_) {
      throw ValueError(fmt::format(
          "the file gives its sizes in {}, but `size_unit` says otherwise. Remove one", file_unit));
    }
    const auto unit_bytes = static_cast<double>(*size_unit_bytes_);
    const std::string count = numbers_.normalize(cell, columns_.size, Quantity::kSize);
    return std::round(unit_bytes * parse_number(count, 0, kMaxFlowBytes / unit_bytes));
  }

  double parse_share(std::string_view cell) {
    if (cell.ends_with('%')) cell = trim(cell.substr(0, cell.size() - 1));
    return parse_number(numbers_.normalize(cell, columns_.share, Quantity::kShare), 0, 100);
  }

  SizeColumns columns_;
  NumberNormalizer numbers_;
  std::optional<std::uint64_t> size_unit_bytes_;
  bool may_count_packets_ = false;
};

}  // namespace

workloads::SizeDistribution parse_size_distribution(const std::string& text, const std::string& file_name,
                                                    std::optional<std::uint64_t> size_unit_bytes) {
  const SizeTable table = scan_with_best_separator(text, file_name);
  TableReader rows = table.rows;
  if (table.first_point.empty())
    rows.fail("no line has a size and a cumulative share. Write lines such as `30000 100`");
  const SizeColumns columns = find_size_columns(table);
  const bool has_too_many_columns = table.nonempty_columns() > 3 && !columns.are_named_by_header;
  CdfPointParser parser(table, columns, size_unit_bytes);

  workloads::SizeDistribution distribution;
  auto& points = distribution.points;
  for (const Cells* cells = &rows.next_row(); !cells->empty(); cells = &rows.next_row()) {
    if (cells->size() != table.width() || has_too_many_columns) {
      rows.fail(fmt::format("expected a size and a cumulative share, but found {} field(s). Correct the line",
                            cells->size()));
    }
    const auto point = parser.parse(*cells, rows);
    if (!points.empty() &&
        (point.bytes < points.back().bytes || point.cumulative_share < points.back().cumulative_share))
      rows.fail("sizes and shares must not decrease. Sort the lines, and make the shares cumulative");
    points.push_back(point);
  }

  const double total_share = points.empty() ? 0 : points.back().cumulative_share;
  const bool is_complete = total_share == 100 || (total_share == 1 && !columns.is_share_in_percent);
  if (!is_complete || points.back().bytes == 0) {
    rows.fail(
        "the last line must have a size over 0, and a share of 100% or of 1. Write lines such as `30000 "
        "100`");
  }
  for (auto& point : points) point.cumulative_share /= total_share;
  if (distribution.mean() < 1)
    rows.fail("the mean size is under one byte. Name the unit, as in the header `size (KB),cdf`");
  return distribution;
}

}  // namespace verbatim::study
