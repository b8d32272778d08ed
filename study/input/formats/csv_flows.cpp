// A table of flows, whose header names its columns.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <regex>

#include "study/input/formats/flow_ends.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/titles.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

struct Column {
  std::size_t index;
  std::string unit;
};

struct Header {
  Table rows;  // from the first that follows it
  Cells titles;
  std::vector<Title> meanings{};

  // The first of that role.
  std::optional<Column> find(Role role) const {
    const auto found = std::ranges::find(meanings, role, &Title::role);
    if (found == meanings.end()) return std::nullopt;
    return Column{static_cast<std::size_t>(found - meanings.begin()), found->unit};
  }
};

std::optional<Header> header_with(const FlowFile& file, char separator, bool in_comment) {
  Table rows(file.text, file.name, separator);
  for (int line = 0; line < kLongestTitle; line += rows.was_comment() && !in_comment ? 0 : 1) {
    const Cells titles = join_units(rows.next_heading(), separator);
    if (titles.empty()) break;
    if (rows.was_comment() != in_comment) continue;
    Header header{rows, titles};
    std::ranges::transform(titles, std::back_inserter(header.meanings), read_title);
    if (header.find(Role::kSource) && header.find(Role::kDestination) && header.find(Role::kSize))
      return header;
  }
  return std::nullopt;
}

// NumPy and gnuplot put the header in a comment.
Header find_header(const FlowFile& file) {
  for (const bool in_comment : {false, true}) {
    for (const char separator : kSeparators) {
      if (std::optional<Header> header = header_with(file, separator, in_comment)) return std::move(*header);
    }
  }
  Lines lines(file.text, file.name);
  lines.next();
  lines.fail(
      "the file has no header such as `src,dst,size,start,class`, nor does it begin as HPCC's and htsim's "
      "do. Add one");
}

// For the columns whose titles have none.
void take_units_from_above(Header& header, const FlowFile& file) try {
  std::string_view rest = file.text;
  for (std::uint32_t line = 1; line < header.rows.line(); ++line) take_first_line(rest);
  const std::string_view heading(file.text.data(), file.text.size() - rest.size());
  for (auto& [role, unit] : header.meanings) {
    if (unit.empty() && (role == Role::kSize || role == Role::kStart))
      unit = declared_unit(heading, role, "B");
  }
} catch (const ValueError& error) {
  header.rows.fail(error.what());
}

bool looks_like_time(const std::string& cell) {
  static const std::regex time(
      "[0-9][0-9.,]* ?(ps|ns|us|\u00b5s|\u03bcs|ms|s)|([0-9]{4}-[0-9]{2}-[0-9]{2}[ "
      "T])?[0-9]{1,2}:[0-9]{2}(:[0-9]{2}[0-9.,Z]*)?");
  return cell.size() < 40 && begins_with_digit(cell) && std::regex_match(cell, time);
}

[[noreturn]] void refuse_times(const Table& rows, std::size_t column, const std::string& title) {
  rows.fail(column,
            fmt::format(
                "the column '{}' looks like a time, and would be dropped. Call it `start` with its unit, as "
                "in `start (us)`, or remove it",
                title));
}

// Returns the columns that are not used.
std::vector<std::size_t> check_columns(const Header& header) {
  std::vector<std::size_t> unused;
  const bool has_start = header.find(Role::kStart).has_value();
  for (std::size_t index = 0; index < header.titles.size(); ++index) {
    const Role role = header.meanings[index].role;
    if (role <= Role::kClass) {
      if (header.find(role)->index != index)
        header.rows.fail(index, fmt::format("the column '{}' means the same as an earlier one. Remove one",
                                            header.titles[index]));
    } else if (role == Role::kOtherTime || (role == Role::kMeasuredTime && !has_start)) {
      refuse_times(header.rows, index, header.titles[index]);
    } else {
      unused.push_back(index);
    }
  }
  return unused;
}

class FlowTable {
 public:
  FlowTable(const Header& header, const FlowFile& file)
      : file_(file),
        rows_(header.rows),
        columns_{header.find(Role::kSource), header.find(Role::kDestination), header.find(Role::kSize),
                 header.find(Role::kStart), header.find(Role::kClass)},
        numbers_(rows_,
                 {column(Role::kSize)->index, column(Role::kStart).value_or(*column(Role::kSize)).index}),
        ends_(rows_, {column(Role::kSource)->index, column(Role::kDestination)->index}, file) {}

  Table& rows() { return rows_; }

  workloads::Flow read(const Cells& cells) {
    using Kind = NumberReader::Kind;
    workloads::Flow flow = file_.shape;
    take(cells, Role::kSource, [&](std::string_view cell, const Column&) { flow.source = ends_.rank(cell); });
    take(cells, Role::kDestination, [&](std::string_view cell, const Column&) {
      flow.destination = ends_.rank(cell);
      check_ends(flow);
    });
    take(cells, Role::kSize, [&](std::string_view cell, const Column& column) {
      flow.bytes = parse_flow_size(numbers_.plain(cell, column.index, Kind::kSize, column.unit));
    });
    take(cells, Role::kStart, [&](std::string_view cell, const Column& column) {
      if (!cell.empty())
        flow.start_ns +=
            to_nanoseconds(parse_time(numbers_.plain(cell, column.index, Kind::kTime, column.unit)));
    });
    take(cells, Role::kClass, [&](std::string_view cell, const Column&) {
      if (!cell.empty()) flow.priority = static_cast<std::uint8_t>(parse_integer(cell, 0, 7));
    });
    return flow;
  }

 private:
  const std::optional<Column>& column(Role role) const { return columns_.at(static_cast<std::size_t>(role)); }

  template <class Use>
  void take(const Cells& cells, Role role, Use use) {
    const std::optional<Column>& found = column(role);
    try {
      if (found) use(found->index < cells.size() ? cells[found->index] : std::string_view(), *found);
    } catch (const ValueError& error) {
      rows_.fail(found->index, error.what());
    }
  }

  const FlowFile& file_;
  Table rows_;
  std::array<std::optional<Column>, 5> columns_;  // by role
  NumberReader numbers_;
  FlowEnds ends_;
};

}  // namespace

std::vector<workloads::Flow> parse_csv_flows(const FlowFile& file) {
  Header header = find_header(file);
  take_units_from_above(header, file);
  const std::vector<std::size_t> unused = check_columns(header);
  if (header.rows.most_left() > kMostFlows)
    header.rows.fail(fmt::format("more than {} lines follow. Use fewer flows", kMostFlows));
  Cells names;
  for (const std::size_t index : unused) names.push_back("'" + header.titles[index] + "'");
  if (!names.empty())
    file.notes.push_back(fmt::format("{}: unused columns: {}", file.name, fmt::join(names, ", ")));

  const bool has_start = header.find(Role::kStart).has_value();
  FlowTable table(header, file);
  Table& rows = table.rows();
  std::vector<workloads::Flow> flows;
  for (const Cells* cells = &rows.next(); !cells->empty(); cells = &rows.next()) {
    if (cells->size() > header.titles.size()) {
      rows.fail(
          header.titles.size(),
          fmt::format("the row has {} fields, and the header {}. Put a number that holds a comma in quotes",
                      cells->size(), header.titles.size()));
    }
    for (const std::size_t index : unused) {
      if (!has_start && index < cells->size() && looks_like_time((*cells)[index]))
        refuse_times(rows, index, header.titles[index]);
    }
    flows.push_back(table.read(*cells));
  }
  if (flows.empty()) rows.fail("no row follows the header. Add a flow");
  return flows;
}

}  // namespace verbatim::study
