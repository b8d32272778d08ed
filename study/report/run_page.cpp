// Builds the HTML report of one run, which --report writes: its verdict, causes, findings, charts and tables.
#include <fmt/core.h>

#include <algorithm>

#include "study/input/document/secrets.hpp"
#include "study/input/text/quantity.hpp"
#include "study/report/html.hpp"
#include "study/report/maps.hpp"

namespace verbatim::study {
namespace {

using html::element;
using html::Series;

// These limits keep the page small and readable for a run of any size.
constexpr std::size_t kMaxQuantiles = 100;
constexpr std::size_t kMaxChartedLinks = 5;
constexpr std::size_t kMaxShownWorkloads = 14;
constexpr std::size_t kMaxShownFindings = 50;
constexpr std::size_t kMaxShownScenarioBytes = 256 << 10;

std::string gbps_label(double gbps) {
  return gbps >= 1e4 ? fmt::format("{:.4g} Tbps", gbps / 1e3) : fmt::format("{:.4g} Gbps", gbps);
}
std::string count_label(double count) { return fmt::format("{:.6g}", count); }

// Draws the charts of link rates, queue depths and blocked links over simulated time. The statistics divide
// the run into equal intervals, called bins, and each bin is one point of a line. A link is blocked while it
// is paused by PFC or has no credits.
class TimelineCharts {
 public:
  TimelineCharts(const fabric::Topology& topology, const FabricStatistics& statistics)
      : topology_(topology), statistics_(statistics) {}

  std::string draw(bool fabric_uses_credits) const {
    const auto gbps = [&](const LinkStatistics& link, std::size_t bin) {
      return fraction_of_bin(link.bins[bin].busy_ns, bin) * link.rate.bits_per_second() / 1e9;
    };
    const auto gbps_into_host = [&](const LinkStatistics& link, std::size_t bin) {
      return link.to < topology_.hosts ? gbps(link, bin) : 0;
    };
    const auto blocked_fraction = [&](const LinkStatistics& link, std::size_t bin) {
      return fraction_of_bin(link.bins[bin].blocked_ns, bin);
    };
    const auto queue_bytes = [](const LinkStatistics& link, std::size_t bin) {
      return link.bins[bin].queue_peak_bytes;
    };

    std::string charts =
        draw_chart("Rate of the busiest links", series_of_top_links(&LinkStatistics::busy_time, gbps),
                   gbps_label, "No link was used.");
    charts += draw_chart("Rate into all hosts",
                         series_of_sum("all hosts", &LinkStatistics::busy_time, gbps_into_host), gbps_label,
                         "No link was used.");
    charts += draw_chart("Depth of the deepest queues",
                         series_of_top_links(&LinkStatistics::queue_peak_bytes, queue_bytes), format_size,
                         "No packet had to wait behind another.");
    charts += draw_chart(fabric_uses_credits ? "Switch links that wait for credits" : "Links that are paused",
                         series_of_sum("links, on average", &LinkStatistics::blocked_time, blocked_fraction),
                         count_label, "No link was blocked.");
    return charts;
  }

 private:
  static std::string draw_chart(std::string_view title, const std::vector<Series>& series,
                                const html::LabelFormatter& y_label, std::string_view text_if_empty) {
    if (series.empty()) return html::figure(title, element("p", text_if_empty));
    return html::line_chart(title, series, html::time_label, y_label);
  }

  Time bin_offset(std::size_t bin) const { return statistics_.bin_width * static_cast<std::int64_t>(bin); }

  // The last bin is shorter than the others, because it ends with the run.
  double bin_length_ns(std::size_t bin) const {
    const Time length = std::min(statistics_.bin_width, statistics_.duration - bin_offset(bin));
    return std::max(nanoseconds(length), 1.0);
  }

  double fraction_of_bin(double time_ns, std::size_t bin) const {
    return std::min(time_ns / bin_length_ns(bin), 1.0);
  }

  // Plots `value_in_bin(bin)` at the middle of each bin.
  template <class Function>
  Series make_series(std::string name, Function value_in_bin) const {
    Series series{.name = std::move(name), .points = {}};
    for (std::size_t bin = 0; bin < statistics_.bin_count; ++bin) {
      const double middle_ns = nanoseconds(statistics_.start + bin_offset(bin)) + bin_length_ns(bin) / 2;
      series.points.emplace_back(std::max(middle_ns, 0.0), value_in_bin(bin));
    }
    return series;
  }

  // Plots `value(link, bin)` for each of the links whose member `total` is highest.
  template <class Total, class Function>
  std::vector<Series> series_of_top_links(Total LinkStatistics::*total, Function value) const {
    std::vector<const LinkStatistics*> links;
    for (const LinkStatistics& link : statistics_.links) {
      if (link.*total > Total{}) links.push_back(&link);
    }
    std::ranges::stable_sort(links, std::greater{}, total);
    links.resize(std::min(links.size(), kMaxChartedLinks));
    std::vector<Series> series;
    series.reserve(links.size());
    for (const LinkStatistics* link : links) {
      series.push_back(make_series(topology_.name(link->from) + " to " + topology_.name(link->to),
                                   [&](std::size_t bin) { return value(*link, bin); }));
    }
    return series;
  }

