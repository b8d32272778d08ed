// The report of one run.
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

constexpr std::size_t kMostQuantiles = 100;
constexpr std::size_t kMostLinks = 5;
constexpr std::size_t kMostWorkloadLines = 14;
constexpr std::size_t kMostFindings = 50;
constexpr std::size_t kLongestScenario = 256 << 10;

std::string gbps_label(double gbps) {
  return gbps >= 1e4 ? fmt::format("{:.4g} Tbps", gbps / 1e3) : fmt::format("{:.4g} Gbps", gbps);
}
std::string count_label(double count) { return fmt::format("{:.6g}", count); }

class Timelines {
 public:
  Timelines(const fabric::Topology& topology, const TrafficView& view) : topology_(topology), view_(view) {}

  std::string charts(bool credits) const {
    const auto rate = [&](const LinkUse& link, std::size_t at) {
      return share(link.bins[at].busy, at) * link.rate.bits_per_second() / 1e9;
    };
    const auto to_hosts = [&](const LinkUse& link, std::size_t at) {
      return link.to < topology_.hosts ? rate(link, at) : 0;
    };
    const auto held = [&](const LinkUse& link, std::size_t at) { return share(link.bins[at].held, at); };
    const auto queue = [](const LinkUse& link, std::size_t at) { return link.bins[at].queue_peak; };
    return chart("Rate of the busiest links", highest(&LinkUse::busy, rate), gbps_label,
                 "No link was used.") +
           chart("Rate into all hosts", total("all hosts", &LinkUse::busy, to_hosts), gbps_label,
                 "No link was used.") +
           chart("Depth of the deepest queues", highest(&LinkUse::queue_peak, queue), show_size,
                 "No packet had to wait behind another.") +
           chart(credits ? "Switch links that wait for credits" : "Links that are paused",
                 total("links, on average", &LinkUse::held, held), count_label, "No link was held up.");
  }

 private:
  static std::string chart(std::string_view title, const std::vector<Series>& series,
                           const html::Label& label, std::string_view otherwise) {
    return series.empty() ? html::figure(title, element("p", otherwise))
                          : html::line_chart(title, series, html::time_label, label);
  }

  Time offset(std::size_t at) const { return view_.bin * static_cast<std::int64_t>(at); }
  // The last bin ends with the run.
  double length_ns(std::size_t at) const {
    return std::max(nanoseconds(std::min(view_.bin, view_.duration - offset(at))), 1.0);
  }
  double share(double time_ns, std::size_t at) const { return std::min(time_ns / length_ns(at), 1.0); }

  template <class Value>
  Series over_time(std::string name, Value value) const {
    Series series{std::move(name), {}};
    for (std::size_t at = 0; at < view_.bins; ++at)
      series.points.emplace_back(std::max(nanoseconds(view_.start + offset(at)) + length_ns(at) / 2, 0.0),
                                 value(at));
    return series;
  }

  template <class Key, class Value>
  std::vector<Series> highest(Key LinkUse::*key, Value value) const {
    std::vector<const LinkUse*> links;
    for (const LinkUse& link : view_.links) {
      if (link.*key > Key{}) links.push_back(&link);
    }
    std::ranges::stable_sort(links, std::greater{}, key);
    links.resize(std::min(links.size(), kMostLinks));
    std::vector<Series> series;
    series.reserve(links.size());
    for (const LinkUse* link : links)
      series.push_back(over_time(topology_.name(link->from) + " to " + topology_.name(link->to),
                                 [&](std::size_t at) { return value(*link, at); }));
    return series;
  }

  template <class Value>
  std::vector<Series> total(std::string name, Time LinkUse::*key, Value value) const {
    if (std::ranges::all_of(view_.links, [&](const LinkUse& link) { return link.*key == Time{}; })) return {};
    return {over_time(std::move(name), [&](std::size_t at) {
      double sum = 0;
      for (const LinkUse& link : view_.links) sum += value(link, at);
      return sum;
    })};
  }

  const fabric::Topology& topology_;
  const TrafficView& view_;
};

