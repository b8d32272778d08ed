// The report of a sweep.
#include <fmt/core.h>

#include <algorithm>

#include "study/report/html.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

using html::element;

constexpr std::size_t kMostBars = 48;
constexpr std::size_t kMostLines = 14;
constexpr std::size_t kMostRows = 500;
constexpr std::size_t kMostExplained = 24;
constexpr std::size_t kRoomForRuns = 6 << 20;

// All of them in their own order, or else the best.
std::vector<Standing> shown(const Sweep& sweep, std::size_t most) {
  std::vector<Standing> all = ranking(sweep);
  all.resize(std::min(all.size(), most));
  std::ranges::sort(all, {}, &Standing::choice);
  return all;
}

// A bar's colour is that of its value on the last axis.
std::string bars(const Sweep& sweep) {
  std::vector<html::Bar> bars;
  for (const Standing& standing : shown(sweep, kMostBars)) {
    bars.push_back({sweep.choices[standing.choice].label(),
                    sweep.axes.size() > 1 ? standing.choice % sweep.axes.back().values.size() : 0,
                    standing.mean, standing.least, standing.most,
                    standing.passed < standing.runs
                        ? fmt::format("({} of {} fail)", standing.runs - standing.passed, standing.runs)
                        : ""});
  }
  const Criterion& criterion = sweep.criterion;
  return html::bar_chart(
      fmt::format(
          "{}: the mean and the range over seeds; {} is better{}", criterion.name,
          criterion.more_is_better ? "more" : "less",
          bars.size() < sweep.choices.size() ? fmt::format(". The best {} choices", bars.size()) : ""),
      bars, [&](double value) { return value == 0 ? "0" : show(value, criterion.unit); });
}

std::string distributions(const Sweep& sweep) {
  std::vector<html::Series> series;
  for (const Standing& standing : shown(sweep, kMostLines)) {
    if (standing.worst != nullptr && standing.worst->outcome && !standing.worst->outcome->quantiles.empty())
      series.push_back(
          html::distribution(sweep.choices[standing.choice].label(), standing.worst->outcome->quantiles));
  }
  return series.empty() ? "" : html::distribution_chart(series);
}

std::string symptoms(const Sweep& sweep) {
  using enum Metric;
  std::vector<Row> rows{{"mean of"}};
  const std::vector<Standing> choices = shown(sweep, kMostLines);
  for (const Standing& standing : choices) rows.push_back({sweep.choices[standing.choice].label()});
  for (const Metric metric : {kQueuePeak, kPfcPauses, kEcnMarks, kDrops}) {
    const MetricInfo& about = info(metric);
    const std::vector<Standing> all =
        standings(sweep, {"", fmt::format("{}{}", about.name, about.suffix), about.unit, false});
    rows[0].emplace_back(about.name);
    for (std::size_t row = 1; const Standing& standing : choices) {
      const std::optional<double>& mean = all[standing.choice].mean;
      rows[row++].push_back(mean ? show(mean, about.unit) : "-");
    }
  }
  return html::figure("Signs of congestion", html::table(rows, "<>>>>"));
}

std::string explanations(const Sweep& sweep) {
  const std::vector<Standing> all = ranking(sweep);
  std::string text = element("h2", "Causes") +
                     element("p", "Of each choice's worst seed, from the best choice on.", "quiet");
  for (std::size_t place = 0; place < all.size(); ++place) {
    // The best and the worst tell most.
    const Point* point = all[place].worst;
    if (point == nullptr || !point->outcome ||
        (place >= kMostExplained / 2 && place + kMostExplained / 2 < all.size()))
      continue;
    const Abstract& outcome = *point->outcome;
    Row sentences = outcome.causes;
    if (outcome.status != kPass)
      sentences.insert(sentences.begin(), fmt::format("It does not pass: {}.", outcome.reasons));
    text += element("h3", fmt::format("{}. {} (seed {})", place + 1, sweep.choices[point->choice].label(),
                                      point->seed)) +
            html::list(sentences);
    if (std::error_code ignored; outcome.digest.empty() || !exists(sweep.file(*point, ".html"), ignored))
      continue;
    const std::string page = read_text_file(sweep.file(*point, ".html"), "--out");
    text += text.size() + page.size() < kRoomForRuns
                ? html::details("This run's whole report", std::string(html::body_of(page)))
                : element("p", fmt::format("Its report is runs/{}.html.", point->name), "quiet");
  }
  return text;
}

}  // namespace

std::string to_html(const Sweep& sweep) {
  const bool passed = std::ranges::all_of(
      sweep.points, [](const Point& point) { return point.outcome && point.outcome->status == kPass; });
  std::vector<Row> rows = ranking_rows(sweep);
  const bool cut = rows.size() > kMostRows + 1;
  rows.resize(std::min(rows.size(), kMostRows + 1));
  std::string body = element("p", describe_outcome(sweep), passed ? "verdict pass" : "verdict");
  body += "<div class=\"charts\">\n" + bars(sweep) + distributions(sweep) + symptoms(sweep) + "</div>\n";
  body += explanations(sweep) + element("h2", "Ranking") + html::table(rows, ranking_alignment(sweep));
  if (cut)
    body += element("p", fmt::format("These are the best {}; results.csv has all.", kMostRows), "quiet");
  body +=
      element("h2", "To repeat it") + element("pre", sweep.replay) +
      html::details("The first choice's scenario, with every default", element("pre", sweep.scenario_text));
  return html::page(sweep.title, body);
}

}  // namespace verbatim::study
