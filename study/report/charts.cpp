// Draws the charts that html.hpp declares, as inline SVG. Coordinates are in SVG units, and y grows
// downwards.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "study/input/text/quantity.hpp"
#include "study/report/html.hpp"

namespace verbatim::study::html {
namespace {

// The palette of Okabe and Ito, whose colours colour-blind readers can tell apart.
constexpr std::array<std::string_view, 7> kPalette{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                   "#e69f00", "#56b4e9", "#333333"};
constexpr std::array<std::string_view, kShadeCount> kShadeColours{"#c9d6df", "#9fc3d6", "#77b5b0", "#c9c35a",
                                                                  "#eba53a", "#e5732f", "#c7392f", "#7d1128"};
constexpr std::string_view kGridColour = "#e1e4e8";
constexpr std::string_view kWhiskerColour = "#000";
// A text this far below a point appears vertically centred on that point.
constexpr double kBaselineOffset = 4;

constexpr int kBarRowHeight = 24;
constexpr double kBarHeight = 18;
constexpr std::size_t kMaxBarNameLength = 38;

std::string_view palette_colour(std::size_t index) { return kPalette.at(index % kPalette.size()); }

// An axis that runs from 0 to a round number of at least `max_value`, in at most five intervals.
struct ChartAxis {
  ChartAxis(double max_value, double zero_position, double end_position)
      : start(zero_position), end(end_position) {
    constexpr double kMaxIntervals = 5;
    constexpr double kRoundingTolerance = 1e-3;
    if (!(max_value > 0)) max_value = 1;
    const double power_of_ten = std::pow(10, std::floor(std::log10(max_value / kMaxIntervals)));
    // The smallest round interval that is large enough is chosen.
    for (const double factor : {10.0, 5.0, 2.5, 2.0, 1.0}) {
      if (max_value <= (kMaxIntervals + kRoundingTolerance) * factor * power_of_ten)
        interval = factor * power_of_ten;
    }
    interval_count = std::max(1, static_cast<int>(std::ceil(max_value / interval - kRoundingTolerance)));
  }
  double position_of(double value) const {
    return start + (end - start) * value / (interval * interval_count);
  }

  double start;
  double end;
  double interval = 1;  // the difference in value between two ticks
  int interval_count;
};

std::string svg_line(double x1, double y1, double x2, double y2, std::string_view colour) {
  return fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>)", x1, y1, x2, y2, colour);
}

// A vertical line and a label for each tick of an x axis.
std::string vertical_grid(const ChartAxis& axis, double top, double bottom, const Label& label) {
  constexpr double kLabelOffset = 16;
  std::string content;
  for (int tick = 0; tick <= axis.interval_count; ++tick) {
    const double value = tick * axis.interval;
    const double x = axis.position_of(value);
    content +=
        svg_line(x, top, x, bottom, kGridColour) + svg_text(x, bottom + kLabelOffset, "middle", label(value));
  }
  return content;
}

// A horizontal line and a label for each tick of a y axis.
std::string horizontal_grid(const ChartAxis& axis, double left, double right, const Label& label) {
  constexpr double kLabelOffset = 6;
  std::string content;
  for (int tick = 0; tick <= axis.interval_count; ++tick) {
    const double value = tick * axis.interval;
    const double y = axis.position_of(value);
    content += svg_line(left, y, right, y, kGridColour) +
               svg_text(left - kLabelOffset, y + kBaselineOffset, "end", label(value));
  }
  return content;
}

std::string legend_entry(std::string_view colour, std::string_view name) {
  return fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour, escape_markup(name));
}

std::string legend(const std::string& entries_html) {
  return R"(<div class="legend">)" + entries_html + "</div>";
}

std::string draw_bar(const Bar& bar, const ChartAxis& axis, double top, const Label& value_label) {
  constexpr double kTextGap = 8;
  constexpr double kWhiskerHalfHeight = 5;
  const double middle = top + kBarHeight / 2;
  const double baseline = middle + kBaselineOffset;
  const std::string name = bar.name.size() > kMaxBarNameLength
                               ? fmt::format("{}…", bar.name.substr(0, kMaxBarNameLength - 1))
                               : bar.name;
  std::string content = svg_text(axis.start - kTextGap, baseline, "end", name);
  if (bar.mean) {
    content += fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}">{}</rect>)",
                           axis.start, top, axis.position_of(*bar.mean) - axis.start, kBarHeight,
                           palette_colour(bar.colour_index), element("title", bar.name));
  }
  const double min_x = axis.position_of(bar.min);
  const double max_x = axis.position_of(bar.max);
  if (bar.max > bar.min) {
    content += svg_line(min_x, middle, max_x, middle, kWhiskerColour);
    for (const double x : {min_x, max_x})
      content += svg_line(x, middle - kWhiskerHalfHeight, x, middle + kWhiskerHalfHeight, kWhiskerColour);
  }
  const std::string value = bar.mean ? value_label(*bar.mean) + " " : "";
  return content + svg_text(max_x + kTextGap, baseline, "start", value + bar.remark);
}

}  // namespace