std::string distributions(const Result& result) {
  std::vector<Series> series;
  for (std::size_t index = 0; index < result.workloads.size() && series.size() < kMostWorkloadLines;
       ++index) {
    if (const std::vector<double> times = completion_quantiles(result, index); !times.empty())
      series.push_back(html::distribution(result.workloads[index].name, times));
  }
  return series.empty() ? "" : html::distribution_chart(series);
}

std::string metrics_table(const Result& result) {
  const std::size_t shown =
      result.workloads.size() > 1 ? std::min(result.workloads.size(), kMostWorkloadLines) : 0;
  std::vector<Row> rows{{"metric", "whole run"}};
  for (std::size_t workload = 0; workload < shown; ++workload)
    rows[0].push_back(result.workloads[workload].name);
  for (std::size_t index = 0; index < kMetrics.size(); ++index) {
    const auto cell = [&](const Metrics& metrics) {
      return metrics.values.at(index) ? show(metrics.values.at(index), kMetrics.at(index).unit) : "-";
    };
    Row& row = rows.emplace_back(Row{std::string(kMetrics.at(index).name), cell(result.metrics)});
    for (std::size_t workload = 0; workload < shown; ++workload)
      row.push_back(cell(result.workloads[workload].metrics));
  }
  return html::table(rows, "<" + std::string(shown + 1, '>'));
}

std::string findings(const Result& result) {
  std::string text;
  for (std::size_t at = 0; at < std::min(result.findings.size(), kMostFindings); ++at)
    text += describe(result.findings[at]);
  if (result.findings.size() > kMostFindings)
    text += fmt::format("and {} more; --json has all\n", result.findings.size() - kMostFindings);
  return text.empty() ? "" : element("h2", "Findings") + element("pre", text);
}

}  // namespace

std::string scenario_text(const Scenario& scenario) {
  const std::string text = to_yaml(without_secrets(scenario.resolved));
  return text.size() <= kLongestScenario
             ? text
             : fmt::format("{}\n# cut short here; --json has all\n", text.substr(0, kLongestScenario));
}

std::vector<double> completion_quantiles(const Result& result, std::optional<std::size_t> workload) {
  std::vector<double> times;
  for (const FlowResult& flow : result.flows) {
    if (flow.completion_time && workload.value_or(flow.workload) == flow.workload)
      times.push_back(nanoseconds(*flow.completion_time));
  }
  std::ranges::sort(times);
  std::vector<double> quantiles(std::min(times.size(), kMostQuantiles));
  for (std::size_t at = 0; at < quantiles.size(); ++at)
    quantiles[at] = times[((at + 1) * times.size() - 1) / quantiles.size()];
  return quantiles;
}

std::string to_html(const Report& report) {
  const auto& [scenario, result, title, replay, options] = report;
  const TrafficView none;
  const TrafficView& view = result.view ? *result.view : none;
  std::string body =
      element("p", trim(describe_verdict(result)), result.status == kPass ? "verdict pass" : "verdict");
  body += element("p", describe_run(report), "quiet");
  if (!view.causes.empty()) body += element("h2", "Causes") + html::list(view.causes);
  body += findings(result);
  if (!result.expectations.empty())
    body += element("h2", "Expectations") + html::table(expectation_rows(result), "<><");
  if (!result.notes.empty()) body += element("h2", "Notes") + html::list(result.notes);
  body += "<div class=\"charts\">\n" +
          Timelines(scenario.cluster.topology, view).charts(scenario.cluster.switches.kind->uses_credits) +
          distributions(result) + traffic_matrix(scenario, result) + topology_map(scenario, view) +
          "</div>\n";
  body += element("h2", "Figures") + html::details("Metrics", metrics_table(result));
  body += html::details("The slowest flows", html::table(slowest_flows(result), "<>>>>><"));
  body += element("h2", "To repeat it") + element("pre", replay) +
          html::details("The scenario, with every default", element("pre", scenario_text(scenario)));
  return html::page(title, body);
}

}  // namespace verbatim::study
