#include "study/input/document/settings.hpp"

#include <fmt/core.h>

#include <vector>

#include "study/input/document/field.hpp"
#include "study/input/document/secrets.hpp"
#include "study/input/limits.hpp"

namespace verbatim::study {
namespace {

Node& find_list_item(Node& list, const std::string& name_or_index, const std::string& location) {
  std::vector<std::string> labels;
  for (Node& item : list.children) {
    const std::string index = std::to_string(labels.size());
    const Node* name = item.find("name");
    const std::string& label = name != nullptr ? name->text : index;
    if (name_or_index == index || name_or_index == label) return item;
    labels.push_back(label);
  }
  const std::string remedy = suggest_choices(name_or_index, Words(labels.begin(), labels.end()));
  throw InputError(location, fmt::format("'{}' has no item '{}'. {}", list.key, name_or_index, remedy));
}

// Replaces the node at a dotted path with `value`, and creates the maps on the way that do not exist.
void set_at_key_path(Node& root, const std::string& key_path, Node value) {
  if (std::ranges::count(key_path, '.') >= kMaxNestingDepth) {
    throw InputError(value.location,
                     fmt::format("this key nests more than {} deep. Correct it", kMaxNestingDepth));
  }
  Node* node = &root;
  for (std::size_t start = 0; start <= key_path.size();) {
    const std::size_t end = std::min(key_path.find('.', start), key_path.size());
    const std::string key = key_path.substr(start, end - start);
    start = end + 1;
    if (key.empty()) {
      throw InputError(value.location,
                       fmt::format("'{}' is not a key. Write one such as fabric.link.rate", key_path));
    }
    if (node->kind == Node::Kind::kList) {
      node = &find_list_item(*node, key, value.location);
      continue;
    }
    expand_shorthand(*node);
    if (node->find(key) == nullptr) node->add_child(key).location = value.location;
    node = node->find(key);
  }
  value.key = node->key;
  *node = std::move(value);
}

void apply_variant(Node& scenario, const std::string& name, const std::string& location) {
  const Node* variants = scenario.find("variants");
  const Node* variant = variants != nullptr ? variants->find(name) : nullptr;
  if (variant == nullptr) {
    Words names;
    if (variants != nullptr) {
      for (const Node& known : variants->children) names.emplace_back(known.key);
    }
    throw InputError(location,
                     fmt::format("the scenario has no variant '{}'. {}", name, suggest_choices(name, names)));
  }
  Node settings = *variant;  // This is a copy, because a setting may replace the variant itself.
  for (const Field& setting : Field(settings, "variants." + name).entries())
    set_at_key_path(scenario, setting.node().key, setting.node());
}

}  // namespace

void apply_setting(Node& scenario, const std::string& setting) {
  const std::string location = "--set " + setting_without_secrets(setting);
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos) throw InputError(location, "expected KEY=VALUE, as in fabric.pfc=false");
  const std::string key(trim(setting.substr(0, equals)));
  const std::string value = setting.substr(equals + 1);
  if (key == "variant") {
    apply_variant(scenario, value, location);
  } else {
    set_at_key_path(scenario, key, parse_yaml_fragment(value, location));
  }
}

}  // namespace verbatim::study
