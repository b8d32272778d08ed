#include "study/input/formats/hpcc_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/document.hpp"
#include "study/input/formats/flow_files.hpp"
#include "study/input/formats/titles.hpp"
#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/numbers.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Returns each file node's number in the topology.
std::vector<fabric::NodeId> read_nodes(Lines& lines, std::uint64_t nodes, std::uint64_t switches,
                                       TopologyFile& result) {
  std::vector<bool> is_switch(nodes);
  for (std::uint64_t seen = 0; seen < switches;) {
    const auto& fields = lines.next();
    seen += fields.size();
    if (fields.empty() || seen > switches)
      lines.fail(fmt::format("expected the numbers of {} switches, as the first line counts", switches));
    for (const std::string_view field : fields) {
      const std::uint64_t node = parse_integer(field, 0, nodes - 1);
      if (is_switch[node]) lines.fail(fmt::format("switch {} is listed twice. Remove one", node));
      is_switch[node] = true;
    }
  }
  result.topology.hosts = static_cast<std::uint32_t>(nodes - switches);
  if (switches > 0) result.topology.tiers = {{"switch", static_cast<std::uint32_t>(switches)}};
  std::vector<fabric::NodeId> numbers;
  fabric::NodeId next_host = 0;
  fabric::NodeId next_switch = result.topology.hosts;
  for (const bool node_is_switch : is_switch) {
    numbers.push_back(node_is_switch ? next_switch++ : next_host++);
    result.hosts.push_back(node_is_switch ? std::nullopt : std::optional(numbers.back()));
  }
  return numbers;
}

constexpr std::uint64_t kLongestPlausibleStartNs = 60'000'000'000;

// The last line that names so many columns, in a comment or not. Empty if there is none.
Cells find_flow_header(std::string_view heading, const std::string& file, std::size_t columns) {
  Cells header;
  Table rows(heading, file, ' ');
  for (Cells cells = rows.next_heading(); !cells.empty(); cells = rows.next_heading()) {
    cells = join_units(cells, ' ');
    if (cells.size() == columns && read_title(cells[0]).role == Role::kSource) header = cells;
  }
  return header;
}

}  // namespace

TopologyFile parse_hpcc_topology(const std::string& text, const std::string& file,
                                 std::vector<std::string>& notes) {
  Lines lines(text, file);
  TopologyFile result;
  try {
    lines.skip_heading();
    const auto header = lines.next(3, "nodes switches links");
    const std::uint64_t nodes = parse_integer(header[0], 2, kMostHosts);
    const std::uint64_t links = parse_integer(header[2], 1, kMostLinks);
    const std::vector<fabric::NodeId> numbers =
        read_nodes(lines, nodes, parse_integer(header[1], 0, nodes - 2), result);
    const std::string_view heading = lines.skip_heading();
    const std::string rate_unit = declared_unit(heading, Role::kRate, "");
    const std::string delay_unit = declared_unit(heading, Role::kDelay, "");
    std::vector<bool> attached(nodes);
    while (result.topology.links.size() < links) {
      const auto& fields = lines.next(5, "node node rate delay error_rate");
      const std::uint64_t a = parse_integer(fields[0], 0, nodes - 1);
      const std::uint64_t b = parse_integer(fields[1], 0, nodes - 1);
      if (a == b) lines.fail(fmt::format("the link joins node {} to itself. Correct one end", a));
      for (const std::uint64_t node : {a, b}) {
        if (result.hosts[node] && attached[node]) {
          lines.fail(fmt::format(
              "node {} is a host, and already has a link. List it as a switch, or remove a link", node));
        }
        attached[node] = true;
      }
      result.topology.links.push_back(
          {numbers[a],
           numbers[b],
           {parse_rate(with_unit(fields[2], rate_unit)), parse_time(with_unit(fields[3], delay_unit)),
            parse_probability(fields[4])}});
    }
    for (std::size_t node = 0; node < nodes; ++node) {
      if (result.hosts[node] && !attached[node]) {
        lines.fail(fmt::format(
            "the {} counted links end here, and node {} has none. Add one, or correct the first line", links,
            node));
      }
    }
  } catch (const ValueError& error) {
    lines.fail(error.what());
  }
  lines.note_rest("links", notes);
  return result;
}

std::vector<workloads::Flow> parse_hpcc_flows(const std::string& text, const std::string& file,
                                              const HostNumbers& hosts, std::vector<std::string>& notes) {
  Lines lines(text, file);
  const auto host = [&](std::string_view field) {
    const std::uint64_t node = parse_integer(field);
    const auto number = node < hosts.size() ? hosts[node] : std::nullopt;
    if (!number)
      lines.fail(
          fmt::format("node {} is not a host. Use a host among nodes 0 to {}", node, hosts.size() - 1));
    return *number;
  };
  std::vector<workloads::Flow> flows;
  std::size_t column = 0;
  try {
    lines.skip_heading();
    const std::uint64_t count = parse_integer(lines.next(1, "number_of_flows")[0], 1, kMostFlows);
    const std::string_view heading = lines.skip_heading();
    // Some generators leave out the port. RoCEv2 has one destination port, so it is not used.
    const bool has_port = Lines(lines).next().size() != 5;
    const std::size_t size = has_port ? 4 : 3;
    const Cells header = find_flow_header(heading, file, size + 2);
    const auto unit_of = [&](std::size_t index, Role role, std::string_view usual) {
      const std::string unit = header.empty() ? "" : unit_in_title(header[index], role);
      return unit.empty() ? declared_unit(heading, role, usual) : unit;
    };
    const std::string size_unit = unit_of(size, Role::kSize, "B");
    const std::string start_unit = unit_of(size + 1, Role::kStart, "s");
    NumberReader numbers(Table(std::string_view(text).substr(heading.size()), file, ' '), {size, size + 1});
    while (flows.size() < count) {
      const Fields& fields =
          lines.next(size + 2, has_port ? "source destination priority port bytes start_seconds"
                                        : "source destination priority bytes start_seconds");
      const auto field = [&](std::size_t index) { return fields[column = index]; };
      workloads::Flow& flow = flows.emplace_back();
      flow.source = host(field(0));
      flow.destination = host(field(1));
      flow.priority = static_cast<std::uint8_t>(parse_integer(field(2), 0, 7));
      flow.bytes = parse_flow_size(numbers.plain(field(size), size, NumberReader::Kind::kSize, size_unit));
      flow.start_ns = to_nanoseconds(parse_time(numbers.plain(
          field(size + 1), size + 1, NumberReader::Kind::kTime, start_unit.empty() ? "s" : start_unit)));
      // HPCC's port is 100.
      if (!has_port && start_unit.empty() && fields[size] == "100" &&
          flow.start_ns >= kLongestPlausibleStartNs)
        throw ValueError(
            "this looks like a line of six columns that lacks its start. Add that, or give the start its "
            "unit");
      if (flows.back().source == flows.back().destination)
        lines.fail("the flow's two ends are one host. Correct one of them");
    }
  } catch (const ValueError& error) {
    lines.fail(fmt::format("{} (column {})", error.what(), column + 1));
  }
  lines.note_rest("flows", notes);
  return flows;
}

}  // namespace verbatim::study
