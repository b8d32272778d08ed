// Parses HPCC's topology file. This example has two hosts on one switch:
//
//   3 1 2                   the numbers of nodes, switches and links
//   2                       the nodes that are switches
//   0 2 100Gbps 0.001ms 0   a link: its two nodes, rate, delay and error rate
//   1 2 100Gbps 0.001ms 0
#include <fmt/core.h>

#include "study/input/formats/column_titles.hpp"
#include "study/input/formats/hpcc_files.hpp"
#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Returns one flag for each node. The list of switches may span several lines.
std::vector<bool> read_hpcc_switches(LineReader& lines, std::uint64_t node_count,
                                     std::uint64_t switch_count) {
  std::vector<bool> is_switch(node_count);
  std::uint64_t switches_read = 0;
  while (switches_read < switch_count) {
    const Tokens& tokens = lines.next_line();
    switches_read += tokens.size();
    if (tokens.empty() || switches_read > switch_count)
      lines.fail(
          fmt::format("expected the node numbers of {} switches, as the first line declares", switch_count));
    for (const std::string_view token : tokens) {
      const std::uint64_t node = parse_integer(token, 0, node_count - 1);
      if (is_switch[node]) lines.fail(fmt::format("switch {} is listed twice. Remove one", node));
      is_switch[node] = true;
    }
  }
  return is_switch;
}

// Numbers the hosts before the switches, as fabric::Topology requires. Returns the new number of each node.
std::vector<fabric::NodeId> renumber_hpcc_nodes(const std::vector<bool>& is_switch, HpccTopology& result) {
  const auto switch_count = static_cast<std::uint32_t>(std::ranges::count(is_switch, true));
  result.topology.hosts = static_cast<std::uint32_t>(is_switch.size()) - switch_count;
  if (switch_count > 0) result.topology.tiers = {{.name = "switch", .count = switch_count}};
  std::vector<fabric::NodeId> node_ids;
  fabric::NodeId next_host = 0;
  fabric::NodeId next_switch = result.topology.hosts;
  for (const bool node_is_switch : is_switch) {
    if (node_is_switch) {
      result.hosts.emplace_back(std::nullopt);
      node_ids.push_back(next_switch++);
    } else {
      result.hosts.emplace_back(next_host);
      node_ids.push_back(next_host++);
    }
  }
  return node_ids;
}

// Reads the links, and checks that each host has exactly one.
void read_hpcc_links(LineReader& lines, std::uint64_t link_count, const std::vector<fabric::NodeId>& node_ids,
                     HpccTopology& result) {
  const std::string_view preamble = lines.skip_preamble();
  const std::string rate_unit = find_unit_in_preamble(preamble, ColumnRole::kRate);
  const std::string delay_unit = find_unit_in_preamble(preamble, ColumnRole::kDelay);
  const auto is_host = [&](std::uint64_t node) { return result.hosts[node].has_value(); };
  std::vector<bool> has_link(node_ids.size());
  while (result.topology.links.size() < link_count) {
    const Tokens& tokens = lines.require_line(5, "node node rate delay error_rate");
    const std::uint64_t first = parse_integer(tokens[0], 0, node_ids.size() - 1);
    const std::uint64_t second = parse_integer(tokens[1], 0, node_ids.size() - 1);
    if (first == second) lines.fail(fmt::format("the link joins node {} to itself. Correct one end", first));
    for (const std::uint64_t node : {first, second}) {
      if (is_host(node) && has_link[node]) {
        lines.fail(fmt::format(
            "node {} is a host, and already has a link. List it as a switch, or remove a link", node));
      }
      has_link[node] = true;
    }
    const fabric::LinkSpec spec{.rate = parse_rate(with_default_unit(tokens[2], rate_unit)),
                                .delay = parse_time(with_default_unit(tokens[3], delay_unit)),
                                .loss = parse_probability(tokens[4])};
    result.topology.links.push_back({.a = node_ids[first], .b = node_ids[second], .spec = spec});
  }
  for (std::size_t node = 0; node < node_ids.size(); ++node) {
    if (is_host(node) && !has_link[node]) {
      lines.fail(fmt::format(
          "the {} declared links end here, and node {} has none. Add a link, or correct the first line",
          link_count, node));
    }
  }
}

}  // namespace

HpccTopology parse_hpcc_topology(const std::string& text, const std::string& file_name,
                                 std::vector<std::string>& notes) {
  constexpr std::uint64_t kMinHosts = 2;
  LineReader lines(text, file_name);
  HpccTopology result;
  try {
    lines.skip_preamble();
    const Tokens& counts = lines.require_line(3, "nodes switches links");
    const std::uint64_t node_count = parse_integer(counts[0], kMinHosts, kMaxHosts);
    const std::uint64_t link_count = parse_integer(counts[2], 1, kMaxTopologyLinks);
    const std::uint64_t switch_count = parse_integer(counts[1], 0, node_count - kMinHosts);
    const std::vector<bool> is_switch = read_hpcc_switches(lines, node_count, switch_count);
    const std::vector<fabric::NodeId> node_ids = renumber_hpcc_nodes(is_switch, result);
    read_hpcc_links(lines, link_count, node_ids, result);
  } catch (const ValueError& error) {
    lines.fail(error.what());
  }
  lines.note_ignored_lines("links", notes);
  return result;
}

}  // namespace verbatim::study
