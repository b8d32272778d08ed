#include "study/input/document/settings.hpp"

#include <fmt/core.h>

#include <vector>

#include "study/input/document/field.hpp"
#include "study/input/document/secrets.hpp"
#include "study/input/scenario/limits.hpp"

namespace verbatim::study {
namespace {

Node& item_of(Node& list, const std::string& word, const std::string& place) {
  std::vector<std::string> labels;
  for (Node& item : list.children) {
    const Node* name = item.find("name");
    if (word == std::to_string(labels.size()) || (name != nullptr && name->text == word)) return item;
    labels.push_back(name != nullptr ? name->text : std::to_string(labels.size()));
  }
  throw InputError(place, fmt::format("'{}' has no item '{}'. {}", list.key, word,
                                      suggest(word, Words(labels.begin(), labels.end()))));
}

void assign(Node& root, const std::string& path, Node value) {
  if (std::ranges::count(path, '.') >= kMaxDepth)
    throw InputError(value.place, fmt::format("this key nests more than {} deep. Correct it", kMaxDepth));
  Node* node = &root;
  for (std::size_t start = 0; start <= path.size();) {
    const std::size_t end = std::min(path.find('.', start), path.size());
    const std::string word = path.substr(start, end - start);
    start = end + 1;
    if (word.empty())
      throw InputError(value.place,
                       fmt::format("'{}' is not a key. Write one such as fabric.link.rate", path));
    if (node->kind == Node::Kind::kList) {
      node = &item_of(*node, word, value.place);
      continue;
    }
    expand(*node);
    if (node->find(word) == nullptr) node->add(word).place = value.place;
    node = node->find(word);
  }
  value.key = node->key;
  *node = std::move(value);
}

void apply_variant(Node& scenario, const std::string& name, const std::string& place) {
  const Node* variants = scenario.find("variants");
  const Node* variant = variants != nullptr ? variants->find(name) : nullptr;
  if (variant == nullptr) {
    Words names;
    if (variants != nullptr) {
      for (const Node& known : variants->children) names.emplace_back(known.key);
    }
    throw InputError(place, fmt::format("the scenario has no variant '{}'. {}", name, suggest(name, names)));
  }
  Node changes = *variant;
  for (const Field& change : Field(changes, "variants." + name).entries())
    assign(scenario, change.node().key, change.node());
}

}  // namespace

void apply_setting(Node& scenario, const std::string& setting) {
  const std::string place = "--set " + setting_without_secrets(setting);
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos) throw InputError(place, "expected KEY=VALUE, as in fabric.pfc=false");
  const std::string key(trim(setting.substr(0, equals)));
  const std::string value = setting.substr(equals + 1);
  if (key == "variant") return apply_variant(scenario, value, place);
  assign(scenario, key, parse_yaml(value, place, false));
}

}  // namespace verbatim::study
