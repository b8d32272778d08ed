#include "study/input/formats/flow_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "study/input/scenario/limits.hpp"
#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {

FlowFormat format_of(const std::string& text, const std::string& file) {
  const auto is_count = [](const Fields& fields) {
    return fields.size() == 1 && fields[0].find_first_not_of("0123456789") == std::string_view::npos;
  };
  Lines lines(text, file);
  for (int line = 0; line < kLongestTitle; ++line) {
    const Fields& fields = lines.next();
    if (fields.size() == 2 && same_word(fields[0], "connections")) return FlowFormat::kHtsim;
    if (!is_count(fields)) continue;
    // Below a title, a lone number could be a year.
    Lines ahead = lines;
    if (const Fields& flow = ahead.next(); line == 0 || (flow.size() >= 5 && begins_with_digit(flow[0])))
      return FlowFormat::kHpcc;
  }
  return FlowFormat::kCsv;
}

std::uint64_t parse_flow_size(std::string_view text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes > kLargestFlow) throw ValueError("a flow is at most 1TiB. Use several");
  return bytes;
}

std::uint32_t parse_rank(std::string_view text, std::uint32_t ranks) {
  const std::uint64_t number = parse_integer(text, 0, UINT32_MAX);
  if (number >= ranks)
    throw ValueError(
        fmt::format("there is no rank {}: the topology has {}. Use a larger one", number, ranks));
  return static_cast<std::uint32_t>(number);
}

void check_ends(const workloads::Flow& flow) {
  if (flow.source == flow.destination)
    throw ValueError("the flow's two ends are one rank. Correct one of them");
}

}  // namespace verbatim::study
