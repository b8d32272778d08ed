#include "study/input/formats/flow_files.hpp"

#include <fmt/core.h>

#include "study/input/limits.hpp"
#include "study/input/text/line_reader.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// An HPCC flow file starts with a line that has only the number of flows.
bool is_hpcc_flow_count(const Tokens& tokens) {
  return tokens.size() == 1 && tokens[0].find_first_not_of(kDecimalDigits) == std::string_view::npos;
}

// An HPCC flow has five columns, or six with its port.
bool is_hpcc_flow_next(LineReader lookahead) {
  constexpr std::size_t kMinTokensInFlow = 5;
  const Tokens& tokens = lookahead.next_line();
  return tokens.size() >= kMinTokensInFlow && starts_with_digit(tokens[0]);
}

}  // namespace

FlowFormat detect_flow_format(const std::string& text, const std::string& file_name) {
  LineReader lines(text, file_name);
  for (int line = 0; line < kMaxPreambleLines; ++line) {
    const Tokens& tokens = lines.next_line();
    if (tokens.size() == 2 && equals_ignoring_case(tokens[0], "connections")) return FlowFormat::kHtsim;
    // Below a title a lone number could be a year, so there it counts only if a flow follows.
    if (is_hpcc_flow_count(tokens) && (line == 0 || is_hpcc_flow_next(lines))) return FlowFormat::kHpcc;
  }
  return FlowFormat::kCsv;
}

std::uint64_t parse_flow_size(std::string_view text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes > kMaxFlowBytes) throw ValueError("a flow is at most 1TiB. Split it into several flows");
  return bytes;
}

std::uint32_t parse_rank(std::string_view text, std::uint32_t rank_count) {
  const std::uint64_t rank = parse_integer(text, 0, UINT32_MAX);
  if (rank >= rank_count) {
    throw ValueError(fmt::format("there is no rank {}: the topology has {} ranks. Use a larger topology",
                                 rank, rank_count));
  }
  return static_cast<std::uint32_t>(rank);
}

void check_distinct_ends(const workloads::Flow& flow) {
  if (flow.source == flow.destination)
    throw ValueError("the flow's source and destination are the same rank. Correct one of them");
}

}  // namespace verbatim::study
