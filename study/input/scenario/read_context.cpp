#include "study/input/scenario/read_context.hpp"

#include <fmt/core.h>

#include <numeric>

namespace verbatim::study {
namespace {

// Parses a number below `count`. `text` is the field's text or a part of it, and `plural` names what is
// counted.
std::uint32_t parse_topology_index(const Field& field, std::string_view text, std::uint32_t count,
                                   std::string_view plural) {
  try {
    return static_cast<std::uint32_t>(parse_integer(text, 0, count - 1));
  } catch (const ValueError&) {
    field.fail(fmt::format(
        "'{}' is out of range: the topology has {} {}. Use a number from 0 to {}, or a larger topology", text,
        count, plural, count - 1));
  }
}

// A cluster has one rank for each GPU.
std::uint32_t parse_cluster_rank(const Field& field, std::string_view text,
                                 const machine::ClusterSpec& cluster) {
  return parse_topology_index(field, text, cluster.ranks(), cluster.host.gpus > 1 ? "GPUs" : "hosts");
}

}  // namespace

DataFile ReadContext::read_file(const Field& path) {
  const std::filesystem::path& file = scenario.input_files.emplace_back(path.as_path(folder));
  return {.text = read_text_through(snapshot, file, path.location()), .name = file};
}

std::uint32_t ReadContext::read_host_index(const Field& field) const {
  return parse_topology_index(field, field.text(), scenario.cluster.hosts(), "hosts");
}

std::uint32_t ReadContext::read_rank(const Field& field) const {
  return parse_cluster_rank(field, field.text(), scenario.cluster);
}

std::vector<std::uint32_t> ReadContext::read_rank_list(const Field& field) const {
  const machine::ClusterSpec& cluster = scenario.cluster;
  std::vector<std::uint32_t> ranks;
  if (equals_ignoring_case(field.node().text, "all")) {
    ranks.resize(cluster.ranks());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }
  // A lone range needs no brackets. A lone number does, because `ranks: 4` could be meant as a count.
  const bool is_lone_range = has_substring(field.node().text, "..");
  const std::vector<Field> items = is_lone_range ? std::vector{field} : field.items();
  std::vector<bool> is_listed(cluster.ranks());
  for (const Field& item : items) {
    const std::string& text = item.text();
    const std::size_t dots = text.find("..");
    const std::uint32_t first = parse_cluster_rank(item, text.substr(0, dots), cluster);
    const std::uint32_t last =
        dots == std::string::npos ? first : parse_cluster_rank(item, text.substr(dots + 2), cluster);
    if (last < first) item.fail(fmt::format("the range runs backwards. Write {}..{}", last, first));
    for (std::uint32_t rank = first; rank <= last; ++rank) {
      if (is_listed[rank]) item.fail(fmt::format("rank {} is listed twice. Remove one", rank));
      is_listed[rank] = true;
      ranks.push_back(rank);
    }
  }
  if (ranks.empty()) field.fail("the list is empty. Name some ranks, or remove the key to use all");
  return ranks;
}

void ReadContext::note_unused(const Field& map, const Words& keys, const std::string& reason) {
  for (const std::string_view key : keys) {
    if (map.has(key))
      scenario.notes.push_back(fmt::format("{}: unused, since {}", map.get(key).location(), reason));
  }
}

void ReadContext::note_unused_by_fabric(const Field& map, const Words& keys) {
  note_unused(map, keys, fmt::format("the fabric is {}", scenario.cluster.switches.kind->name));
}

std::string_view ReadContext::read_kind(const Field& map, const KeysByKind& keys_by_kind,
                                        std::string_view default_kind, std::string_view subject) {
  Words kinds;
  Words all_keys{"kind"};
  for (const auto& [kind, keys] : keys_by_kind) {
    kinds.push_back(kind);
    append_new_keys(all_keys, keys);
  }
  map.check_keys(all_keys);
  const Field kind_field =
      default_kind.empty() ? map.require("kind", kinds.back()) : map.get("kind", default_kind);
  const std::string_view kind = kind_field.as_choice(kinds);
  for (const std::string_view key : all_keys) {
    if (key != "kind" && !is_one_of(key, keys_by_kind.at(kind)))
      note_unused(map, {key}, fmt::format("{} is {}", subject, kind));
  }
  return kind;
}

void append_new_keys(Words& keys, const Words& more) {
  for (const std::string_view key : more) {
    if (!is_one_of(key, keys)) keys.push_back(key);
  }
}

}  // namespace verbatim::study
