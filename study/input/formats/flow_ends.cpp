#include "study/input/formats/flow_ends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "study/input/text/lines.hpp"
#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// Takes "host12", "host 12" or "Host-12" off the front of `text`.
std::optional<std::uint64_t> take_numbered(std::string_view& text, std::string_view word) {
  if (!same_word(text.substr(0, word.size()), word)) return std::nullopt;
  std::string_view rest = text.substr(word.size());
  if (rest.find_first_of(" -_") == 0) rest.remove_prefix(1);
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  if (digits.empty() || digits.size() > 9) return std::nullopt;
  text = rest.substr(digits.size());
  return parse_integer(digits);
}

std::optional<std::uint64_t> rank_by_own_name(std::string_view name, std::uint32_t gpus) {
  std::optional<std::uint64_t> rank = take_numbered(name, "rank");
  if (const auto host = rank ? std::nullopt : take_numbered(name, "host")) {
    const std::uint64_t gpu = take_numbered(name, ".gpu").value_or(0);
    if (gpu < gpus) rank = *host * gpus + gpu;
  }
  return name.empty() ? rank : std::nullopt;
}

// An IP address is a name too.
bool is_name(std::string_view cell) {
  return std::ranges::count(cell, '.') == 3 ||
         (!cell.empty() && !begins_with_digit(cell) && cell.find_first_of("+-.") != 0);
}

}  // namespace

FlowEnds::FlowEnds(Table rows, std::array<std::size_t, 2> columns, const FlowFile& file) : file_(file) {
  std::map<std::string, std::uint64_t, std::less<>> names;
  for (const Cells* cells = &rows.next(); !cells->empty(); cells = &rows.next()) {
    for (const std::size_t column : columns) {
      if (column >= cells->size() || (*cells)[column].empty()) continue;
      if (!is_name((*cells)[column]) || rank_by_own_name((*cells)[column], file.gpus)) return;
      names.try_emplace(lower_case((*cells)[column]));
    }
  }
  std::vector<std::string> order;
  order.reserve(names.size());
  for (const auto& [name, unused] : names) order.push_back(name);
  std::ranges::sort(
      order, [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  for (std::size_t host = 0; host < order.size(); ++host) names[order[host]] = host;
  hosts_ = std::move(names);
  if (!order.empty()) {
    file.notes.push_back(fmt::format(
        "{}: its {} names stand for the hosts in sorted order, from '{}' as host0 to '{}' as host{}",
        file.name, order.size(), order.front(), order.back(), order.size() - 1));
  }
}

std::uint32_t FlowEnds::rank(std::string_view cell) const {
  if (cell.empty()) throw ValueError("the cell is empty. Give a rank or a host, or remove the row");
  if (!is_name(cell)) return parse_rank(cell, file_.ranks);
  const auto host = hosts_.find(lower_case(cell));
  const std::optional<std::uint64_t> rank =
      host != hosts_.end() ? host->second * file_.gpus : rank_by_own_name(cell, file_.gpus);
  if (!rank)
    throw ValueError(
        fmt::format("'{}' is no rank's number, and no name such as host1 or host1.gpu0, as others in the "
                    "file are. Correct it",
                    cell));
  if (*rank >= file_.ranks) {
    throw ValueError(fmt::format("'{}' would be rank {}, and the topology has {}. Use a larger one", cell,
                                 *rank, file_.ranks));
  }
  return static_cast<std::uint32_t>(*rank);
}

}  // namespace verbatim::study