std::string time_label(double time_ns) {
  constexpr double kPicosecondsPerNanosecond = 1e3;
  return time_ns == 0 ? "0" : show_time(Time(std::llround(time_ns * kPicosecondsPerNanosecond)));
}

std::string percent_label(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

std::size_t shade_of(double fraction) {
  constexpr int kDarkest = kShadeCount - 1;
  return static_cast<std::size_t>(std::clamp(static_cast<int>(fraction * kShadeCount), 0, kDarkest));
}

std::string_view shade_colour(std::size_t shade) { return kShadeColours.at(shade); }

std::string shade_legend(const Label& fraction_label) {
  std::string entries;
  for (std::size_t shade = 0; shade < kShadeCount; ++shade) {
    const double upper_bound = static_cast<double>(shade + 1) / kShadeCount;
    entries += legend_entry(shade_colour(shade), "to " + fraction_label(upper_bound));
  }
  return legend(entries);
}

std::string svg(int width, int height, std::string_view title, const std::string& content_svg) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", width, height,
                     escape_markup(title), content_svg);
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape_markup(text));
}

std::string line_chart(std::string_view title, const std::vector<Series>& series, const Label& x_label,
                       const Label& y_label) {
  constexpr int kHeight = 230;
  constexpr double kPlotLeft = 78;
  constexpr double kPlotRight = 504;
  constexpr double kPlotTop = 10;
  constexpr double kPlotBottom = 206;
  double max_x = 0;
  double max_y = 0;
  for (const Series& line : series) {
    for (const auto& [x, y] : line.points) {
      max_x = std::max(max_x, x);
      max_y = std::max(max_y, y);
    }
  }
  const ChartAxis x_axis(max_x, kPlotLeft, kPlotRight);
  const ChartAxis y_axis(max_y, kPlotBottom, kPlotTop);
  std::string content = vertical_grid(x_axis, kPlotTop, kPlotBottom, x_label) +
                        horizontal_grid(y_axis, kPlotLeft, kPlotRight, y_label);
  std::string legend_entries;
  for (std::size_t index = 0; index < series.size(); ++index) {
    const bool is_dashed = index >= kPalette.size();  // the colours repeat from here on
    content += fmt::format(R"(<polyline fill="none" stroke-width="1.8" stroke="{}"{} points=")",
                           palette_colour(index), is_dashed ? R"( stroke-dasharray="5 4")" : "");
    for (const auto& [x, y] : series[index].points)
      content += fmt::format("{:.1f},{:.1f} ", x_axis.position_of(x), y_axis.position_of(y));
    content += fmt::format(R"(">{}</polyline>)", element("title", series[index].name));
    legend_entries +=
        legend_entry(palette_colour(index), series[index].name + (is_dashed ? " (dashed)" : ""));
  }
  return figure(title, svg(kHalfWidth, kHeight, title, content) + legend(legend_entries));
}

// The line is a staircase, with one step up at each quantile.
Series distribution(std::string name, const std::vector<double>& quantiles) {
  Series series{.name = std::move(name), .points = {}};
  const auto count = static_cast<double>(quantiles.size());
  for (std::size_t i = 0; i < quantiles.size(); ++i) {
    series.points.emplace_back(quantiles[i], static_cast<double>(i) / count);
    series.points.emplace_back(quantiles[i], static_cast<double>(i + 1) / count);
  }
  return series;
}

std::string distribution_chart(const std::vector<Series>& series) {
  return line_chart("Flows that complete within a time", series, time_label, percent_label);
}

std::string bar_chart(std::string_view title, const std::vector<Bar>& bars, const Label& value_label) {
  constexpr double kCharacterWidth = 8;
  constexpr double kLeftMargin = 16;
  constexpr double kPlotRight = 900;
  constexpr int kTopMargin = 4;
  constexpr int kBottomMargin = 24;
  double max_value = 0;
  std::size_t max_name_length = 0;
  for (const Bar& bar : bars) {
    max_value = std::max(max_value, bar.max);
    max_name_length = std::max(max_name_length, std::min(bar.name.size(), kMaxBarNameLength));
  }
  const ChartAxis axis(max_value, kLeftMargin + kCharacterWidth * static_cast<double>(max_name_length),
                       kPlotRight);
  const int plot_bottom = kTopMargin + kBarRowHeight * static_cast<int>(bars.size());
  std::string content = vertical_grid(axis, /*top=*/0, plot_bottom, value_label);
  double top = kTopMargin;
  for (const Bar& bar : bars) {
    content += draw_bar(bar, axis, top, value_label);
    top += kBarRowHeight;
  }
  return figure(title, svg(kFullWidth, plot_bottom + kBottomMargin, title, content), "wide");
}

}  // namespace verbatim::study::html
