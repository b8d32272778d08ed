// An "external name" is a name that is not one of Verbatim's own, such as the host name or IP address of a
// machine in the user's cluster. rank_names.hpp says how such names become ranks.
#include "study/input/formats/rank_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

// If `text` starts with `prefix` and a number, as in "host12", "host 12" or "Host-12", removes both from
// `text` and returns the number.
std::optional<std::uint64_t> consume_numbered_name(std::string_view& text, std::string_view prefix) {
  constexpr std::size_t kMaxDigits = 9;  // so that the number fits in 32 bits
  if (!equals_ignoring_case(text.substr(0, prefix.size()), prefix)) return std::nullopt;
  std::string_view rest = text.substr(prefix.size());
  if (rest.find_first_of(" -_") == 0) rest.remove_prefix(1);
  const std::string_view digits = rest.substr(0, rest.find_first_not_of(kDecimalDigits));
  if (digits.empty() || digits.size() > kMaxDigits) return std::nullopt;
  text = rest.substr(digits.size());
  return parse_integer(digits);
}

// Parses rank3, host1 or host1.gpu2.
std::optional<std::uint64_t> rank_of_verbatim_name(std::string_view name, std::uint32_t gpus_per_host) {
  std::optional<std::uint64_t> rank = consume_numbered_name(name, "rank");
  if (!rank) {
    const std::optional<std::uint64_t> host = consume_numbered_name(name, "host");
    const std::uint64_t gpu = consume_numbered_name(name, ".gpu").value_or(0);
    if (host && gpu < gpus_per_host) rank = *host * gpus_per_host + gpu;
  }
  return name.empty() ? rank : std::nullopt;
}

// Whether the cell is a name and not a number.
bool is_endpoint_name(std::string_view cell) {
  const bool is_ipv4_address = std::ranges::count(cell, '.') == 3;
  const bool starts_like_number = starts_with_digit(cell) || cell.find_first_of("+-.") == 0;
  return is_ipv4_address || (!cell.empty() && !starts_like_number);
}

// Returns the names in lower case and natural order, or no names if any cell is not an external name.
std::vector<std::string> collect_external_names(TableReader& rows, std::array<std::size_t, 2> columns,
                                                std::uint32_t gpus_per_host) {
  std::set<std::string> names;
  for (const Cells* cells = &rows.next_row(); !cells->empty(); cells = &rows.next_row()) {
    for (const std::size_t column : columns) {
      if (column >= cells->size() || (*cells)[column].empty()) continue;
      const std::string& cell = (*cells)[column];
      if (!is_endpoint_name(cell) || rank_of_verbatim_name(cell, gpus_per_host)) return {};
      names.insert(to_lower(cell));
    }
  }
  std::vector<std::string> sorted(names.begin(), names.end());
  std::ranges::sort(sorted, [](const std::string& left, const std::string& right) {
    return strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return sorted;
}

}  // namespace

RankNames::RankNames(TableReader rows, std::array<std::size_t, 2> columns, const FlowFile& file)
    : file_(file) {
  const std::vector<std::string> names = collect_external_names(rows, columns, file.gpus_per_host);
  if (names.empty()) return;
  for (std::size_t host = 0; host < names.size(); ++host) host_by_external_name_[names[host]] = host;
  file.notes.push_back(fmt::format(
      "{}: its {} names stand for the hosts in sorted order, from '{}' as host0 to '{}' as host{}", file.name,
      names.size(), names.front(), names.back(), names.size() - 1));
}

std::uint32_t RankNames::rank_of(std::string_view cell) const {
  if (cell.empty()) throw ValueError("the cell is empty. Give a rank or a host, or remove the row");
  if (!is_endpoint_name(cell)) return parse_rank(cell, file_.rank_count);
  const auto external = host_by_external_name_.find(to_lower(cell));
  const std::optional<std::uint64_t> rank = external != host_by_external_name_.end()
                                                ? external->second * file_.gpus_per_host
                                                : rank_of_verbatim_name(cell, file_.gpus_per_host);
  if (!rank) {
    throw ValueError(fmt::format(
        "'{}' is neither a rank number nor a name such as host1 or host1.gpu0. Other cells of the "
        "file have those forms, so this one must too. Correct it",
        cell));
  }
  if (*rank >= file_.rank_count) {
    throw ValueError(
        fmt::format("'{}' would be rank {}, but the topology has {} ranks. Use a larger topology", cell,
                    *rank, file_.rank_count));
  }
  return static_cast<std::uint32_t>(*rank);
}

}  // namespace verbatim::study
