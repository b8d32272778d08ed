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
// The SVG path data of everything that is drawn in each shade.
using PathsByShade = std::array<std::string, html::kShadeCount>;

// The topology map draws each tier of nodes as a row of dots.
constexpr std::size_t kMaxTiers = 6;
constexpr std::size_t kMaxSwitchDotsPerRow = 16;
constexpr std::size_t kMaxHostDotsPerRow = 64;
constexpr std::size_t kMaxLabelsPerRow = 10;
constexpr int kRowSpacing = 110;
constexpr int kMapTopMargin = 34;
constexpr int kMapBottomMargin = 26;
constexpr std::size_t kMapLeftMargin = 36;
constexpr std::size_t kRowWidth = 1040;

// The first tier is the hosts. The switches follow, by their distance from the nearest host.
std::vector<std::vector<NodeId>> group_into_tiers(const fabric::Topology& topology) {
  std::vector<std::size_t> tier_of(topology.node_count(), kMaxTiers - 1);
  std::fill_n(tier_of.begin(), topology.hosts, 0);
  for (std::size_t pass = 1; pass < kMaxTiers; ++pass) {
    for (const auto& [first, second, spec] : topology.links) {
      tier_of[first] = std::min(tier_of[first], tier_of[second] + 1);
      tier_of[second] = std::min(tier_of[second], tier_of[first] + 1);
    }
  }
  std::vector<std::vector<NodeId>> tiers(kMaxTiers);
  for (NodeId node = 0; node < tier_of.size(); ++node) tiers[tier_of[node]].push_back(node);
  std::erase(tiers, std::vector<NodeId>());
  return tiers;
}

struct MapPoint {
  int x;
  int y;
  auto operator<=>(const MapPoint&) const = default;
};

// The line that stands for all cables between two dots.
struct MapEdge {
  MapPoint first;  // the smaller of the two
  MapPoint second;
  auto operator<=>(const MapEdge&) const = default;

  // An edge within one row is drawn as an arc.
  std::string svg_path() const {
    constexpr int kArcHeight = 50;
    if (first.y != second.y) return fmt::format("M{} {}L{} {}", first.x, first.y, second.x, second.y);
    return fmt::format("M{} {}Q{} {} {} {}", first.x, first.y, std::midpoint(first.x, second.x),
                       first.y - kArcHeight, second.x, second.y);
  }
};

// Where each node is drawn, with the hosts in the bottom row.
class MapLayout {
 public:
  explicit MapLayout(const fabric::Topology& topology) : positions_(topology.node_count()) {
    const std::vector<std::vector<NodeId>> tiers = group_into_tiers(topology);
    height_ = kMapTopMargin + kRowSpacing * (static_cast<int>(tiers.size()) - 1) + kMapBottomMargin;
    for (std::size_t tier = 0; tier < tiers.size(); ++tier) {
      const int y = height_ - kMapBottomMargin - kRowSpacing * static_cast<int>(tier);
      add_row(topology, tiers[tier], y, /*is_host_row=*/tier == 0);
    }
  }

  MapEdge edge_between(NodeId first, NodeId second) const {
    return {std::min(positions_[first], positions_[second]), std::max(positions_[first], positions_[second])};
  }
  const std::string& dots_svg() const { return dots_svg_; }
  int height() const { return height_; }
  bool has_merged_nodes() const { return has_merged_nodes_; }

 private:
  void add_row(const fabric::Topology& topology, const std::vector<NodeId>& nodes, int y, bool is_host_row) {
    const std::size_t dot_count =
        std::min(nodes.size(), is_host_row ? kMaxHostDotsPerRow : kMaxSwitchDotsPerRow);
    const std::size_t dots_per_label = (dot_count + kMaxLabelsPerRow - 1) / kMaxLabelsPerRow;
    const int radius = is_host_row ? 3 : 6;
    const int label_y = is_host_row ? y + 18 : y - 11;  // below a host, and above a switch
    if (dot_count < nodes.size()) has_merged_nodes_ = true;
    for (std::size_t dot = 0; dot < dot_count; ++dot) {
      // The row is divided into equal parts, and each dot is in the middle of its part.
      const int x = static_cast<int>(kMapLeftMargin + kRowWidth * (2 * dot + 1) / (2 * dot_count));
      const std::size_t first = nodes.size() * dot / dot_count;
      const std::size_t end = nodes.size() * (dot + 1) / dot_count;
      for (std::size_t i = first; i < end; ++i) positions_[nodes[i]] = {x, y};
      const std::string name = topology.name(nodes[first]);
      const std::string tooltip = end - first > 1 ? name + " to " + topology.name(nodes[end - 1]) : name;
      dots_svg_ += fmt::format(R"(<circle cx="{}" cy="{}" r="{}" fill="#24292f">{}</circle>)", x, y, radius,
                               html::element("title", tooltip));
      if (dot % dots_per_label == 0) dots_svg_ += html::svg_text(x, label_y, "middle", name);
    }
  }

  std::vector<MapPoint> positions_;  // by node
  std::string dots_svg_;
  int height_ = 0;
  bool has_merged_nodes_ = false;
};

