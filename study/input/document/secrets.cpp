#include "study/input/document/secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "study/input/text/quantity.hpp"

namespace verbatim::study {
namespace {

using KeyPath = std::vector<std::string>;

constexpr std::array<std::string_view, 24> kLibraryPrefixes{
    "CUBLAS_", "CUDA_",  "DEEPEP_", "DOCA_",  "FI_",    "GDAKI_",      "GDRCOPY_", "GLOO_",
    "HCOLL_",  "IBV_",   "I_MPI_",  "MLX5_",  "MPICH_", "NCCL_",       "NIXL_",    "NVSHMEM_",
    "OMPI_",   "RDMAV_", "SHARP_",  "SHMEM_", "UCC_",   "TORCH_NCCL_", "UCX_",     "VERBATIM_"};
// Even behind one of those.
constexpr std::array<std::string_view, 4> kSecretWords{"AUTH", "KEY", "PASS", "PWD"};
constexpr std::array<std::string_view, 6> kSecretParts{"accesskey", "apikey", "credential",
                                                       "passw",     "secret", "token"};
constexpr std::array<std::string_view, 5> kPlaceholders{"{rank}", "{ranks}", "{local_rank}", "{port}",
                                                        "{seed}"};

void append_parts(KeyPath& parts, std::string_view text, char separator) {
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
}

bool is_public(const std::string& name, const std::string& value) {
  if (std::ranges::count(kPlaceholders, value) > 0) return true;
  KeyPath words;
  append_parts(words, name, '_');
  return std::ranges::any_of(kLibraryPrefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); }) &&
         std::ranges::find_first_of(words, kSecretWords, same_word) == words.end() &&
         std::ranges::none_of(kSecretParts, [text = lower_case(name)](std::string_view part) {
           return text.find(part) != std::string::npos;
         });
}

// How many keys of the path follow `env`. A workload or a variant may have that name too.
std::optional<std::size_t> depth_in_env(const KeyPath& path) {
  for (std::size_t at = 0; at < path.size(); ++at) {
    const bool is_name = at == 1 || (at == 3 && same_word(path[0], "variants"));
    if (!is_name && same_word(path[at], "env")) return path.size() - at - 1;
  }
  return std::nullopt;
}

// Returns whether it has removed any.
bool remove_secrets(Node& node, KeyPath& path) {
  const std::optional<std::size_t> depth = depth_in_env(path);
  if (depth && (*depth > 0 || node.kind != Node::Kind::kMap)) {
    if (node.kind == Node::Kind::kNull ||
        (*depth == 1 && node.kind == Node::Kind::kScalar && is_public(path.back(), node.text)))
      return false;
    node = {.place = node.place, .key = node.key};
    return true;
  }
  bool removed = false;
  const std::size_t length = path.size();
  for (Node& child : node.children) {
    // A variant's keys are dotted paths.
    if (length == 2 && same_word(path[0], "variants")) {
      append_parts(path, child.key, '.');
    } else {
      path.push_back(child.key);
    }
    removed = remove_secrets(child, path) || removed;
    path.resize(length);
  }
  return removed;
}

}  // namespace

Node without_secrets(Node scenario) {
  KeyPath path;
  remove_secrets(scenario, path);
  return scenario;
}

std::string setting_without_secrets(const std::string& setting) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos) return setting;
  std::string key = setting.substr(0, equals + 1);
  KeyPath path;
  append_parts(path, trim(setting.substr(0, equals)), '.');
  try {
    Node value = parse_yaml(setting.substr(equals + 1), "", false);
    if (value.kind == Node::Kind::kNull && depth_in_env(path)) return key;  // as is a text that begins with #
    if (!remove_secrets(value, path)) return setting;
    return value.kind == Node::Kind::kNull ? key : key + to_one_line_yaml(value);
  } catch (const InputError&) {
    return lower_case(setting).find("env") != std::string::npos ? key + "..." : setting;
  }
}

void require_variables(const Scenario& scenario) {
  std::set<std::string> unset;
  std::string place;
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program || workload.program->unset_variables.empty()) continue;
    if (place.empty()) place = workload.place;
    unset.insert(workload.program->unset_variables.begin(), workload.program->unset_variables.end());
  }
  if (unset.empty()) return;
  throw InputError(
      place + ".env",
      fmt::format("missing from the environment: {}. A variable with no value here, as a result keeps "
                  "it, is taken from there. Export it, or give it a value with --set",
                  fmt::join(unset, ", ")));
}

}  // namespace verbatim::study
