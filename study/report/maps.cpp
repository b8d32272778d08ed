#include "study/report/maps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "study/input/text/quantity.hpp"
#include "study/report/html.hpp"

namespace verbatim::study {
namespace {

using fabric::NodeId;

constexpr std::size_t kMostSwitchMarks = 16;
constexpr std::size_t kMostHostMarks = 64;
constexpr std::size_t kMostTiers = 6;
constexpr std::uint64_t kMostCells = 64;

// Hosts, and then switches by their distance from the nearest host.
std::vector<std::vector<NodeId>> rows_of(const fabric::Topology& topology) {
  std::vector<std::size_t> levels(topology.nodes(), kMostTiers - 1);
  std::fill_n(levels.begin(), topology.hosts, 0);
  for (std::size_t round = 1; round < kMostTiers; ++round) {
    for (const auto& [a, b, spec] : topology.links) {
      levels[a] = std::min(levels[a], levels[b] + 1);
      levels[b] = std::min(levels[b], levels[a] + 1);
    }
  }
  std::vector<std::vector<NodeId>> rows(kMostTiers);
  for (NodeId node = 0; node < levels.size(); ++node) rows[levels[node]].push_back(node);
  std::erase(rows, std::vector<NodeId>());
  return rows;
}

struct Layout {
  using Point = std::pair<int, int>;
  std::vector<Point> places;  // by node
  std::string marks;
  int height;
  bool merged = false;

  explicit Layout(const fabric::Topology& topology) : places(topology.nodes()) {
    const std::vector<std::vector<NodeId>> rows = rows_of(topology);
    height = 110 * static_cast<int>(rows.size()) - 50;
    for (int y = height - 26; const std::vector<NodeId>& row : rows) {
      const bool hosts = &row == rows.data();
      const std::size_t count = std::min(row.size(), hosts ? kMostHostMarks : kMostSwitchMarks);
      merged = merged || count < row.size();
      for (std::size_t mark = 0; mark < count; ++mark) {
        const int x = static_cast<int>(36 + 1040 * (2 * mark + 1) / (2 * count));
        const std::size_t first = row.size() * mark / count;
        const std::size_t end = row.size() * (mark + 1) / count;
        for (std::size_t at = first; at < end; ++at) places[row[at]] = {x, y};
        const std::string name = topology.name(row[first]);
        marks += fmt::format(
            R"(<circle cx="{}" cy="{}" r="{}" fill="#24292f">{}</circle>)", x, y, hosts ? 3 : 6,
            html::element("title", end - first > 1 ? name + " to " + topology.name(row[end - 1]) : name));
        if (mark % ((count + 9) / 10) == 0) marks += html::text_at(x, y + (hosts ? 18 : -11), "middle", name);
      }
      y -= 110;
    }
  }
  std::pair<Point, Point> ends(NodeId a, NodeId b) const { return std::minmax(places[a], places[b]); }
};

std::string path_between(const std::pair<Layout::Point, Layout::Point>& ends) {
  const auto [a, b] = ends;
  if (a.second != b.second) return fmt::format("M{} {}L{} {}", a.first, a.second, b.first, b.second);
  return fmt::format("M{} {}Q{} {} {} {}", a.first, a.second, std::midpoint(a.first, b.first), a.second - 50,
                     b.first, b.second);
}

}  // namespace

std::string topology_map(const Scenario& scenario, const TrafficView& view) {
  const fabric::Topology& topology = scenario.cluster.topology;
  const Layout layout(topology);
  std::map<std::pair<Layout::Point, Layout::Point>, double> loads;
  for (const auto& [a, b, spec] : topology.links) loads[layout.ends(a, b)] = 0;
  for (const LinkUse& link : view.links) {
    double& load = loads[layout.ends(link.from, link.to)];
    load = std::max(load, nanoseconds(link.busy) / std::max(nanoseconds(view.duration), 1.0));
  }
  std::array<std::string, html::kShades> paths;
  for (const auto& [ends, load] : loads)
    paths.at(static_cast<std::size_t>(html::shade_of(load))) += path_between(ends);
  std::string content;
  for (int step = 0; const std::string& path : paths) {
    if (!path.empty())
      content += fmt::format(R"(<path fill="none" stroke="{}" stroke-width="{:.1f}" d="{}"/>)",
                             html::shade(step), 1 + 0.15 * step, path);
    ++step;
  }
  std::string down;
  for (const Fault& fault : scenario.faults) {
    for (const std::size_t link :
         fault.kind == Fault::Kind::kOutage ? fault.links : std::vector<std::size_t>())
      down += path_between(layout.ends(topology.links[link].a, topology.links[link].b));
  }
  if (!down.empty())
    content += fmt::format(
        R"(<path fill="none" stroke="#000" stroke-width="2.5" stroke-dasharray="6 5" d="{}"/>)", down);
  const std::string remark =
      fmt::format("The share of the run for which each cable's busier direction was sending.{}{}",
                  layout.merged ? " Neighbours are drawn as one, with their busiest cable." : "",
                  down.empty() ? "" : " A dashed cable was down for a time.");
  return html::figure("Load on the topology",
                      html::element("p", remark) +
                          html::svg(1112, layout.height, "Topology", content + layout.marks) +
                          html::scale(html::percent_label),
                      "wide");
}

std::string traffic_matrix(const Scenario& scenario, const Result& result) {
  constexpr double kLeft = 110;
  constexpr double kTop = 22;
  constexpr double kSide = 320;
  const std::uint64_t ranks = scenario.cluster.ranks();
  const std::uint64_t group = (ranks + kMostCells - 1) / kMostCells;
  const std::uint64_t count = (ranks + group - 1) / group;
  std::vector<double> cells(count * count);
  for (const FlowResult& flow : result.flows) {
    if (flow.destination)
      cells[flow.source / group * count + *flow.destination / group] += static_cast<double>(flow.bytes);
  }
  const double most = std::ranges::max(cells);
  if (most == 0) return "";
  std::array<std::string, html::kShades> paths;
  for (std::size_t at = 0; at < cells.size(); ++at) {
    if (cells[at] > 0)
      paths.at(static_cast<std::size_t>(html::shade_of(cells[at] / most))) +=
          fmt::format("M{} {}h1v1h-1z", at % count, at / count);
  }
  std::string content = fmt::format(
      R"x(<g transform="translate({0} {1}) scale({2})" shape-rendering="crispEdges"><rect width="{3}" height="{3}" fill="#f6f8fa"/>)x",
      kLeft, kTop, kSide / static_cast<double>(count), count);
  for (int step = 0; const std::string& path : paths)
    content += fmt::format(R"(<path fill="{}" d="{}"/>)", html::shade(step++), path);
  const std::string last = std::to_string(ranks - 1);
  content += "</g>" + html::text_at(kLeft, 14, "start", "to rank 0") +
             html::text_at(kLeft + kSide, 14, "end", last) +
             html::text_at(kLeft - 6, kTop + 12, "end", "from rank 0") +
             html::text_at(kLeft - 6, kTop + kSide - 2, "end", last);
  return html::figure(
      group > 1 ? fmt::format("Bytes between groups of {} ranks", group) : "Bytes between ranks",
      html::svg(540, 348, "Traffic matrix", content) +
          html::scale([&](double share) { return show_size(share * most); }));
}

}  // namespace verbatim::study
