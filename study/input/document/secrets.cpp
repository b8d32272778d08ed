#include "study/input/document/secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "study/input/text/strings.hpp"

namespace verbatim::study {
namespace {

// The keys that lead from the scenario's root to a node.
using KeyPath = std::vector<std::string>;

// A variable with one of these prefixes configures a library under test, so reports may show its value.
constexpr std::array<std::string_view, 24> kLibraryPrefixes{
    "CUBLAS_", "CUDA_",  "DEEPEP_", "DOCA_",  "FI_",    "GDAKI_",      "GDRCOPY_", "GLOO_",
    "HCOLL_",  "IBV_",   "I_MPI_",  "MLX5_",  "MPICH_", "NCCL_",       "NIXL_",    "NVSHMEM_",
    "OMPI_",   "RDMAV_", "SHARP_",  "SHMEM_", "UCC_",   "TORCH_NCCL_", "UCX_",     "VERBATIM_"};
// A library's variable is still secret if its name has one of these words between underscores, or one of
// these substrings anywhere.
constexpr std::array<std::string_view, 4> kSecretWords{"AUTH", "KEY", "PASS", "PWD"};
constexpr std::array<std::string_view, 6> kSecretSubstrings{"accesskey", "apikey", "credential",
                                                            "passw",     "secret", "token"};
// Verbatim replaces these values when it starts a process, so they reveal nothing.
constexpr std::array<std::string_view, 5> kPublicPlaceholders{"{rank}", "{ranks}", "{local_rank}", "{port}",
                                                              "{seed}"};

void split_and_append(std::string_view text, char separator, std::vector<std::string>& parts) {
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
}

bool name_suggests_secret(const std::string& name) {
  std::vector<std::string> words;
  split_and_append(name, '_', words);
  if (std::ranges::find_first_of(words, kSecretWords, equals_ignoring_case) != words.end()) return true;
  const std::string lower_name = to_lower(name);
  return std::ranges::any_of(kSecretSubstrings,
                             [&](std::string_view part) { return has_substring(lower_name, part); });
}

bool is_public_variable(const std::string& name, const std::string& value) {
  if (is_one_of(value, kPublicPlaceholders)) return true;
  const bool configures_library = std::ranges::any_of(
      kLibraryPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
  return configures_library && !name_suggests_secret(name);
}

// Returns 0 for an `env` map, 1 for a variable in it, and so on. Returns nothing for a path outside `env`.
std::optional<std::size_t> depth_below_env(const KeyPath& path) {
  for (std::size_t i = 0; i < path.size(); ++i) {
    // The user chooses the NAMEs in workloads.NAME and variants.NAME.workloads.NAME, and may choose "env".
    const bool is_chosen_name = i == 1 || (i == 3 && equals_ignoring_case(path[0], "variants"));
    if (!is_chosen_name && equals_ignoring_case(path[i], "env")) return path.size() - i - 1;
  }
  return std::nullopt;
}

// `path` leads to `node`. Returns whether any value was removed.
bool remove_secrets(Node& node, KeyPath& path) {
  const std::optional<std::size_t> depth = depth_below_env(path);
  // Below `env`, every value is replaced by null, except a plain variable that is known to be public.
  const bool is_env_map = depth == 0U && node.kind == Node::Kind::kMap;
  if (depth && !is_env_map) {
    const bool is_variable = depth == 1U && node.kind == Node::Kind::kScalar;
    if (node.kind == Node::Kind::kNull || (is_variable && is_public_variable(path.back(), node.text)))
      return false;
    node = {.kind = Node::Kind::kNull, .location = node.location, .key = node.key};
    return true;
  }
  const std::size_t own_length = path.size();
  const bool is_variant = own_length == 2 && equals_ignoring_case(path[0], "variants");
  bool has_removed = false;
  for (Node& child : node.children) {
    if (is_variant) {
      split_and_append(child.key, '.', path);  // A variant's keys are dotted paths.
    } else {
      path.push_back(child.key);
    }
    if (remove_secrets(child, path)) has_removed = true;
    path.resize(own_length);
  }
  return has_removed;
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
  std::string without_value = setting.substr(0, equals + 1);
  KeyPath path;
  split_and_append(trim(setting.substr(0, equals)), '.', path);
  try {
    Node value = parse_yaml_fragment(setting.substr(equals + 1), /*location=*/"");
    // A secret that starts with # is a YAML comment, and so parses as null.
    if (value.kind == Node::Kind::kNull && depth_below_env(path)) return without_value;
    if (!remove_secrets(value, path)) return setting;
    return value.kind == Node::Kind::kNull ? without_value : without_value + to_one_line_yaml(value);
  } catch (const InputError&) {
    // The value is not YAML, so any part of it could be a secret.
    return has_substring(to_lower(setting), "env") ? without_value + "..." : setting;
  }
}

void check_inherited_variables(const Scenario& scenario) {
  std::set<std::string> missing;
  std::string first_location;
  for (const Workload& workload : scenario.workloads) {
    if (!workload.program || workload.program->unset_variables.empty()) continue;
    if (first_location.empty()) first_location = workload.location;
    missing.insert(workload.program->unset_variables.begin(), workload.program->unset_variables.end());
  }
  if (missing.empty()) return;
  throw InputError(
      first_location + ".env",
      fmt::format(
          "missing from the environment: {}. A variable that is listed with no value, as it is in a "
          "result file, gets its value from the environment. Export it, or give it a value with --set",
          fmt::join(missing, ", ")));
}

}  // namespace verbatim::study
