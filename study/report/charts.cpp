// Charts as plain SVG.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "study/input/text/quantity.hpp"
#include "study/report/html.hpp"

namespace verbatim::study::html {
namespace {

// Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::array<std::string_view, 7> kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                   "#e69f00", "#56b4e9", "#333333"};
constexpr std::array<std::string_view, kShades> kRamp{"#c9d6df", "#9fc3d6", "#77b5b0", "#c9c35a",
                                                      "#eba53a", "#e5732f", "#c7392f", "#7d1128"};
constexpr std::size_t kLongestName = 38;

std::string_view colour(std::size_t index) { return kColours.at(index % kColours.size()); }

// From 0 to a round number, in at most five steps.
struct Axis {
  Axis(double most, double first, double last) : from(first), to(last) {
    most = most > 0 ? most : 1;
    const double power = std::pow(10, std::floor(std::log10(most / 5)));
    for (const double factor : {10.0, 5.0, 2.5, 2.0, 1.0})
      step = most <= 5.001 * factor * power ? factor * power : step;
    steps = std::max(1, static_cast<int>(std::ceil(most / step - 1e-3)));
  }
  double place(double value) const { return from + (to - from) * value / (step * steps); }

  double from;
  double to;
  double step = 1;
  int steps;
};

std::string line(double x1, double y1, double x2, double y2, std::string_view stroke = "#e1e4e8") {
  return fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>)", x1, y1, x2, y2, stroke);
}

std::string vertical_grid(const Axis& axis, double top, double bottom, const Label& label) {
  std::string text;
  for (int tick = 0; tick <= axis.steps; ++tick) {
    const double x = axis.place(tick * axis.step);
    text += line(x, top, x, bottom) + text_at(x, bottom + 16, "middle", label(tick * axis.step));
  }
  return text;
}

std::string swatch(std::string_view fill, std::string_view name) {
  return fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", fill, escape(name));
}

}  // namespace

std::string time_label(double time_ns) {
  return time_ns == 0 ? "0" : show_time(Time(std::llround(time_ns * 1e3)));
}
std::string percent_label(double share) { return fmt::format("{:.0f}%", 100 * share); }

int shade_of(double share) { return std::clamp(static_cast<int>(share * kShades), 0, kShades - 1); }
std::string_view shade(int step) { return kRamp.at(static_cast<std::size_t>(step)); }

std::string scale(const Label& label) {
  std::string text = R"(<div class="legend">)";
  for (int step = 0; step < kShades; ++step)
    text += swatch(shade(step), "to " + label((step + 1.0) / kShades));
  return text + "</div>";
}

std::string svg(int width, int height, std::string_view title, const std::string& content) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", width, height,
                     escape(title), content);
}

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, escape(text));
}

std::string line_chart(std::string_view title, const std::vector<Series>& series, const Label& x,
                       const Label& y) {
  std::pair<double, double> most;
  for (const Series& each : series) {
    for (const auto& [across, up] : each.points)
      most = {std::max(most.first, across), std::max(most.second, up)};
  }
  const Axis across(most.first, 78, 504);
  const Axis up(most.second, 206, 10);
  std::string content = vertical_grid(across, up.to, up.from, x);
  for (int tick = 0; tick <= up.steps; ++tick) {
    const double height = up.place(tick * up.step);
    content += line(across.from, height, across.to, height) +
               text_at(across.from - 6, height + 4, "end", y(tick * up.step));
  }
  std::string legend;
  for (std::size_t index = 0; index < series.size(); ++index) {
    const bool dashed = index >= kColours.size();
    content += fmt::format(R"(<polyline fill="none" stroke-width="1.8" stroke="{}"{} points=")",
                           colour(index), dashed ? R"( stroke-dasharray="5 4")" : "");
    for (const auto& point : series[index].points)
      content += fmt::format("{:.1f},{:.1f} ", across.place(point.first), up.place(point.second));
    content += fmt::format(R"(">{}</polyline>)", element("title", series[index].name));
    legend += swatch(colour(index), series[index].name + (dashed ? " (dashed)" : ""));
  }
  return figure(title, svg(540, 230, title, content) + R"(<div class="legend">)" + legend + "</div>");
}

Series distribution(std::string name, const std::vector<double>& quantiles) {
  Series series{std::move(name), {}};
  const auto count = static_cast<double>(quantiles.size());
  for (double below = 0; const double time_ns : quantiles) {
    series.points.emplace_back(time_ns, below / count);
    series.points.emplace_back(time_ns, ++below / count);
  }
  return series;
}

std::string distribution_chart(const std::vector<Series>& series) {
  return line_chart("Flows that complete within a time", series, time_label, percent_label);
}

std::string bar_chart(std::string_view title, const std::vector<Bar>& bars, const Label& label) {
  constexpr int kRow = 24;
  double most = 0;
  std::size_t longest = 0;
  for (const Bar& bar : bars) {
    most = std::max(most, bar.most);
    longest = std::max(longest, std::min(bar.name.size(), kLongestName));
  }
  const Axis axis(most, 16 + 8 * static_cast<double>(longest), 900);
  const int bottom = kRow * static_cast<int>(bars.size()) + 4;
  std::string content = vertical_grid(axis, 0, bottom, label);
  for (double top = 4; const Bar& bar : bars) {
    const double middle = top + 9;
    content += text_at(
        axis.from - 8, middle + 4, "end",
        bar.name.size() > kLongestName ? fmt::format("{}…", bar.name.substr(0, kLongestName - 1)) : bar.name);
    if (bar.mean) {
      content +=
          fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="18" fill="{}">{}</rect>)", axis.from,
                      top, axis.place(*bar.mean) - axis.from, colour(bar.colour), element("title", bar.name));
    }
    if (bar.most > bar.least) {
      content += line(axis.place(bar.least), middle, axis.place(bar.most), middle, "#000");
      for (const double end : {bar.least, bar.most})
        content += line(axis.place(end), middle - 5, axis.place(end), middle + 5, "#000");
    }
    content += text_at(axis.place(bar.most) + 8, middle + 4, "start",
                       (bar.mean ? label(*bar.mean) + " " : "") + bar.remark);
    top += kRow;
  }
  return figure(title, svg(1112, bottom + 24, title, content), "wide");
}

}  // namespace verbatim::study::html