// An edge gets the shade of its busiest cable. Darker edges are also drawn thicker.
std::string draw_loaded_edges(const MapLayout& layout, const fabric::Topology& topology,
                              const FabricStatistics& statistics) {
  std::map<MapEdge, double> loads;
  for (const auto& [first, second, spec] : topology.links) loads[layout.edge_between(first, second)] = 0;
  for (const LinkStatistics& link : statistics.links) {
    double& load = loads[layout.edge_between(link.from, link.to)];
    load = std::max(load, nanoseconds(link.busy_time) / std::max(nanoseconds(statistics.duration), 1.0));
  }
  PathsByShade paths;
  for (const auto& [edge, load] : loads) paths.at(html::shade_of(load)) += edge.svg_path();
  std::string content;
  for (std::size_t shade = 0; shade < paths.size(); ++shade) {
    if (paths[shade].empty()) continue;
    const double stroke_width = 1 + 0.15 * static_cast<double>(shade);
    content += fmt::format(R"(<path fill="none" stroke="{}" stroke-width="{:.1f}" d="{}"/>)",
                           html::shade_colour(shade), stroke_width, paths[shade]);
  }
  return content;
}

// Dashed lines for the cables that a fault took down. The result is empty if there are none.
std::string draw_outages(const MapLayout& layout, const Scenario& scenario) {
  std::string path;
  for (const Fault& fault : scenario.faults) {
    if (fault.kind != Fault::Kind::kOutage) continue;
    for (const std::size_t link : fault.links) {
      const auto& [first, second, spec] = scenario.cluster.topology.links[link];
      path += layout.edge_between(first, second).svg_path();
    }
  }
  if (path.empty()) return "";
  return fmt::format(R"(<path fill="none" stroke="#000" stroke-width="2.5" stroke-dasharray="6 5" d="{}"/>)",
                     path);
}

}  // namespace

std::string draw_topology_map(const Scenario& scenario, const FabricStatistics& statistics) {
  const fabric::Topology& topology = scenario.cluster.topology;
  const MapLayout layout(topology);
  const std::string outages = draw_outages(layout, scenario);
  const std::string content = draw_loaded_edges(layout, topology, statistics) + outages + layout.dots_svg();
  std::string caption = "The share of the run for which each cable's busier direction was sending.";
  if (layout.has_merged_nodes()) caption += " Neighbours are drawn as one, with their busiest cable.";
  if (!outages.empty()) caption += " A dashed cable was down for a time.";
  return html::figure("Load on the topology",
                      html::element("p", caption) +
                          html::svg(html::kFullWidth, layout.height(), "Topology", content) +
                          html::shade_legend(html::percent_label),
                      "wide");
}

std::string draw_traffic_matrix(const Scenario& scenario, const Result& result) {
  constexpr std::uint64_t kMaxCellsPerSide = 64;
  constexpr double kLeft = 110;
  constexpr double kTop = 22;
  constexpr double kSideLength = 320;
  constexpr int kHeight = 348;
  const std::uint64_t ranks = scenario.cluster.ranks();
  const std::uint64_t ranks_per_cell = (ranks + kMaxCellsPerSide - 1) / kMaxCellsPerSide;
  const std::uint64_t cells_per_side = (ranks + ranks_per_cell - 1) / ranks_per_cell;
  std::vector<double> cell_bytes(cells_per_side * cells_per_side);
  for (const FlowResult& flow : result.flows) {
    if (!flow.destination) continue;
    const std::uint64_t row = flow.source / ranks_per_cell;
    const std::uint64_t column = *flow.destination / ranks_per_cell;
    cell_bytes[row * cells_per_side + column] += static_cast<double>(flow.bytes);
  }
  const double max_bytes = std::ranges::max(cell_bytes);
  if (max_bytes == 0) return "";

  // Each cell is a unit square, and the whole matrix is then scaled.
  PathsByShade paths;
  for (std::size_t cell = 0; cell < cell_bytes.size(); ++cell) {
    if (cell_bytes[cell] == 0) continue;
    paths.at(html::shade_of(cell_bytes[cell] / max_bytes)) +=
        fmt::format("M{} {}h1v1h-1z", cell % cells_per_side, cell / cells_per_side);
  }
  std::string content =
      fmt::format(R"x(<g transform="translate({} {}) scale({})" shape-rendering="crispEdges">)x", kLeft, kTop,
                  kSideLength / static_cast<double>(cells_per_side));
  content += fmt::format(R"(<rect width="{0}" height="{0}" fill="#f6f8fa"/>)", cells_per_side);
  for (std::size_t shade = 0; shade < paths.size(); ++shade)
    content += fmt::format(R"(<path fill="{}" d="{}"/>)", html::shade_colour(shade), paths[shade]);
  content += "</g>";

  constexpr double kColumnLabelY = kTop - 8;
  constexpr double kRowLabelX = kLeft - 6;
  const std::string last_rank = std::to_string(ranks - 1);
  content += html::svg_text(kLeft, kColumnLabelY, "start", "to rank 0");
  content += html::svg_text(kLeft + kSideLength, kColumnLabelY, "end", last_rank);
  content += html::svg_text(kRowLabelX, kTop + 12, "end", "from rank 0");
  content += html::svg_text(kRowLabelX, kTop + kSideLength - 2, "end", last_rank);
  const std::string title = ranks_per_cell > 1
                                ? fmt::format("Bytes between groups of {} ranks", ranks_per_cell)
                                : "Bytes between ranks";
  return html::figure(
      title, html::svg(html::kHalfWidth, kHeight, "Traffic matrix", content) +
                 html::shade_legend([&](double fraction) { return format_size(fraction * max_bytes); }));
}

}  // namespace verbatim::study
