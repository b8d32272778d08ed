// A table of flow sizes and their cumulative shares. It needs no header, so its first row says how it is laid
// out.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/titles.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

bool is_point(const Cells& cells) {
  return std::ranges::count_if(cells, is_number) >= 2 &&
         is_number(*std::ranges::find_if_not(cells, &std::string::empty));
}

// Whether the row above the first point is one too, with a bad cell, and so must not pass for a title.
bool is_damaged_point(const Cells& cells, const Cells& first_point, char separator, bool below_header) {
  if (cells.size() == 1) return below_header && is_number(cells[0]);  // elsewhere it is a mean
  if (separator != ' ') return std::ranges::any_of(cells, is_number);
  // Between blanks, "Figure 4" has two cells as well.
  return cells.size() == first_point.size() &&
         (is_number(cells[0]) ||
          (is_number(cells.back()) &&
           std::strtod(cells.back().c_str(), nullptr) <= std::strtod(first_point.back().c_str(), nullptr)));
}

struct SizeTable {
  Table rows;  // from the first point
  Cells first_point{};
  std::string heading{};  // the titles and comments above it
  Cells header{};         // the last line of those that is not a comment, or else the last
  std::size_t fitting_rows = 0;

  std::size_t width() const { return first_point.size(); }
  // Empty columns do not count.
  std::ptrdiff_t columns() const { return std::ssize(first_point) - std::ranges::count(first_point, ""); }
};

// Above the points may stand titles, a header, and the mean with which Homa's files begin.
SizeTable find_points(const std::string& text, const std::string& file, char separator) {
  SizeTable table{Table(text, file, separator)};
  bool has_header = false;
  Table ahead = table.rows;
  for (Cells cells = ahead.next_heading(); !cells.empty(); cells = ahead.next_heading()) {
    if (table.width() == 0 && !ahead.was_comment()) {
      Table below = ahead;
      const bool below_header =
          has_header && table.header.size() > 1 && read_title(table.header.back()).role == Role::kShare;
      if (is_point(cells)) {
        table.first_point = cells;
      } else if (const Cells& next = below.next_heading();
                 is_point(next) && !below.was_comment() &&
                 is_damaged_point(cells, next, separator, below_header)) {
        table.first_point = next;
      }
    }
    if (table.width() > 0) {
      table.fitting_rows +=
          static_cast<std::size_t>(!ahead.was_comment() && is_point(cells) && cells.size() == table.width());
      continue;
    }
    table.rows = ahead;
    for (const std::string& cell : cells) table.heading += cell + " ";
    table.heading += '\n';
    if (is_number(cells[0]) || (ahead.was_comment() && has_header)) continue;
    table.header = join_units(cells, separator);
    has_header = !ahead.was_comment();
  }
  return table;
}

struct SizeColumns {
  std::size_t size = 0;
  std::size_t share = 0;
  std::string unit{};
  bool named = false;
  bool in_percent = false;
};

SizeColumns find_columns(const SizeTable& table) {
  const auto first = std::ranges::find_if(table.first_point, is_number);
  SizeColumns columns{.size = static_cast<std::size_t>(first - table.first_point.begin()),
                      .share = table.width() - 1};
  std::vector<Title> titles;
  std::ranges::transform(table.header, std::back_inserter(titles), read_title);
  const auto size = std::ranges::find(titles, Role::kSize, &Title::role);
  const auto share = std::ranges::find(titles.rbegin(), titles.rend(), Role::kShare, &Title::role);
  if (titles.size() == table.width() && size != titles.end() && share != titles.rend()) {
    columns = {.size = static_cast<std::size_t>(size - titles.begin()),
               .share = static_cast<std::size_t>(titles.rend() - share - 1),
               .unit = size->unit,
               .named = true};
  }
  if (titles.size() == table.width()) {
    // A title such as "Sizes (Hadoop) 2019" may have as many cells as a header.
    const std::string unit = unit_in_title(table.header[columns.size], Role::kSize);
    if (share != titles.rend() || table.rows.separator() != ' ' || unit == unit_in_title(unit, Role::kSize))
      columns.unit = unit;
    columns.in_percent = table.header[columns.share].find('%') != std::string::npos;
  }
  try {
    if (columns.unit.empty()) columns.unit = declared_unit(table.heading, Role::kSize, "B");
  } catch (const ValueError& error) {
    table.rows.fail(error.what());
  }
  return columns;
}

