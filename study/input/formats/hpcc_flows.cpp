// Parses HPCC's flow file. This example has one flow:
//
//   1                       the number of flows
//   0 1 3 100 2000000 0.5   source, destination, priority, destination port, bytes, and start in seconds
#include <fmt/core.h>

#include "study/input/formats/column_titles.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/localized_numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// The columns of a flow's line. Some generators leave out the port. Verbatim ignores the port, since RoCEv2
// has only one destination port.
struct HpccFlowLayout {
  static constexpr std::size_t kSourceColumn = 0;
  static constexpr std::size_t kDestinationColumn = 1;
  static constexpr std::size_t kPriorityColumn = 2;
  static constexpr std::size_t kColumnsWithoutPort = 5;

  bool has_port = true;
  // A unit is empty unless the preamble (the text above the flows) declares it.
  std::string size_unit{};
  std::string start_unit{};

  std::size_t column_count() const { return kColumnsWithoutPort + (has_port ? 1 : 0); }
  std::size_t size_column() const { return column_count() - 2; }
  std::size_t start_column() const { return column_count() - 1; }
  std::string_view syntax() const {
    return has_port ? "source destination priority port bytes start_seconds"
                    : "source destination priority bytes start_seconds";
  }
};

// Returns the last line of the preamble that has a title for each column, or no cells if there is none.
Cells find_hpcc_header(std::string_view preamble, const std::string& file_name, std::size_t column_count) {
  Cells header;
  TableReader rows(preamble, file_name, ' ');
  for (Cells cells = rows.next_preamble_row(); !cells.empty(); cells = rows.next_preamble_row()) {
    cells = attach_units_to_titles(cells, ' ');
    if (cells.size() == column_count && parse_column_title(cells[0]).role == ColumnRole::kSource)
      header = cells;
  }
  return header;
}

// `lookahead` must be positioned before the first flow.
HpccFlowLayout detect_hpcc_layout(LineReader lookahead, std::string_view preamble,
                                  const std::string& file_name) {
  HpccFlowLayout layout{.has_port = lookahead.next_line().size() != HpccFlowLayout::kColumnsWithoutPort};
  const Cells header = find_hpcc_header(preamble, file_name, layout.column_count());
  const auto find_unit = [&](std::size_t column, ColumnRole role, std::string_view usual_unit) {
    const std::string unit = header.empty() ? "" : find_unit_in_title(header[column], role);
    return unit.empty() ? find_unit_in_preamble(preamble, role, usual_unit) : unit;
  };
  layout.size_unit = find_unit(layout.size_column(), ColumnRole::kSize, "B");
  layout.start_unit = find_unit(layout.start_column(), ColumnRole::kStart, "s");
  return layout;
}

// A line that lacks its start has five columns, like a line that lacks its port. It then reads as a flow
// whose size is HPCC's usual port, 100, and whose start is the intended size, taken as seconds. The threshold
// of one minute is arbitrary.
bool seems_to_lack_start(const HpccFlowLayout& layout, const Tokens& tokens, const workloads::Flow& flow) {
  constexpr std::uint64_t kImplausibleStartNs = 60'000'000'000;
  return !layout.has_port && layout.start_unit.empty() && tokens[layout.size_column()] == "100" &&
         flow.start_ns >= kImplausibleStartNs;
}

fabric::HostId parse_hpcc_host(std::string_view token, const HpccNodeMap& hosts, const LineReader& lines) {
  const std::uint64_t node = parse_integer(token);
  if (node >= hosts.size() || !hosts[node])
    lines.fail(fmt::format("node {} is not a host. Use a host among nodes 0 to {}", node, hosts.size() - 1));
  return *hosts[node];
}

}  // namespace

std::vector<workloads::Flow> parse_hpcc_flows(const std::string& text, const std::string& file_name,
                                              const HpccNodeMap& hosts, std::vector<std::string>& notes) {
  using Quantity = NumberNormalizer::Quantity;
  LineReader lines(text, file_name);
  std::vector<workloads::Flow> flows;
  std::size_t current_column = 0;  // For the error message.
  try {
    lines.skip_preamble();
    const std::uint64_t flow_count = parse_integer(lines.require_line(1, "number_of_flows")[0], 1, kMaxFlows);
    const std::string_view preamble = lines.skip_preamble();
    const HpccFlowLayout layout = detect_hpcc_layout(lines, preamble, file_name);
    const std::string start_unit = layout.start_unit.empty() ? "s" : layout.start_unit;
    const std::string_view flow_lines = std::string_view(text).substr(preamble.size());
    NumberNormalizer numbers(TableReader(flow_lines, file_name, ' '),
                             {layout.size_column(), layout.start_column()});

    while (flows.size() < flow_count) {
      const Tokens& tokens = lines.require_line(layout.column_count(), layout.syntax());
      const auto token = [&](std::size_t column) {
        current_column = column;
        return tokens[column];
      };
      const auto number = [&](std::size_t column, Quantity quantity, std::string_view unit) {
        return numbers.normalize(token(column), column, quantity, unit);
      };
      workloads::Flow& flow = flows.emplace_back();
      flow.source = parse_hpcc_host(token(HpccFlowLayout::kSourceColumn), hosts, lines);
      flow.destination = parse_hpcc_host(token(HpccFlowLayout::kDestinationColumn), hosts, lines);
      flow.priority = static_cast<std::uint8_t>(
          parse_integer(token(HpccFlowLayout::kPriorityColumn), 0, kMaxFlowPriority));
      flow.bytes = parse_flow_size(number(layout.size_column(), Quantity::kSize, layout.size_unit));
      flow.start_ns = to_nanoseconds(parse_time(number(layout.start_column(), Quantity::kTime, start_unit)));
      if (seems_to_lack_start(layout, tokens, flow)) {
        throw ValueError(
            "this looks like a line of six columns that lacks its start. Add the start, or declare its unit "
            "in a comment such as `# start in s`");
      }
      if (flow.source == flow.destination)
        lines.fail("the flow's source and destination are the same host. Correct one of them");
    }
  } catch (const ValueError& error) {
    lines.fail(fmt::format("{} (column {})", error.what(), current_column + 1));
  }
  lines.note_ignored_lines("flows", notes);
  return flows;
}

}  // namespace verbatim::study
