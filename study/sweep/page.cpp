// Writes a sweep's report.html. A "choice" takes one value from each --vary flag (an "axis"), and a "point"
// is one run: a choice with a seed.
#include <fmt/core.h>

#include <algorithm>

#include "study/report/html.hpp"
#include "study/sweep/ranking.hpp"
#include "study/sweep/sweep.hpp"

namespace verbatim::study {
namespace {

using html::element;

// How many choices each part of the page shows at most.
constexpr std::size_t kMaxBars = 48;
constexpr std::size_t kMaxLines = 14;
constexpr std::size_t kMaxRankingRows = 500;
constexpr std::size_t kMaxExplainedAtEachEnd = 12;  // of the ranking
// The reports of single runs are embedded in the page until they reach this size.
constexpr std::size_t kMaxEmbeddedBytes = 6 << 20;

// Returns the `max_count` best choices, in the order of the grid.
std::vector<ChoiceStats> best_choices(const Sweep& sweep, std::size_t max_count) {
  std::vector<ChoiceStats> best = rank_choices(sweep);
  best.resize(std::min(best.size(), max_count));
  std::ranges::sort(best, {}, &ChoiceStats::choice);
  return best;
}

// With several axes, bars that have the same value on the last axis have the same colour.
std::string ranking_chart(const Sweep& sweep) {
  std::vector<html::Bar> bars;
  for (const ChoiceStats& stats : best_choices(sweep, kMaxBars)) {
    const std::size_t failed_count = stats.run_count - stats.passed_count;
    bars.push_back(
        {.name = sweep.choices[stats.choice].label(),
         .colour_index = sweep.axes.size() > 1 ? stats.choice % sweep.axes.back().values.size() : 0,
         .mean = stats.mean,
         .min = stats.min,
         .max = stats.max,
         .remark = failed_count > 0 ? fmt::format("({} of {} fail)", failed_count, stats.run_count) : ""});
  }
  const RankingMetric& metric = sweep.ranking_metric;
  std::string title = fmt::format("{}: the mean and the range over seeds; {} is better", metric.name,
                                  metric.is_higher_better ? "more" : "less");
  if (bars.size() < sweep.choices.size()) title += fmt::format(". The best {} choices", bars.size());
  return html::bar_chart(title, bars,
                         [&](double value) { return value == 0 ? "0" : format_metric(value, metric.unit); });
}

// One line for the worst run of each choice.
std::string completion_time_chart(const Sweep& sweep) {
  std::vector<html::Series> series;
  for (const ChoiceStats& stats : best_choices(sweep, kMaxLines)) {
    if (stats.worst_run == nullptr) continue;
    const std::vector<double>& quantiles = stats.worst_run->summary->completion_quantiles;
    if (!quantiles.empty())
      series.push_back(html::completion_cdf(sweep.choices[stats.choice].label(), quantiles));
  }
  return series.empty() ? "" : html::completion_cdf_chart(series);
}

std::string congestion_table(const Sweep& sweep) {
  using enum Metric;
  std::vector<Row> rows{{"mean of"}};
  const std::vector<ChoiceStats> shown = best_choices(sweep, kMaxLines);
  for (const ChoiceStats& stats : shown) rows.push_back({sweep.choices[stats.choice].label()});
  for (const Metric metric : {kQueuePeak, kPfcPauses, kEcnMarks, kDrops}) {
    const MetricInfo& metric_info = study::metric_info(metric);
    const RankingMetric column{.name = {},
                               .column = fmt::format("{}{}", metric_info.name, metric_info.unit_suffix),
                               .unit = metric_info.unit};
    const std::vector<ChoiceStats> stats_by_choice = compute_choice_stats(sweep, column);
    rows[0].emplace_back(metric_info.name);
    for (std::size_t i = 0; i < shown.size(); ++i) {
      const std::optional<double>& mean = stats_by_choice[shown[i].choice].mean;
      rows[i + 1].push_back(mean ? format_metric(mean, metric_info.unit) : "-");
    }
  }
  return html::figure("Signs of congestion", html::table(rows, "<>>>>"));
}

// Explains the worst run of each choice. A long ranking is cut to its best and its worst choices.
std::string causes_section(const Sweep& sweep) {
  const std::vector<ChoiceStats> ranking = rank_choices(sweep);
  std::string text =
      element("h2", "Causes") +
      element("p", "Each choice is explained by its worst seed. The best choice comes first.", "quiet");
  for (std::size_t position = 0; position < ranking.size(); ++position) {
    const bool is_in_middle =
        position >= kMaxExplainedAtEachEnd && position + kMaxExplainedAtEachEnd < ranking.size();
    const SweepPoint* point = ranking[position].worst_run;
    if (point == nullptr || is_in_middle) continue;
    const RunSummary& summary = *point->summary;
    std::vector<std::string> sentences = summary.causes;
    if (summary.status != kPass)
      sentences.insert(sentences.begin(), fmt::format("It does not pass: {}.", summary.reasons));
    text += element("h3", fmt::format("{}. {} (seed {})", position + 1, sweep.choices[point->choice].label(),
                                      point->seed));
    text += html::list(sentences);

    const std::filesystem::path run_report = sweep.run_file(*point, ".html");
    if (std::error_code ignored; summary.digest.empty() || !exists(run_report, ignored)) continue;
    const std::string run_page = read_text_file(run_report, "--out");
    if (text.size() + run_page.size() < kMaxEmbeddedBytes) {
      text += html::details("This run's whole report", std::string(html::body_of(run_page)));
    } else {
      text += element("p", fmt::format("Its report is runs/{}.html.", point->name), "quiet");
    }
  }
  return text;
}

std::string ranking_section(const Sweep& sweep) {
  std::vector<Row> rows = ranking_rows(sweep);
  const bool is_truncated = rows.size() > kMaxRankingRows + 1;  // the header is a row too
  if (is_truncated) rows.resize(kMaxRankingRows + 1);
  std::string text = element("h2", "Ranking") + html::table(rows, ranking_alignment(sweep));
  if (is_truncated)
    text +=
        element("p", fmt::format("These are the best {}; results.csv has all.", kMaxRankingRows), "quiet");
  return text;
}

}  // namespace

std::string to_html(const Sweep& sweep) {
  const bool has_all_passed = std::ranges::all_of(sweep.points, &SweepPoint::has_passed);
  std::string body = element("p", describe_outcome(sweep), has_all_passed ? "verdict pass" : "verdict");
  body += "<div class=\"charts\">\n" + ranking_chart(sweep) + completion_time_chart(sweep) +
          congestion_table(sweep) + "</div>\n";
  body += causes_section(sweep) + ranking_section(sweep);
  body += element("h2", "To repeat it") + element("pre", sweep.repeat_command);
  body +=
      html::details("The first choice's scenario, with every default", element("pre", sweep.scenario_text));
  return html::page(sweep.title, body);
}

}  // namespace verbatim::study
