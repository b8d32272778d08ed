// The pieces of a page that needs no script and no network. All take plain text, unless they say otherwise.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "study/report/text.hpp"

namespace verbatim::study::html {

// `body` is HTML.
std::string page(std::string_view title, const std::string& body);
std::string_view body_of(std::string_view page);

std::string element(std::string_view tag, std::string_view text, std::string_view style = {});
// The first row is the header. `alignment` has a < or > for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment);
std::string list(const std::vector<std::string>& items);
// These two take HTML after their title.
std::string figure(std::string_view title, const std::string& content, std::string_view style = {});
std::string details(std::string_view title, const std::string& content);

using Label = std::function<std::string(double)>;

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points;
};
std::string line_chart(std::string_view title, const std::vector<Series>& series, const Label& x,
                       const Label& y);
// The share of flows that had completed by each time, from times in nanoseconds at even steps of that share.
Series distribution(std::string name, const std::vector<double>& quantiles);
std::string distribution_chart(const std::vector<Series>& series);

struct Bar {
  std::string name;
  std::size_t colour;
  std::optional<double> mean;
  double least = 0;
  double most = 0;
  std::string remark{};
};
std::string bar_chart(std::string_view title, const std::vector<Bar>& bars, const Label& label);

// From pale at 0 to dark at 1, in so many steps.
inline constexpr int kShades = 8;
int shade_of(double share);
std::string_view shade(int step);
std::string scale(const Label& label);
std::string svg(int width, int height, std::string_view title, const std::string& content);
// `anchor` is start, middle or end.
std::string text_at(double x, double y, std::string_view anchor, std::string_view text);

std::string time_label(double time_ns);
std::string percent_label(double share);

}  // namespace verbatim::study::html
