#include "study/input/flow_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/limits.hpp"
#include "study/input/lines.hpp"
#include "study/input/quantity.hpp"

namespace verbatim::study {

FlowFormat format_of(const std::string& text, const std::string& file) {
  Lines lines(text, file);
  const Fields& first = lines.next();
  if (first.size() == 1 && first[0].find_first_not_of("0123456789") == std::string_view::npos)
    return FlowFormat::kHpcc;
  for (int line = 0; line < kLongestTitle && !first.empty(); ++line, lines.next()) {
    if (first.size() == 2 && same_word(first[0], "connections")) return FlowFormat::kHtsim;
  }
  return FlowFormat::kCsv;
}

std::uint64_t parse_flow_size(std::string_view text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes > kLargestFlow) throw ValueError("a flow is at most 1TiB. Use several");
  return bytes;
}

void parse_ends(std::string_view source, std::string_view destination, std::uint32_t ranks,
                workloads::Flow& flow) {
  const auto rank = [&](std::string_view text) {
    const std::uint64_t number = parse_integer(text, 0, UINT32_MAX);
    if (number >= ranks)
      throw ValueError(
          fmt::format("there is no rank {}: the topology has {}. Use a larger one", number, ranks));
    return static_cast<std::uint32_t>(number);
  };
  flow.source = rank(source);
  flow.destination = rank(destination);
  if (flow.source == flow.destination)
    throw ValueError("the flow's two ends are one rank. Correct one of them");
}

workloads::SizeDistribution parse_size_distribution(const std::string& text, const std::string& file) {
  Lines lines(text, file);
  workloads::SizeDistribution sizes;
  auto& points = sizes.points;
  Fields fields;
  while (!lines.next().empty()) {
    const std::size_t mark =
        lines.line().find(';') != std::string_view::npos ? lines.line().find(';') : lines.line().find(',');
    split_fields(lines.line(), mark != std::string_view::npos ? lines.line()[mark] : ' ', fields);
    // A title, a header, or the mean with which Homa's files begin.
    if (fields.empty() || (points.empty() && (fields.size() == 1 || !begins_with_digit(fields[0])))) continue;
    if (fields.size() != 2)
      lines.fail(fmt::format("expected a size in bytes and a cumulative share, but found {} field(s)",
                             fields.size()));
    try {
      points.push_back(
          {static_cast<double>(parse_flow_size(fields[0])),
           parse_number(fields[1].substr(0, fields[1].size() - (fields[1].ends_with('%') ? 1 : 0)), 0, 100)});
    } catch (const ValueError& error) {
      lines.fail(error.what());
    }
    if (points.size() > 1 &&
        (points.back().bytes < points.end()[-2].bytes || points.back().share < points.end()[-2].share))
      lines.fail("sizes and shares may only rise. Sort the lines, and make the shares cumulative");
  }
  const double whole = points.empty() ? 0 : points.back().share;
  if ((whole != 1 && whole != 100) || points.back().bytes == 0)
    lines.fail(
        "the last line must have a size over 0, and a share of 100 or of 1. Write lines such as `30000 100`");
  for (auto& point : points) point.share /= whole;
  if (sizes.mean() < 1) lines.fail("the mean size is under one byte. Give the sizes in bytes");
  return sizes;
}

}  // namespace verbatim::study