  // Plots the sum of `value(link, bin)` over all links. Returns no series if every link's member `total` is
  // zero.
  template <class Function>
  std::vector<Series> series_of_sum(std::string name, Time LinkStatistics::*total, Function value) const {
    if (std::ranges::all_of(statistics_.links,
                            [&](const LinkStatistics& link) { return link.*total == Time{}; }))
      return {};
    return {make_series(std::move(name), [&](std::size_t bin) {
      double sum = 0;
      for (const LinkStatistics& link : statistics_.links) sum += value(link, bin);
      return sum;
    })};
  }

  const fabric::Topology& topology_;
  const FabricStatistics& statistics_;
};

std::string draw_completion_times(const Result& result) {
  std::vector<Series> series;
  for (std::size_t i = 0; i < result.workloads.size() && series.size() < kMaxShownWorkloads; ++i) {
    const std::vector<double> times_ns = completion_quantiles(result, i);
    if (!times_ns.empty()) series.push_back(html::completion_cdf(result.workloads[i].name, times_ns));
  }
  return series.empty() ? "" : html::completion_cdf_chart(series);
}

// Has a column for the whole run, and one for each workload if there are several.
std::string html_metrics_table(const Result& result) {
  const std::size_t workload_columns =
      result.workloads.size() > 1 ? std::min(result.workloads.size(), kMaxShownWorkloads) : 0;
  std::vector<Row> rows{{"metric", "whole run"}};
  for (std::size_t workload = 0; workload < workload_columns; ++workload)
    rows[0].push_back(result.workloads[workload].name);
  for (std::size_t i = 0; i < kMetrics.size(); ++i) {
    const auto cell = [&](const Metrics& metrics) {
      return metrics.values.at(i) ? format_metric(metrics.values.at(i), kMetrics.at(i).unit) : "-";
    };
    Row& row = rows.emplace_back(Row{std::string(kMetrics.at(i).name), cell(result.metrics)});
    for (std::size_t workload = 0; workload < workload_columns; ++workload)
      row.push_back(cell(result.workloads[workload].metrics));
  }
  return html::table(rows, "<" + std::string(workload_columns + 1, '>'));
}

std::string html_findings_section(const Result& result) {
  if (result.findings.empty()) return "";
  std::string text;
  for (std::size_t i = 0; i < std::min(result.findings.size(), kMaxShownFindings); ++i)
    text += describe_finding(result.findings[i]);
  if (result.findings.size() > kMaxShownFindings)
    text += fmt::format("and {} more; --json writes them all\n", result.findings.size() - kMaxShownFindings);
  return element("h2", "Findings") + element("pre", text);
}

}  // namespace

std::string scenario_text(const Scenario& scenario) {
  std::string text = to_yaml(without_secrets(scenario.resolved_document));
  if (text.size() <= kMaxShownScenarioBytes) return text;
  return fmt::format("{}\n# The rest is left out. --json writes the whole scenario.\n",
                     text.substr(0, kMaxShownScenarioBytes));
}

std::vector<double> completion_quantiles(const Result& result, std::optional<std::size_t> workload) {
  std::vector<double> times_ns;
  for (const FlowResult& flow : result.flows) {
    const bool is_selected = !workload || *workload == flow.workload;
    if (is_selected && flow.completion_time) times_ns.push_back(nanoseconds(*flow.completion_time));
  }
  std::ranges::sort(times_ns);
  // Quantile i is the time by which (i + 1) / quantiles.size() of the flows had completed.
  std::vector<double> quantiles(std::min(times_ns.size(), kMaxQuantiles));
  for (std::size_t i = 0; i < quantiles.size(); ++i)
    quantiles[i] = times_ns[((i + 1) * times_ns.size() - 1) / quantiles.size()];
  return quantiles;
}

std::string to_html(const Report& report) {
  const Scenario& scenario = report.scenario;
  const Result& result = report.result;
  const FabricStatistics no_statistics;
  const FabricStatistics& statistics = result.fabric_statistics ? *result.fabric_statistics : no_statistics;

  std::string body =
      element("p", trim(describe_verdict(result)), result.status == kPass ? "verdict pass" : "verdict");
  body += element("p", describe_run(report), "quiet");
  if (!statistics.causes.empty()) body += element("h2", "Causes") + html::list(statistics.causes);
  body += html_findings_section(result);
  if (!result.expectations.empty())
    body += element("h2", "Expectations") + html::table(expectation_rows(result), "<><");
  if (!result.notes.empty()) body += element("h2", "Notes") + html::list(result.notes);

  body += "<div class=\"charts\">\n";
  body += TimelineCharts(scenario.cluster.topology, statistics)
              .draw(scenario.cluster.switches.kind->uses_credits);
  body += draw_completion_times(result);
  body += draw_traffic_matrix(scenario, result);
  body += draw_topology_map(scenario, statistics);
  body += "</div>\n";

  body += element("h2", "Figures") + html::details("Metrics", html_metrics_table(result));
  body += html::details("The slowest flows", html::table(slowest_flows(result), "<>>>>><"));
  body += element("h2", "To repeat this run") + element("pre", report.repeat_command);
  body += html::details("The scenario, with every default", element("pre", scenario_text(scenario)));
  return html::page(report.title, body);
}

}  // namespace verbatim::study
