// Building blocks for the HTML reports of runs and sweeps. A page is self-contained: it needs no script and
// no network. Every function returns HTML. Arguments are plain text and get escaped, except those whose names
// end in `_html` or `_svg`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "study/report/text.hpp"

namespace verbatim::study::html {

std::string page(std::string_view title, const std::string& body_html);
// Recovers the `body_html` from which a page was made.
std::string_view body_of(std::string_view page_html);

std::string element(std::string_view tag, std::string_view text, std::string_view css_class = {});
// The first row is the header. `alignment` has one character for each column: '<' for left, '>' for right.
std::string table(const std::vector<Row>& rows, std::string_view alignment);
std::string list(const std::vector<std::string>& items);
std::string figure(std::string_view title, const std::string& content_html, std::string_view css_class = {});
// A section that stays collapsed until the reader clicks on its title.
std::string details(std::string_view title, const std::string& content_html);

// Charts.

// The widths of an SVG that fills the page, and of one that fills half of it.
inline constexpr int kFullWidth = 1112;
inline constexpr int kHalfWidth = 540;

// Turns a value into the label of an axis or a legend.
using Label = std::function<std::string(double)>;
std::string time_label(double time_ns);
std::string percent_label(double fraction);

// One line of a line chart.
struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points;  // x and y
};
std::string line_chart(std::string_view title, const std::vector<Series>& series, const Label& x_label,
                       const Label& y_label);
// The cumulative distribution of flow completion times, from evenly spaced quantiles in nanoseconds.
Series distribution(std::string name, const std::vector<double>& quantiles);
std::string distribution_chart(const std::vector<Series>& series);

// A horizontal bar up to `mean`, with whiskers from `min` to `max`.
struct Bar {
  std::string name;
  std::size_t colour_index;
  std::optional<double> mean;
  double min = 0;
  double max = 0;
  std::string remark{};  // shown after the value
};
std::string bar_chart(std::string_view title, const std::vector<Bar>& bars, const Label& value_label);

// A heat map shows a fraction as one of kShadeCount shades, from pale for 0 to dark for 1.
inline constexpr std::size_t kShadeCount = 8;
std::size_t shade_of(double fraction);
std::string_view shade_colour(std::size_t shade);
std::string shade_legend(const Label& fraction_label);

std::string svg(int width, int height, std::string_view title, const std::string& content_svg);
// `anchor` is "start", "middle" or "end".
std::string svg_text(double x, double y, std::string_view anchor, std::string_view text);

}  // namespace verbatim::study::html