class PointReader {
 public:
  PointReader(const SizeTable& table, const SizeColumns& columns, std::optional<std::uint64_t> unit_bytes)
      : columns_(columns),
        numbers_(table.rows, {columns.size, columns.share}),
        unit_bytes_(unit_bytes),
        // pFabric's files have a third column, and count packets.
        may_be_packets_(columns.unit == kPackets ||
                        (columns.unit.empty() && table.columns() == 3 && !columns.named)) {}

  double bytes(const std::string& cell) {
    const bool is_bare = begins_with_digit(cell.empty() ? "" : cell.substr(cell.size() - 1));
    if (is_bare && may_be_packets_ && !unit_bytes_) {
      throw ValueError(
          "such sizes often count packets, so their unit is needed. Give the workload `size_unit: 1460B` for "
          "packets of "
          "that size, or `size_unit: 1B` for bytes");
    }
    if (!unit_bytes_ || !is_bare)
      return static_cast<double>(
          parse_flow_size(numbers_.plain(cell, columns_.size, NumberReader::Kind::kSize, columns_.unit)));
    if (!columns_.unit.empty() && columns_.unit != kPackets &&
        parse_size("1" + columns_.unit) != *unit_bytes_)
      throw ValueError(fmt::format(
          "the file gives its sizes in {}, and `size_unit` says otherwise. Remove one", columns_.unit));
    const auto unit = static_cast<double>(*unit_bytes_);
    return std::round(unit * parse_number(numbers_.plain(cell, columns_.size, NumberReader::Kind::kSize, ""),
                                          0, kLargestFlow / unit));
  }

  double share(std::string_view cell) {
    if (cell.ends_with('%')) cell = trim(cell.substr(0, cell.size() - 1));
    return parse_number(numbers_.plain(cell, columns_.share, NumberReader::Kind::kShare, ""), 0, 100);
  }

 private:
  SizeColumns columns_;
  NumberReader numbers_;
  std::optional<std::uint64_t> unit_bytes_;
  bool may_be_packets_;
};

}  // namespace

workloads::SizeDistribution parse_size_distribution(const std::string& text, const std::string& file,
                                                    std::optional<std::uint64_t> unit_bytes) {
  std::vector<SizeTable> tables;
  tables.reserve(kSeparators.size());
  for (const char separator : kSeparators) tables.push_back(find_points(text, file, separator));
  const SizeTable& table = *std::ranges::max_element(tables, {}, &SizeTable::fitting_rows);
  Table rows = table.rows;
  if (table.width() == 0)
    rows.fail("no line has a size and a cumulative share. Write lines such as `30000 100`");
  const SizeColumns columns = find_columns(table);
  PointReader reader(table, columns, unit_bytes);

  workloads::SizeDistribution sizes;
  auto& points = sizes.points;
  for (const Cells* cells = &rows.next(); !cells->empty(); cells = &rows.next()) {
    if (cells->size() != table.width() || (table.columns() > 3 && !columns.named))
      rows.fail(fmt::format("expected a size and a cumulative share, but found {} field(s). Correct the line",
                            cells->size()));
    std::size_t column = columns.size;
    try {
      const double bytes = reader.bytes((*cells)[column]);
      column = columns.share;
      points.push_back({bytes, reader.share((*cells)[column])});
    } catch (const ValueError& error) {
      rows.fail(column, error.what());
    }
    if (points.size() > 1 &&
        (points.back().bytes < points.end()[-2].bytes || points.back().share < points.end()[-2].share))
      rows.fail("sizes and shares may only rise. Sort the lines, and make the shares cumulative");
  }
  const double whole = points.empty() ? 0 : points.back().share;
  if ((whole != 100 && (whole != 1 || columns.in_percent)) || points.back().bytes == 0)
    rows.fail(
        "the last line must have a size over 0, and a share of 100% or of 1. Write lines such as `30000 "
        "100`");
  for (auto& point : points) point.share /= whole;
  if (sizes.mean() < 1)
    rows.fail("the mean size is under one byte. Name the unit, as in the header `size (KB),cdf`");
  return sizes;
}

}  // namespace verbatim::study
